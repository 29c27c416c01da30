package apiserver

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/serve/replica"
)

// firstPlanWait is less than an agent waits for an answer.
const firstPlanWait = 2 * time.Second

func isAttach(info *request.RequestInfo) bool {
	return info != nil && info.APIGroup == v1alpha1.GroupName && info.Resource == v1alpha1.ResourceMirrorClusters &&
		info.Subresource == v1alpha1.SubresourceAttach
}

// allowAttach makes the stock filters let an agent's request last, and demand create for it. A WebSocket begins
// with a GET, so the host checks only get, which any reader may have.
func allowAttach(config *genericserver.Config) {
	config.RequestInfoResolver = attachResolver{genericserver.NewRequestInfoResolver(config)}
	isLongRunning := config.LongRunningFunc
	config.LongRunningFunc = func(in *http.Request, info *request.RequestInfo) bool {
		return isAttach(info) || isLongRunning(in, info)
	}
}

type attachResolver struct{ request.RequestInfoResolver }

func (r attachResolver) NewRequestInfo(in *http.Request) (*request.RequestInfo, error) {
	info, err := r.RequestInfoResolver.NewRequestInfo(in)
	if isAttach(info) {
		// Under /namespaces/NAME/ a Role would be enough.
		info.Verb, info.Namespace = "create", ""
	}
	return info, err
}

// agentEndpoint serves mirrorclusters/NAME/attach.
type agentEndpoint struct {
	hub     *agent.Hub
	leader  *term.Leader
	replica *replica.Replica
}

func (e agentEndpoint) before(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info, _ := request.RequestInfoFrom(in.Context())
		if !isAttach(info) {
			next.ServeHTTP(w, in)
			return
		}
		err := e.replica.RouteAgent(w, in, func(in *http.Request) *apierrors.StatusError {
			return e.attach(w, in, info.Name)
		})
		if err != nil {
			responsewriters.ErrorNegotiated(err, serializer, v1alpha1.SchemeGroupVersion, w, in)
		}
	})
}

// attach keeps the tunnel for as long as the configuration expects it.
func (e agentEndpoint) attach(w http.ResponseWriter, in *http.Request, name string) *apierrors.StatusError {
	planned, superseded := e.leader.Plan()
	if planned == nil { // The term has only just begun.
		select {
		case <-superseded:
		case <-in.Context().Done():
		case <-time.After(firstPlanWait):
		}
		planned, superseded = e.leader.Plan()
	}
	isPinned, refusal := expects(planned, name, agent.ClusterUID(in))
	if refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	go func() {
		defer cancel()
		for refusal := refusal; refusal == nil; _, refusal = expects(planned, name, agent.ClusterUID(in)) {
			select {
			case <-ctx.Done():
				return
			case <-superseded:
			}
			planned, superseded = e.leader.Plan()
		}
	}()
	return e.hub.Attach(w, in.WithContext(ctx), name, isPinned)
}

// expects goes by the plan, which alone knows which of two declarations owns a name.
func expects(planned *plan.Plan, name, uid string) (isPinned bool, refusal *apierrors.StatusError) {
	if planned == nil {
		return false, apierrors.NewTooManyRequests("the leader is starting; try again", 1)
	}
	owner, resource := planned.Clusters[name], v1alpha1.Resource(v1alpha1.ResourceMirrorClusters)
	switch {
	case owner == nil || owner.Access == nil || !owner.Access.HasAgent():
		refusal = apierrors.NewNotFound(resource, name)
		refusal.ErrStatus.Message = "the configuration has no cluster of this name with agent: true"
		return false, refusal
	case owner.UID != "" && owner.UID != uid:
		return true, apierrors.NewConflict(resource, name, errors.New(
			"its uid is that of another cluster, or this agent may not list the namespace kube-system"))
	default:
		return owner.UID != "", nil
	}
}
