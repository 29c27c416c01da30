package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	typedauthentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	typedauthorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	typedcoordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const serverNamespace = "mirror-system"

// hostServer is the cluster that the server runs in.
type hostServer struct {
	*apiServer
	// isBoundEverywhere is false while the role for targets is bound namespace by namespace.
	isBoundEverywhere atomic.Bool
	// onWrite is told of each write of the server outside its own namespace. The lock is held.
	onWrite func(revision)
	// mutate is an admission webhook, or nil. The lock guards it.
	mutate func(*object)
	// refuse may answer a request with an error. It may be nil, and the lock guards it.
	refuse func(*request.RequestInfo) *apierrors.StatusError
	// statuses has the last patch of each MirrorDefinition, by namespace and name. The lock guards it.
	statuses      map[string]string
	keepsStatuses bool
	// hangsIn is a namespace whose writes are never answered. The lock guards it.
	hangsIn string
	// lease is guarded by the lock.
	lease *coordinationv1.Lease
}

// fixedAnswers is by resource.
var fixedAnswers = map[string]string{
	"selfsubjectreviews": `{"status":{"userInfo":{"uid":"server"}}}`,
	"apiservices":        `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"uid":"1"}}`,
	"customresourcedefinitions": `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList",` +
		`"items":[{"metadata":{"uid":"1"}}]}`,
}

func (h *hostServer) RoundTrip(in *http.Request) (*http.Response, error) {
	info := must(requestParser.NewRequestInfo(in))
	var refusal *apierrors.StatusError
	var hangs bool
	h.locked(func() {
		hangs = h.hangsIn != "" && info.Namespace == h.hangsIn && in.Method != http.MethodGet
		if h.refuse != nil {
			refusal = h.refuse(info)
		}
	})
	switch {
	case hangs:
		<-in.Context().Done()
		return nil, errCut
	case refusal != nil:
		return respondRefusal(refusal), nil
	case info.Resource == "selfsubjectaccessreviews":
		return respondText(http.StatusOK, fmt.Appendf(nil, `{"status":{"allowed":%t}}`, h.isBoundEverywhere.Load())), nil
	case fixedAnswers[info.Resource] != "":
		return respondText(http.StatusOK, []byte(fixedAnswers[info.Resource])), nil
	case info.Subresource == "status":
		h.noteStatus(info, in)
		return respondText(http.StatusOK, []byte("{}")), nil
	case !info.IsResourceRequest || info.Verb == "list" || info.Verb == "watch":
		return h.apiServer.RoundTrip(in)
	}
	var sent struct {
		object
		Preconditions metav1.Preconditions `json:"preconditions"`
	}
	if info.Verb != "get" {
		if err := json.NewDecoder(in.Body).Decode(&sent); err != nil {
			return nil, err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id := objectID{info.Resource, info.Namespace, cmp.Or(info.Name, sent.Name)}
	change := revision{id, h.objects[id], &sent.object}
	version := ptr.Deref(sent.Preconditions.ResourceVersion, sent.ResourceVersion)
	if refusal := admit(info.Verb, change, version); refusal != nil {
		return respondRefusal(refusal), nil
	}
	if h.mutate != nil {
		h.mutate(change.next)
	}
	switch {
	case info.Verb == "get":
		return respondText(http.StatusOK, change.previous.text), nil
	case in.URL.Query().Has("dryRun"):
		return respondText(http.StatusOK, toJSON(change.next)), nil
	case info.Verb == "delete" && len(change.previous.Finalizers) > 0:
		change.next = change.previous.clone()
		change.next.DeletionTimestamp = new(metav1.Now())
	case info.Verb == "delete":
		change.next = nil
	}
	h.commit(id, change.next)
	if id.namespace != serverNamespace {
		h.onWrite(change)
	}
	return respondText(http.StatusOK, cmp.Or(change.next, change.previous).text), nil
}

func (h *hostServer) noteStatus(info *request.RequestInfo, in *http.Request) {
	patch := must(io.ReadAll(in.Body))
	var operations []struct{ Value json.RawMessage }
	must(0, json.Unmarshal(patch, &operations))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.statuses[info.Namespace+"/"+info.Name] = string(patch)
	id := objectID{definitions, info.Namespace, info.Name}
	if stored := h.objects[id]; stored != nil && h.keepsStatuses {
		next := *stored // Only lists show it, which is all that a new process needs.
		next.Status = operations[len(operations)-1].Value
		next.text = toJSON(&next)
		h.objects[id] = &next
	}
}

func respondRefusal(refusal *apierrors.StatusError) *http.Response {
	status := refusal.ErrStatus // A copy, since concurrent requests share one refusal.
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return respondText(int(status.Code), toJSON(status))
}

// admit refuses what kube-apiserver would.
func admit(verb string, change revision, version string) *apierrors.StatusError {
	resource, stored, next := schema.GroupResource{Resource: change.resource}, change.previous, change.next
	invalid := func(name, why string) *apierrors.StatusError {
		return apierrors.NewInvalid(schema.GroupKind{Kind: kinds[change.resource].Kind}, change.name,
			field.ErrorList{field.Forbidden(field.NewPath(name), why)})
	}
	_, hasCertificate := next.Data["tls.crt"]
	switch {
	case next.Type == "kubernetes.io/tls" && !hasCertificate:
		return invalid("data", "tls.crt is required")
	case verb == "create" && stored != nil:
		return apierrors.NewAlreadyExists(resource, change.name)
	case verb != "create" && stored == nil:
		return apierrors.NewNotFound(resource, change.name)
	case verb != "create" && version != "" && version != stored.ResourceVersion:
		return apierrors.NewConflict(resource, change.name, nil)
	case verb == "update" && next.Type != stored.Type:
		return invalid("type", "field is immutable")
	case verb == "update" && ptr.Deref(stored.Immutable, false) && !maps.Equal(stored.Data, next.Data):
		return invalid("data", "field is immutable when `immutable` is set")
	default:
		return nil
	}
}

// hostClient has only the groups that the server uses. Making all of a clientset would take longer than a history.
type hostClient struct {
	kubernetes.Interface
	config *rest.Config
	core   *typedcore.CoreV1Client
	leases leaseClient
}

func (c *hostClient) CoreV1() typedcore.CoreV1Interface                         { return c.core }
func (c *hostClient) CoordinationV1() typedcoordination.CoordinationV1Interface { return c.leases }

func (c *hostClient) Discovery() discovery.DiscoveryInterfaces {
	return discovery.NewDiscoveryClient(c.core.RESTClient())
}

func (c *hostClient) AuthenticationV1() typedauthentication.AuthenticationV1Interface {
	return typedauthentication.NewForConfigOrDie(c.config)
}

func (c *hostClient) AuthorizationV1() typedauthorization.AuthorizationV1Interface {
	return typedauthorization.NewForConfigOrDie(c.config)
}

// leaseClient does without HTTP, since most of a history's requests are for the Lease.
type leaseClient struct {
	typedcoordination.CoordinationV1Interface
	typedcoordination.LeaseInterface
	host *hostServer
	// link ends when the process dies.
	link context.Context
}

func (c leaseClient) Leases(string) typedcoordination.LeaseInterface { return c }

func (c leaseClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	if c.host.lease == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), name)
	}
	return c.host.lease.DeepCopy(), c.link.Err()
}

func (c leaseClient) Create(
	ctx context.Context, next *coordinationv1.Lease, _ metav1.CreateOptions,
) (*coordinationv1.Lease, error) {
	return c.Update(ctx, next, metav1.UpdateOptions{})
}

func (c leaseClient) Update(
	_ context.Context, next *coordinationv1.Lease, _ metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	version := cmp.Or(c.host.lease, &coordinationv1.Lease{}).ResourceVersion
	if err := c.link.Err(); err != nil {
		return nil, err
	} else if next.ResourceVersion != version {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), next.Name, nil)
	}
	count, _ := strconv.Atoi(version)
	c.host.lease = next.DeepCopy()
	c.host.lease.ResourceVersion = strconv.Itoa(count + 1)
	return c.host.lease.DeepCopy(), nil
}
