package remote

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
)

// subscription holds the objects of one Query. It outlives its feeds, and is guarded by the Cluster's lock.
type subscription struct {
	query   Query
	feed    *feed
	state   State
	objects map[types.NamespacedName]*payload.Source
	// staged is the list in progress.
	staged                 map[types.NamespacedName]*payload.Source
	heldBytes, stagedBytes int64
}

// notice is a call to the Listener that waits for the lock to be released.
type notice struct {
	query        Query
	objects      []types.NamespacedName
	stateChanged bool
}

func (c *Cluster) announce(notices []notice) {
	for _, n := range notices {
		if n.stateChanged || len(n.objects) > 0 {
			c.listener.QueryChanged(n.query, n.objects, n.stateChanged)
		}
	}
}

// charge records the size of a subscription. A list shares its payloads with what it replaces,
// so only the larger of the two counts.
func (c *Cluster) charge(sub *subscription, held, staged int64) {
	c.cachedBytes += max(held, staged) - max(sub.heldBytes, sub.stagedBytes)
	sub.heldBytes, sub.stagedBytes = held, staged
}

func (c *Cluster) chargeWithinLimit(sub *subscription, held, staged int64) error {
	growth := max(held, staged) - max(sub.heldBytes, sub.stagedBytes)
	if growth > 0 && c.cachedBytes+growth > c.options.MaxCacheBytes {
		return cluster.Fault{Reason: v1alpha1.ReasonLimitExceeded, Cause: fmt.Sprintf(
			"the objects that are read from it take more than %d bytes (--max-cluster-cache-bytes)", c.options.MaxCacheBytes)}
	}
	c.charge(sub, held, staged)
	return nil
}

func (c *Cluster) objectTooLarge() cluster.Fault {
	return cluster.Fault{Reason: v1alpha1.ReasonLimitExceeded, Cause: fmt.Sprintf(
		"a source object is larger than %d bytes (--max-object-bytes)", c.options.MaxObjectBytes)}
}

func sizeOf(name types.NamespacedName, source *payload.Source) int64 {
	if source == nil {
		return 0
	}
	return int64(len(name.Namespace)+len(name.Name)) + source.Size()
}

func (c *Cluster) stage(sub *subscription, name types.NamespacedName, source *payload.Source) error {
	if err := c.chargeWithinLimit(sub, sub.heldBytes, sub.stagedBytes+sizeOf(name, source)); err != nil {
		return err
	}
	if sub.staged == nil {
		sub.staged = map[types.NamespacedName]*payload.Source{}
	}
	if held := sub.objects[name]; held != nil && *held == *source {
		source = held // A list that is read again mostly repeats itself.
	}
	sub.staged[name] = source
	return nil
}

// commit replaces the objects with the staged ones, and makes the subscription live.
func (c *Cluster) commit(sub *subscription, apiVersion string) notice {
	live := State{APIVersion: apiVersion}
	n := notice{query: sub.query, stateChanged: sub.state != live}
	for name, source := range sub.staged {
		if n.stateChanged || sub.objects[name] != source {
			n.objects = append(n.objects, name)
		}
	}
	for name := range sub.objects {
		if sub.staged[name] == nil {
			n.objects = append(n.objects, name)
		}
	}
	sub.state, sub.objects, sub.staged = live, sub.staged, nil
	c.charge(sub, sub.stagedBytes, 0)
	return n
}

// put changes one object, or removes it if source is nil.
func (c *Cluster) put(sub *subscription, name types.NamespacedName, source *payload.Source) error {
	if err := c.chargeWithinLimit(sub, sub.heldBytes+sizeOf(name, source)-sizeOf(name, sub.objects[name]), 0); err != nil {
		return err
	}
	switch {
	case source == nil:
		delete(sub.objects, name)
	case sub.objects == nil:
		sub.objects = map[types.NamespacedName]*payload.Source{name: source}
	default:
		sub.objects[name] = source
	}
	return nil
}

func (sub *subscription) fail(fault cluster.Fault) notice {
	n := notice{query: sub.query, stateChanged: sub.state.Fault != fault}
	sub.state.Fault, sub.state.Overdue = fault, false
	if isDenial(fault) && sub.state.DeniedSince.IsZero() {
		sub.state.DeniedSince = time.Now()
	}
	return n
}

func isDenial(fault cluster.Fault) bool {
	return fault.Reason == v1alpha1.ReasonForbidden || fault.Reason == v1alpha1.ReasonKindNotServed
}
