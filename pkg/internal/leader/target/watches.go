package target

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/source"
)

// upkeepInterval is how long an unused watch stays, and how soon a new installation is noticed.
const upkeepInterval = 30 * time.Second

// pausePerScope gathers new scopes, so that the bytes written for the index each second do not grow with its size.
const pausePerScope = time.Millisecond / 2

// watchOf needs the lock.
func (w *Writer) watchOf(s scope) *watch {
	if w.scopes[s] == nil {
		w.scopes[s] = &watch{targets: map[string]*target{}}
		w.scopesChanged.Send()
	}
	w.scopes[s].lastUsed = time.Now()
	return w.scopes[s]
}

// keepWatches records each scope in the index before it watches there, and so before any target is written there.
func (w *Writer) keepWatches(ctx context.Context) {
	upkeep := time.NewTicker(upkeepInterval)
	defer upkeep.Stop()
	logging := rate.Sometimes{Interval: time.Minute}
	for {
		err := w.loadIndex(ctx)
		scopes := w.chooseWatches(ctx, w.sweepScopes())
		if err == nil {
			err = w.saveIndex(ctx, scopes)
		}
		var retry <-chan time.Time
		if err != nil && ctx.Err() == nil {
			logging.Do(func() { klog.ErrorS(err, "Without the index of targets, a new leader may miss a deletion") })
			retry = time.After(indexRetryInterval)
		}
		queries := make(map[source.Query]source.Viewer, len(scopes))
		for _, s := range scopes {
			queries[s.query()] = summarizer{s.kind, w.isClaimed}
		}
		if len(scopes) > 0 && w.keepInstallation(ctx) {
			retry = time.After(time.Second)
		}
		w.host.SetQueries(queries)
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(len(scopes)) * pausePerScope):
		}
		select {
		case <-ctx.Done():
			return
		case <-w.scopesChanged:
		case <-retry:
		case <-upkeep.C:
		}
	}
}

// sweepScopes forgets those that are no longer needed, and returns the rest.
func (w *Writer) sweepScopes() []scope {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.scopes, func(s scope, watched *watch) bool {
		if len(watched.targets) > 0 || time.Since(watched.lastUsed) <= upkeepInterval {
			return false
		}
		state := w.host.State(w.watched(s).query())
		return state.Live() || state.Fault.Reason == v1alpha1.ReasonForbidden
	})
	return slices.Collect(maps.Keys(w.scopes))
}

func (w *Writer) isClaimed(k key) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.find(k).claimants) > 0
}

// find needs the lock. Unlike targetOf it adds nothing, and returns an empty target if there is none.
func (w *Writer) find(k key) *target {
	return cmp.Or(cmp.Or(w.scopes[k.scope], &watch{}).targets[k.name], &target{})
}

// noteChanges is a host.Listener.
func (w *Writer) noteChanges(query source.Query, objects []types.NamespacedName, stateChanged bool) {
	watched := scope{query.Namespace, v1alpha1.TargetKind(query.Kind.Kind)}
	isShared := watched.namespace == source.AllNamespaces
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.scopes[watched] == nil && !isShared {
		return
	}
	notice := func(k key) {
		w.targetOf(k).isNoticed = true
		w.changed.Add(k)
	}
	for _, object := range objects {
		notice(key{scope{object.Namespace, watched.kind}, object.Name})
	}
	if !stateChanged {
		return
	}
	scopes := []scope{watched}
	if isShared {
		scopes = slices.DeleteFunc(slices.Collect(maps.Keys(w.scopes)), func(s scope) bool { return s.kind != watched.kind })
		w.scopesChanged.Send() // It may have been refused.
	}
	for _, s := range scopes {
		for name := range w.scopes[s].targets {
			notice(key{s, name})
		}
	}
}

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
		isRestored := order < 0 && t.isNoticed && time.Since(t.lastWrite) > upkeepInterval
		if err != nil || order > 0 || order == 0 && !fetched.isGone && !watched.IsAbridged || isRestored {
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
func (t *target) ownerOf(seen *summary, recorded *record) Owner {
	switch name := seen.Annotations[v1alpha1.AnnotationTargetOf]; {
	case name != "":
		// These are kept, and anyone can write an annotation.
		const maxName, maxNames = 256, 32 << 10
		t.uid, t.last = seen.UID, lastContent{}
		t.owner = Owner{strings.Clone(text.Cut(name, maxName)), strings.Clone(text.Cut(recorded.DeclaredBy, maxName))}
		if !recorded.IsCut && len(recorded.Content)+len(strings.Join(recorded.Binary, " ")) <= maxNames {
			t.last = lastContent{recorded.Content, recorded.Binary}
		}
		return t.owner
	case seen.UID == t.uid:
		return t.owner
	default:
		return Owner{}
	}
}
