// Package registry gives a store the list and watch behaviour of a built-in Kubernetes resource.
//
// Responses are made of small handles on the stored objects, which Serializer writes out as they are.
// Only a table or a metadata view decodes anything, and neither decodes status.data.
// pkg/internal/store/layout.go describes the stored bytes, and the part that this package adds.
package registry

import (
	"context"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/warning"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/store"
)

// futureVersionWait is how long a request for a version that has not been reached waits for it.
const futureVersionWait = 3 * time.Second

// Gate decides whether the stores may be read now.
type Gate interface {
	// Enter returns the current Writer, or the API error to answer with.
	Enter(ctx context.Context) (Writer, error)
}

// Writer is what keeps the stores current. It also knows why an object is missing from them.
type Writer interface {
	// Stopped is closed after the Writer's last change.
	Stopped() <-chan struct{}
	// Unknown says why an object that is not in the store may yet exist, or returns "" if it does not.
	Unknown(resource, namespace, name string) string
	// Incomplete says why a list may lack objects.
	Incomplete(resource string, selection store.Selection) []string
	// Unavailable says why a mirror that is listed without data must not be given to a get, or returns "".
	Unavailable(namespace, name string) string
	// Misconfigured returns the Warning about the configuration that a read gets, or "". An empty name stands for any.
	Misconfigured(resource, namespace, name string) string
}

// REST serves one resource from a store.
type REST struct {
	kind  *Kind
	store *store.Store
	gate  Gate
}

var (
	_ rest.Storage              = (*REST)(nil)
	_ rest.Scoper               = (*REST)(nil)
	_ rest.Getter               = (*REST)(nil)
	_ rest.Lister               = (*REST)(nil)
	_ rest.Watcher              = (*REST)(nil)
	_ rest.ShortNamesProvider   = (*REST)(nil)
	_ rest.SingularNameProvider = (*REST)(nil)
)

// New returns the storage that serves objects as kind, whenever gate lets it.
func New(kind *Kind, objects *store.Store, gate Gate) *REST {
	return &REST{kind: kind, store: objects, gate: gate}
}

// New implements rest.Storage.
func (r *REST) New() runtime.Object { return r.kind.newObject() }

// NewList implements rest.Lister.
func (r *REST) NewList() runtime.Object { return r.kind.newList() }

// Destroy implements rest.Storage. The store belongs to the caller of New.
func (r *REST) Destroy() {}

// NamespaceScoped implements rest.Scoper.
func (r *REST) NamespaceScoped() bool { return r.kind.namespaced }

// ShortNames implements rest.ShortNamesProvider.
func (r *REST) ShortNames() []string { return r.kind.shortNames }

// GetSingularName implements rest.SingularNameProvider.
func (r *REST) GetSingularName() string { return r.kind.singular }

// Get implements rest.Getter.
func (r *REST) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	version, err := parseVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	writer, err := r.gate.Enter(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.waitForVersion(ctx, version); err != nil {
		return nil, err
	}
	namespace := request.NamespaceValue(ctx)
	warning.AddWarning(ctx, "", writer.Misconfigured(r.kind.Resource, namespace, name))
	key := naming.Key(namespace, name)
	object := r.store.Get(key)
	var cause string
	switch {
	case object == nil:
		cause = writer.Unknown(r.kind.Resource, namespace, name)
	case object.Data().IsZero() && r.kind == InputMirrors:
		cause = writer.Unavailable(namespace, name)
	default:
		return r.responseOf(ctx, object)
	}
	if cause != "" {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("%s %q is not known yet: %s", r.kind.singular, name, cause))
	}
	// The writer may have learned more, and stored it, since the first look.
	object = r.store.Get(key)
	if object == nil {
		return nil, apierrors.NewNotFound(r.kind.groupResource(), name)
	}
	return r.responseOf(ctx, object)
}

func (r *REST) responseOf(ctx context.Context, object *store.Object) (runtime.Object, error) {
	f, one := formatFrom(ctx), item{kind: r.kind, object: object, version: object.Version()}
	if err := charge(ctx, &f, []*store.Object{object}); err != nil {
		return nil, err
	}
	if f.view != tableView || !f.direct {
		return &one, nil
	}
	table := &list{kind: r.kind, format: f, Items: []item{one}}
	table.ResourceVersion = strconv.FormatUint(one.version, 10)
	return table, nil
}

// enterCollection calls Gate.Enter for a list or watch, and warns the client if the result may be incomplete.
func (r *REST) enterCollection(ctx context.Context, selection store.Selection) (Writer, error) {
	writer, err := r.gate.Enter(ctx)
	if err != nil {
		return nil, err
	}
	warning.AddWarning(ctx, "", writer.Misconfigured(r.kind.Resource, selection.Namespace(), selection.Name()))
	for _, text := range writer.Incomplete(r.kind.Resource, selection) {
		warning.AddWarning(ctx, "", text)
	}
	return writer, nil
}

// waitForVersion waits for the store to be at least as new as version.
func (r *REST) waitForVersion(ctx context.Context, version uint64) error {
	if version == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, futureVersionWait)
	defer cancel()
	if r.store.WaitFor(ctx, version) != nil {
		return storage.NewTooLargeResourceVersionError(version, r.store.Version(), 1)
	}
	return nil
}

func parseVersion(text string) (uint64, error) {
	version, err := storage.APIObjectVersioner{}.ParseResourceVersion(text)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q: it must be a decimal number", text))
	}
	return version, nil
}
