package remote

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Everything in this file needs the Cluster's lock.

// subscription holds the objects of one Query. It outlives its consumers.
type subscription struct {
	query    source.Query
	consumer *consumer
	state    source.State
	objects  objectMap
	// staged is the list in progress.
	staged objectMap
	// deleted has the objects that the watch has shown to go, while the State says MayLackObjects.
	deleted sets.Set[string]
	// unservedSince is when discovery began to lack the kind in every attempt, and unservedFor how much later it last did.
	unservedSince time.Time
	unservedFor   time.Duration

	// unwatchedSince is set from a change of consumer until the next is live.
	unwatchedSince time.Time

	subscribers map[string]*subscriber
	// viewers are those of the admitted subscribers, each once. The slice is replaced and never changed.
	viewers []source.Viewer
	// listed are the views that the objects have.
	listed []source.ViewID

	account
}

type subscriber struct {
	source.Subscriber
	// admitted is false while the budget has no room for the subscriber's mirrors, or its quota. refusal says which.
	admitted bool
	refusal  source.Fault
	// charged is the MirrorBytes that it was last admitted with. Those mirrors stay if it is refused more.
	charged int64
}

// notice is a call to the Listener that waits for the lock to be released.
type notice struct {
	query        source.Query
	objects      []types.NamespacedName
	stateChanged bool
}

type notices []notice

func (all *notices) add(n notice) {
	if n.stateChanged || len(n.objects) > 0 {
		*all = append(*all, n)
	}
}

// stateFor returns the subscription's state, or less for a subscriber whose view the objects do not have yet.
func (c *Cluster) stateFor(sub *subscription, who *subscriber) source.State {
	state := sub.state
	switch {
	case !who.admitted:
		return source.State{Fault: who.refusal}
	case slices.Contains(sub.listed, who.Viewer.ViewID()):
		return state
	case state.Live():
		return source.State{Fault: source.NoAnswerYet}
	default:
		state.APIVersion = ""
		return state
	}
}

// setSubscribers reports whether the objects must be listed again, for a view that they do not have.
func (c *Cluster) setSubscribers(sub *subscription, wanted []source.Subscriber, out *notices) (needsList bool) {
	previous := sub.subscribers
	sub.subscribers = make(map[string]*subscriber, len(wanted))
	for _, who := range wanted {
		next := &subscriber{Subscriber: who}
		if before := previous[who.ID]; before != nil {
			next.charged = min(before.charged, who.MirrorBytes)
			next.admitted = before.admitted && next.charged == who.MirrorBytes
		}
		sub.subscribers[who.ID] = next
	}
	c.admitSubscribers(sub)
	for id, who := range sub.subscribers {
		if before := previous[id]; before != nil && before.admitted != who.admitted {
			out.add(notice{sub.query, sub.objects.names(), true})
			break
		}
	}
	return c.updateViewers(sub)
}

func (sub *subscription) hasSubscribers(wanted []source.Subscriber) bool {
	return len(wanted) == len(sub.subscribers) && !slices.ContainsFunc(wanted, func(who source.Subscriber) bool {
		current := sub.subscribers[who.ID]
		return current == nil || current.MirrorBytes != who.MirrorBytes || current.Viewer.ViewID() != who.Viewer.ViewID()
	})
}

// updateViewers drops the views that nobody needs, and reports whether one has been added.
func (c *Cluster) updateViewers(sub *subscription) (added bool) {
	needed := map[source.ViewID]source.Viewer{}
	for _, who := range sub.subscribers {
		if who.admitted {
			needed[who.Viewer.ViewID()] = who.Viewer
		}
	}
	isNeeded := func(id source.ViewID) bool { return needed[id] != nil }
	viewers := slices.DeleteFunc(slices.Clone(sub.viewers), func(v source.Viewer) bool { return !isNeeded(v.ViewID()) })
	added = len(needed) > len(viewers)
	if len(viewers) < len(sub.viewers) {
		sub.listed = slices.DeleteFunc(sub.listed, func(id source.ViewID) bool { return !isNeeded(id) })
		sub.held, sub.listing = keepViews(sub.objects, isNeeded, added), keepViews(sub.staged, isNeeded, added)
		sub.allowance = noAllowance
		c.recharge(sub)
	}
	for _, viewer := range viewers {
		delete(needed, viewer.ViewID())
	}
	sub.viewers = slices.AppendSeq(viewers, maps.Values(needed))
	return added
}

func keepViews(objects objectMap, wanted func(source.ViewID) bool, beingReplaced bool) usage {
	var total usage
	for _, o := range objects {
		o.keepViews(wanted, beingReplaced)
		total = total.replace(nil, o)
	}
	return total
}

// stage adds an object to the list in progress.
func (c *Cluster) stage(sub *subscription, name types.NamespacedName, next *object) error {
	key := keyOf(name)
	held := sub.objects[key]
	if held == nil && sub.listingIsShed {
		next = next.overBudget()
	}
	admitted, extra, err := c.admit(sub, sub.listing, held, next)
	if err != nil && !sub.listingIsShed {
		c.shedStaged(sub)
		return c.stage(sub, name, next)
	}
	if err != nil {
		return err
	}
	next = admitted
	switch {
	case held == nil:
	case !slices.Equal(held.views, next.views):
		// Both are held until the list is complete.
		if next.Limit == source.WithinLimits && !c.budget.Fits(next.dataBytes, sub.listingExtra) {
			next = next.overBudget()
		}
		extra = objectOverhead + usageOf(next).data
	case held.Object == next.Object && held.dataBytes == next.dataBytes:
		next, extra = held, 0 // A list that is read again mostly repeats itself.
	default:
		extra = objectOverhead
	}
	listing := sub.listing.replace(sub.staged[key], next)
	if err := c.checkLimits(sub, listing); err != nil {
		return err
	}
	if sub.staged == nil {
		sub.staged = objectMap{}
	}
	sub.staged[key], sub.listing = next, listing
	sub.listingExtra += extra
	c.recharge(sub)
	return nil
}

func (c *Cluster) dropStaged(sub *subscription) {
	sub.staged, sub.listing, sub.listingExtra, sub.listingIsShed = nil, usage{}, 0, false
	c.recharge(sub)
}

// commit replaces the objects with the staged ones, and makes the subscription live.
func (c *Cluster) commit(sub *subscription, live source.State) notice {
	n := notice{query: sub.query, stateChanged: sub.state != live || len(sub.listed) != len(sub.viewers)}
	for key, staged := range sub.staged {
		if n.stateChanged || sub.objects[key] != staged {
			n.objects = append(n.objects, naming.NameOf(key))
		}
	}
	for key := range sub.objects {
		if sub.staged[key] == nil {
			n.objects = append(n.objects, naming.NameOf(key))
		}
	}
	sub.state, sub.objects, sub.held, sub.unwatchedSince = live, sub.staged, sub.listing, time.Time{}
	sub.noteAttempt(source.Fault{})
	maps.DeleteFunc(sub.deleted, func(key string, _ sets.Empty) bool {
		return !live.MayLackObjects || sub.objects[key] != nil
	})
	sub.listed = sub.listed[:0]
	for _, viewer := range sub.viewers {
		sub.listed = append(sub.listed, viewer.ViewID())
	}
	c.dropStaged(sub)
	return n
}

// revive gives the objects a new state, for a watch that goes on where the last one ended.
func (sub *subscription) revive(live source.State) notice {
	n := notice{query: sub.query, stateChanged: sub.state != live}
	if sub.state = live; n.stateChanged {
		n.objects = sub.objects.names()
	}
	sub.noteAttempt(source.Fault{})
	return n
}

// put changes one object, or removes it if next is nil.
func (c *Cluster) put(sub *subscription, name types.NamespacedName, next *object) error {
	key := keyOf(name)
	held := sub.objects[key]
	if next == nil {
		delete(sub.objects, key)
		sub.noteDeletion(key)
	} else {
		var err error
		if next, _, err = c.admit(sub, sub.held, held, next); err != nil {
			return err
		}
		if err := c.checkLimits(sub, sub.held.replace(held, next)); err != nil {
			return err
		}
		if sub.objects == nil {
			sub.objects = objectMap{}
		}
		sub.objects[key] = next
		sub.deleted.Delete(key)
	}
	sub.held = sub.held.replace(held, next)
	c.recharge(sub)
	return nil
}

func (sub *subscription) noteDeletion(key string) {
	const maxRemembered = 10000
	if !sub.state.MayLackObjects {
		return
	}
	if sub.deleted == nil || sub.deleted.Len() >= maxRemembered {
		sub.deleted = sets.New[string]()
	}
	sub.deleted.Insert(key)
}

// mayExist reports whether an object that is not held may just be missing from the list.
func (sub *subscription) mayExist(name types.NamespacedName) bool {
	return sub.state.MayLackObjects && name.Name != "" && !sub.deleted.Has(keyOf(name))
}

// noteUnwatched keeps the earliest time that is not zero.
func (sub *subscription) noteUnwatched(times ...time.Time) {
	for _, since := range times {
		if sub.unwatchedSince.IsZero() || !since.IsZero() && since.Before(sub.unwatchedSince) {
			sub.unwatchedSince = since
		}
	}
}

// noteAttempt is told of every outcome, even one that passes too soon to be reported.
func (sub *subscription) noteAttempt(fault source.Fault) {
	switch {
	case fault.Reason != v1alpha1.ReasonKindNotServed:
		sub.unservedSince, sub.unservedFor = time.Time{}, 0
	case sub.unservedSince.IsZero():
		sub.unservedSince = time.Now()
	default:
		sub.unservedFor = time.Since(sub.unservedSince)
	}
}

func (c *Cluster) fail(sub *subscription, fault source.Fault) notice {
	before, state := sub.state, &sub.state
	state.Fault, state.Overdue = fault, false
	state.KindIsAbsent = fault.Reason == v1alpha1.ReasonKindNotServed && sub.unservedFor > c.options.DenialGrace
	switch {
	case !state.DeniedSince.IsZero():
	case state.KindIsAbsent:
		state.DeniedSince = sub.unservedSince
	case fault.Reason == v1alpha1.ReasonForbidden:
		state.DeniedSince = time.Now()
	}
	return notice{query: sub.query, stateChanged: before.Fault != fault || before.KindIsAbsent != state.KindIsAbsent}
}
