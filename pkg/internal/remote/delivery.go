package remote

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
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

func (f *feed) wants(object types.NamespacedName) bool {
	if !f.query.Covers(object) {
		return false
	}
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	return f.subscriptionFor(object) != nil
}

func (f *feed) stage(object payload.Object) error {
	if object.Source == nil {
		return nil
	}
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	if sub := f.subscriptionFor(object.NamespacedName); sub != nil {
		return f.cluster.stage(sub, object.NamespacedName, object.Source)
	}
	return nil
}

// stageHeld stands in for a list when a watch is resumed.
func (f *feed) stageHeld() {
	f.eachOwned(func(sub *subscription) notice {
		sub.staged = sub.objects
		f.cluster.charge(sub, sub.heldBytes, sub.heldBytes)
		return notice{}
	})
}

// apply stores the object of an event, or removes it if it has no Source.
func (f *feed) apply(object payload.Object) error {
	sub, err := f.store(object)
	if sub != nil && err == nil {
		f.cluster.listener.QueryChanged(sub.query, []types.NamespacedName{object.NamespacedName}, false)
	}
	return err
}

// store returns the subscription that has changed, if one has.
func (f *feed) store(object payload.Object) (*subscription, error) {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	name := object.NamespacedName
	if f.changed != nil {
		f.changed.Insert(name)
	}
	sub := f.subscriptionFor(name)
	if sub == nil {
		return nil, nil
	}
	switch held := sub.objects[name]; {
	case held == nil && object.Source == nil:
		return nil, nil
	case held != nil && held.UID != object.UID && object.UID != "":
		return nil, errDiverged // In one cluster, a deletion would have come between.
	default:
		return sub, f.cluster.put(sub, name, object.Source)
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
	f.noteWatched()
	f.eachOwned(func(sub *subscription) notice { return f.cluster.commit(sub, apiVersion) })
	if f.cluster.Health().Fault != (cluster.Fault{}) {
		f.cluster.askForHealthCheck()
	}
}

func (f *feed) dropStaged() {
	f.eachOwned(func(sub *subscription) notice {
		sub.staged = nil
		f.cluster.charge(sub, sub.heldBytes, 0)
		return notice{}
	})
}

func (f *feed) report(fault cluster.Fault) {
	f.eachOwned(func(sub *subscription) notice {
		if f.shared && fault.Reason == v1alpha1.ReasonForbidden {
			f.cluster.startOwnFeed(sub) // Its own name may still be allowed.
			return notice{}
		}
		return sub.fail(fault)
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
			return sub.fail(errSlowList)
		case sub.state.Fault == cluster.NoAnswerYet:
			sub.state.Overdue = true
			return notice{query: sub.query, stateChanged: true}
		}
		return notice{}
	})
}
