package remote

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// This file is how a feed writes to its subscriptions.

// subscriptionFor needs the Cluster's lock.
func (f *feed) subscriptionFor(object types.NamespacedName) *subscription {
	name := f.query.Name
	if f.shared {
		name = object.Name
	}
	if sub := f.subscriptions[name]; sub != nil && sub.feed == f {
		return sub
	}
	return nil
}

// take returns what is kept of an object, or nil if nobody wants it. It holds no lock while the viewers work.
func (f *feed) take(r *reader, read *payload.Object) *object {
	var viewers []source.Viewer
	f.cluster.locked(func() {
		if sub := f.subscriptionFor(read.NamespacedName); sub != nil {
			viewers = sub.viewers
		}
	})
	if viewers == nil {
		return nil
	}
	described := source.NewObject(f.query.Kind, read)
	described.MayNotMatch = described.Upstream == source.Empty && !r.selector.Matches(read.Labels())
	if described.Limit == source.TooDeep && f.cluster.isHost {
		described.Limit = source.WithinLimits // The server reads its own targets to keep them, not to mirror them.
	}
	return newObject(described, read, viewers)
}

func (f *feed) stage(r *reader, read *payload.Object) error {
	taken := f.take(r, read)
	if taken == nil {
		return nil
	}
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	if sub := f.subscriptionFor(read.NamespacedName); sub != nil {
		return f.cluster.stage(sub, read.NamespacedName, taken)
	}
	return nil
}

// stageHeld stands in for a list when a watch is resumed.
func (f *feed) stageHeld() {
	f.eachOwned(func(sub *subscription) notice {
		sub.staged, sub.listing = maps.Clone(sub.objects), sub.held
		return notice{}
	})
}

// apply stores the object of an event, or removes it if next is nil.
func (f *feed) apply(read *payload.Object, next *object) error {
	sub, err := f.store(read, next)
	if sub != nil && err == nil {
		f.cluster.listener.QueryChanged(sub.query, []types.NamespacedName{read.NamespacedName}, false)
	}
	return err
}

// store returns the subscription that has changed, if one has.
func (f *feed) store(read *payload.Object, next *object) (*subscription, error) {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	if f.changed != nil {
		f.changed.Insert(read.NamespacedName)
	}
	sub := f.subscriptionFor(read.NamespacedName)
	if sub == nil {
		return nil, nil
	}
	switch held := sub.objects[keyOf(read.NamespacedName)]; {
	case held == nil && next == nil:
		return nil, nil
	case held != nil && held.UID != read.UID && read.UID != "":
		return nil, errDiverged // In one cluster, a deletion would have come between.
	default:
		return sub, f.cluster.put(sub, read.NamespacedName, next)
	}
}

// eachOwned changes the subscriptions that this feed may write to, and then tells the Listener.
func (f *feed) eachOwned(change func(*subscription) notice) {
	var notices []notice
	f.cluster.mu.Lock()
	for _, sub := range f.subscriptions {
		if sub.feed == f {
			notices = append(notices, change(sub))
		}
	}
	f.cluster.mu.Unlock()
	f.cluster.announce(notices)
}

func (f *feed) commit(apiVersion string) {
	live := source.State{APIVersion: apiVersion, MayLackObjects: f.mayLackObjects}
	f.noteWatched()
	f.eachOwned(func(sub *subscription) notice { return f.cluster.commit(sub, live) })
	if f.cluster.Health().Fault != (source.Fault{}) {
		f.cluster.askForHealthCheck()
	}
}

func (f *feed) dropStaged() {
	f.eachOwned(func(sub *subscription) notice {
		f.cluster.dropStaged(sub)
		return notice{}
	})
}

func (f *feed) noteAttempt(fault source.Fault) {
	f.eachOwned(func(sub *subscription) notice {
		sub.noteAttempt(fault)
		return notice{}
	})
}

func (f *feed) report(fault source.Fault) {
	f.eachOwned(func(sub *subscription) notice {
		if f.shared && fault.Reason == v1alpha1.ReasonForbidden {
			f.cluster.startOwnFeed(sub) // Its own name may still be allowed.
			return notice{}
		}
		return f.cluster.fail(sub, fault)
	})
}

// isCovered reports whether other feeds keep all of this one's objects live.
func (f *feed) isCovered() bool {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for _, sub := range f.subscriptions {
		if sub.feed == f || !sub.state.Live() {
			return false
		}
	}
	return true
}

// ownsAll is false for a shared feed while some of its objects have feeds of their own.
func (f *feed) ownsAll() bool {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for _, sub := range f.subscriptions {
		if sub.feed != f {
			return false
		}
	}
	return true
}

func (f *feed) takeAll(ctx context.Context) {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	if ctx.Err() != nil {
		return // The feed has been replaced, which happens under this lock.
	}
	for _, sub := range f.subscriptions {
		if sub.feed != f {
			f.cluster.handOver(sub, f)
			f.unwatched.Reset(maxUnwatched)
		}
	}
}

// noteUnwatched starts the clock of maxUnwatched, unless it is running.
func (f *feed) noteUnwatched() {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	if f.unwatched == nil {
		f.unwatched = time.AfterFunc(maxUnwatched, f.markOverdue)
	}
}

func (f *feed) noteWatched() {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	f.unwatched.Stop()
	f.unwatched = nil
}

func (f *feed) isWatching() bool {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	return f.unwatched == nil
}

func (f *feed) markOverdue() {
	f.eachOwned(func(sub *subscription) notice {
		switch {
		case f.unwatched == nil:
		case sub.state.Live():
			return f.cluster.fail(sub, errSlowList)
		case sub.state.Fault == source.NoAnswerYet:
			sub.state.Overdue = true
			return notice{query: sub.query, stateChanged: true}
		}
		return notice{}
	})
}
