package target

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// This file is how a new leader finds the targets whose deletion the last one left undone.

// index is a ConfigMap in the server's namespace that names each scope in use, since the server may have no right to
// list targets elsewhere. It is a stored format: each key is a namespace, a dot and a kind, with an empty value.
type index struct {
	// stored is nil until it has been read. It has no version if there is none.
	stored *corev1.ConfigMap
}

// loadIndex opens the scopes of the index, unless that has been done.
func (w *Writer) loadIndex(ctx context.Context) error {
	if w.index.stored != nil {
		return nil
	}
	// The server's role has list here, and not get.
	found, err := w.client.ConfigMaps(w.options.OwnNamespaces[0]).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + w.options.IndexName})
	if err != nil {
		return err
	}
	w.index.stored = &append(found.Items, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.options.IndexName}})[0]
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.index.stored.Data {
		namespace, kind, _ := strings.Cut(name, ".")
		s := scope{namespace, v1alpha1.TargetKind(kind)}
		if slices.Contains(v1alpha1.TargetKinds, s.kind) && len(validation.IsDNS1123Label(namespace)) == 0 {
			w.watchOf(s)
		}
	}
	return nil
}

// saveIndex follows a loadIndex that has succeeded.
func (w *Writer) saveIndex(ctx context.Context, scopes []scope) (err error) {
	next := &corev1.ConfigMap{ObjectMeta: w.index.stored.ObjectMeta, Data: map[string]string{}}
	for _, s := range scopes {
		if s.namespace != source.AllNamespaces { // With the role for that, findLeftovers needs no index.
			next.Data[s.namespace+"."+string(s.kind)] = ""
		}
	}
	switch configMaps := w.client.ConfigMaps(w.options.OwnNamespaces[0]); {
	case maps.Equal(next.Data, w.index.stored.Data):
		return nil
	case next.ResourceVersion == "":
		next, err = configMaps.Create(ctx, next, metav1.CreateOptions{})
	default:
		next, err = configMaps.Update(ctx, next, metav1.UpdateOptions{})
	}
	if w.index.stored = next; err != nil {
		w.index.stored = nil
	}
	return err
}

const (
	// indexRetryInterval is the pause after a failure to find or to record the scopes.
	indexRetryInterval = 5 * time.Second
	// roleCheckInterval is how soon it is noticed that the server has got the role in all namespaces.
	roleCheckInterval = 5 * time.Minute
)

// findLeftovers opens the scopes that have targets and may be missing from the index. That needs the role in all
// namespaces.
func (w *Writer) findLeftovers(ctx context.Context) {
	for _, kind := range v1alpha1.TargetKinds {
		go w.findLeftoversOf(ctx, kind)
	}
}

// findLeftoversOf lists once each time that the server gets the role, since a forbidden scope leaves the index.
func (w *Writer) findLeftoversOf(ctx context.Context, kind v1alpha1.TargetKind) {
	resource := resourceOf(kind)
	logging := rate.Sometimes{Interval: time.Minute}
	for isListed := false; ; {
		// It asks first, since a refused list of all Secrets alarms those who read the audit log.
		isAllowed, err := w.mayDeleteEverywhere(ctx, resource)
		if isAllowed && !isListed {
			err = w.openScopesOf(ctx, kind, resource)
		}
		pause := indexRetryInterval
		if err == nil {
			isListed, pause = isAllowed, roleCheckInterval
		} else if ctx.Err() == nil {
			logging.Do(func() { klog.ErrorS(err, "Cannot look for targets that an earlier leader left", "kind", kind) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (w *Writer) mayDeleteEverywhere(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	review, err := w.options.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "delete", Resource: resource.Resource},
		}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func (w *Writer) openScopesOf(
	ctx context.Context, kind v1alpha1.TargetKind, resource schema.GroupVersionResource,
) error {
	list, err := w.options.Metadata.Resource(resource).
		List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelTarget, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range list.Items {
		w.watchOf(scope{list.Items[i].Namespace, kind})
	}
	return nil
}
