package target

import (
	"context"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/source"
)

// upkeepInterval is how long an unused watch stays, and how soon a new credential or installation is noticed.
const upkeepInterval = 30 * time.Second

// watchOf needs the lock.
func (w *Writer) watchOf(s scope) *watch {
	if w.scopes[s] == nil {
		w.scopes[s] = &watch{targets: map[string]*target{}, released: map[party]bool{}}
		select {
		case w.scopesChanged <- struct{}{}:
		default:
		}
	}
	w.scopes[s].lastUsed = time.Now()
	return w.scopes[s]
}

// findLeftovers opens the scopes where an earlier leader may have left a deletion undone. That needs the role in all
// namespaces. Without it, they are found where another target is, or the roster has their mirror.
func (w *Writer) findLeftovers(ctx context.Context) {
	for _, kind := range v1alpha1.TargetKinds {
		resource := corev1.SchemeGroupVersion.WithResource(strings.ToLower(string(kind)) + "s")
		// It asks first, since a refused list of all Secrets alarms those who read the audit log.
		review, err := w.options.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "delete", Resource: resource.Resource},
			}}, metav1.CreateOptions{})
		if err != nil || !review.Status.Allowed {
			continue
		}
		list, err := w.options.Metadata.Resource(resource).
			List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelTarget, ResourceVersion: "0"})
		if err != nil {
			continue
		}
		w.mu.Lock()
		for i := range list.Items {
			w.watchOf(scope{list.Items[i].Namespace, kind})
		}
		w.mu.Unlock()
	}
}

func (w *Writer) keepWatches(ctx context.Context) {
	upkeep := time.NewTicker(upkeepInterval)
	defer upkeep.Stop()
	for {
		queries := w.sweepScopes()
		w.host.SetQueries(queries)
		select {
		case <-ctx.Done():
			return
		case <-w.scopesChanged:
		case <-upkeep.C:
			w.host.SetAccess(w.options.Host())
			if len(queries) > 0 {
				w.installationAsOf(ctx, time.Now())
			}
		}
	}
}

// sweepScopes forgets what is no longer needed, and returns the queries of the rest.
func (w *Writer) sweepScopes() map[source.Query][]source.Subscriber {
	w.mu.Lock()
	defer w.mu.Unlock()
	queries := make(map[source.Query][]source.Subscriber, len(w.scopes))
	for s, watched := range w.scopes {
		if len(watched.targets) == 0 && time.Since(watched.lastUsed) > upkeepInterval {
			delete(w.scopes, s)
			continue
		}
		queries[s.query()] = []source.Subscriber{{Viewer: summarizer{s.kind}}}
		// With more releases than could be waiting for a deletion, most are of mirrors that never had an object.
		const spareReleases = 10000
		if len(watched.released) > len(watched.targets)+spareReleases {
			clear(watched.released)
		}
	}
	return queries
}

// QueryChanged implements remote.Listener.
func (w *Writer) QueryChanged(query source.Query, objects []types.NamespacedName, stateChanged bool) {
	s := scope{query.Namespace, v1alpha1.TargetKind(query.Kind.Kind)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.scopes[s] == nil {
		return
	}
	notice := func(name string) {
		t := w.targetOf(key{s, name})
		t.isNoticed = true
		w.changed.Add(key{s, name})
	}
	for _, object := range objects {
		notice(object.Name)
	}
	if stateChanged {
		for name := range w.scopes[s].targets {
			notice(name)
		}
	}
}

// HealthChanged implements remote.Listener.
func (w *Writer) HealthChanged() {}

// see needs the lock. It returns the later of what the watch shows and what the host last answered, or nil.
func (t *target) see(watched *summary) *summary {
	switch fetched := t.fetched; {
	case fetched == nil:
	case watched == nil:
		if t.isNoticed || fetched.isGone {
			t.fetched = nil
		}
	default:
		order, err := resourceversion.CompareResourceVersion(watched.ResourceVersion, fetched.ResourceVersion)
		// After a notice an older version is trusted as well, once it has had time to catch up: etcd may have been restored.
		isRestored := t.isNoticed && time.Since(t.lastWrite) > upkeepInterval
		if err != nil || order > 0 || order == 0 && !fetched.isGone || isRestored {
			t.fetched = nil
		}
	}
	t.isNoticed = false
	switch {
	case t.fetched == nil:
		return watched
	case t.fetched.isGone:
		return nil
	default:
		return t.fetched
	}
}

// ownerOf needs the lock.
func (t *target) ownerOf(seen *summary) Owner {
	if seen == nil {
		return Owner{}
	}
	name, recorded := seen.Annotations[v1alpha1.AnnotationTargetOf], seen.record()
	switch {
	case name != "":
		t.uid, t.owner, t.content = seen.UID, Owner{name, recorded.DeclaredBy}, recorded.Content
		return t.owner
	case seen.UID == t.uid:
		return t.owner
	default:
		return Owner{}
	}
}
