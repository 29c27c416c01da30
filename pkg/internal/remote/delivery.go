package remote

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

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

func (f *feed) apply(eventType watch.EventType, object payload.Object) (err error) {
	switch {
	case object.ResourceVersion == "":
		return errNotKubernetes
	case object.Source == nil || eventType == watch.Bookmark:
		return nil
	case eventType == watch.Deleted:
		object.Source = nil
	}
	f.cluster.mu.Lock()
	sub := f.subscriptionFor(object.NamespacedName)
	if sub != nil {
		err = f.cluster.put(sub, object.NamespacedName, object.Source)
	}
	f.cluster.mu.Unlock()
	if sub != nil && err == nil {
		f.cluster.listener.QueryChanged(sub.query, []types.NamespacedName{object.NamespacedName}, false)
	}
	return err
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
		f.cluster.handOver(sub, f)
	}
}
