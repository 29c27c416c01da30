package apiserver

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/inputs"
	"example.io/inputmirror/pkg/internal/serve/replica"
)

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
	loader  *inputs.Loader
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
	declared, superseded := e.loader.Latest()
	isPinned, refusal := expects(declared, name, agent.ClusterUID(in))
	if refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	go func() {
		defer cancel()
		for refusal := refusal; refusal == nil; _, refusal = expects(declared, name, agent.ClusterUID(in)) {
			select {
			case <-ctx.Done():
				return
			case <-superseded:
			}
			declared, superseded = e.loader.Latest()
		}
	}()
	return e.hub.Attach(w, in.WithContext(ctx), name, isPinned)
}

func expects(declared *plan.Input, name, uid string) (isPinned bool, refusal *apierrors.StatusError) {
	clusters, resource := cmp.Or(declared, &plan.Input{}).Clusters, v1alpha1.Resource(v1alpha1.ResourceMirrorClusters)
	at := slices.IndexFunc(clusters, func(c plan.Cluster) bool { return c.Name == name && c.Access.HasAgent() })
	switch {
	case at < 0:
		refusal = apierrors.NewNotFound(resource, name)
		refusal.ErrStatus.Message = "the configuration has no cluster of this name with agent: true"
		return false, refusal
	case clusters[at].UID != "" && clusters[at].UID != uid:
		return true, apierrors.NewConflict(resource, name, errors.New(
			"its uid is that of another cluster, or this agent may not list the namespace kube-system"))
	default:
		return clusters[at].UID != "", nil
	}
}
