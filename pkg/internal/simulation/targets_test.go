package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"
)

// This file checks the promises about targets.

const (
	annotationTargetOf = "mirror.example.io/target-of"
	// maxWritesAtOnce is far more than any step needs.
	maxWritesAtOnce = 8
)

// targetLog is what has happened to one target.
type targetLog struct {
	// rightAt is the last served time at which its data was written, or found to be right.
	rightAt time.Duration
	// writes counts those since the last step.
	writes int
	// newest has the latest version of each source that it has held.
	newest map[[2]int]int
}

func (c *checker) logOf(p place) *targetLog {
	if c.targets[p] == nil {
		c.targets[p] = &targetLog{newest: map[[2]int]int{}}
	}
	return c.targets[p]
}

func describe(o *object) string {
	if o == nil {
		return "missing"
	}
	return fmt.Sprintf("%v %s", o.tokens(), o.Annotations["mirror.example.io/target-record"])
}

// checkWrite judges each of the server's writes at the moment that it is made.
func (c *checker) checkWrite(change revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := placeOf(kinds[change.resource].Kind, change.name)
	log := c.logOf(p)
	c.writes++
	if log.writes++; log.writes > maxWritesAtOnce {
		c.fail(harmless, "writes", "%s is written again and again: %s", p, describe(change.next))
	}
	if change.next == nil {
		c.deletions++
		c.checkDeletion(p, change.previous)
		return
	}
	if len(change.next.OwnerReferences) > 0 {
		c.fail(gone, "owner", "%s can still be deleted through its former owner", p)
	}
	if change.previous != nil && maps.Equal(change.previous.Data, change.next.Data) {
		return
	}
	for _, value := range change.next.tokens() {
		from := c.origins[value.version]
		id := [2]int{from.cluster, from.index}
		if value.version < log.newest[id] && slices.ContainsFunc(change.previous.tokens(), func(held token) bool {
			return held.version == log.newest[id]
		}) {
			c.fail(green, "older", "%s went back from %s to %s", p, describe(change.previous), describe(change.next))
		}
		log.newest[id] = value.version
	}
	c.checkShortening(p, change)
	if len(change.next.Data) > 0 {
		log.rightAt = c.now.served
	}
}

// sinceRight returns the worlds that the target's data may not reflect.
func (c *checker) sinceRight(p place) []*moment { return c.since(c.logOf(p).rightAt - reaction) }

func (c *checker) checkDeletion(p place, deleted *object) {
	moments, held := c.sinceRight(p), c.clustersIn(deleted.tokens())
	isEdited := c.wasEdited(p.slot, c.logOf(p).rightAt-reaction)
	isRetyped := ever(c.within(reaction), func(w *world) bool {
		e := &w.entries[p.slot]
		return p.kind == "Secret" && (e.secretType != deleted.Type && (e.secretType != "" || deleted.Type != "Opaque") ||
			e.mayBeOlder || e.broken)
	})
	isWithdrawn := ever(moments, func(w *world) bool {
		isRefused, byDeparture := w.isRefused(p.slot)
		return !w.names(p) || isRefused && !byDeparture || w.entries[p.slot].mayBeOlder
	})
	hasNoSource := !slices.ContainsFunc(held, func(cluster int) bool { return !c.mayLackNow(p, cluster) })
	switch r := c.settled(p, 0); {
	case isRetyped, isEdited && ptr.Deref(deleted.Immutable, false):
	case c.isSurelyRetained(p):
		c.fail(gone, "retained", "%s was deleted in spite of Retain. It was %s", p, describe(deleted))
	case isWithdrawn:
	case !hasNoSource || r != nil && !r.isAbsent:
		c.fail(gone, "deleted", "%s was deleted while its source may exist. It was %s", p, describe(deleted))
	case !isEdited && len(held) > 0 && !c.lossHasLasted(p, held):
		c.fail(gone, "early", "%s was deleted before the grace period had passed. It was %s", p, describe(deleted))
	}
}

// isSurelyRetained reports whether the last entry to name the target had had Retain for long enough.
func (c *checker) isSurelyRetained(p place) bool {
	for i, m := range slices.Backward(c.moments) {
		ended := c.now
		if i+1 < len(c.moments) {
			ended = c.moments[i+1].began
		}
		if isRefused, _ := m.isRefused(p.slot); m.names(p) && !isRefused {
			recent := c.since(ended.served - reaction)
			return always(recent[:slices.Index(recent, m)+1], func(w *world) bool {
				return w.entries[p.slot].retain && len(w.clustersOf(p)) > 0 && !w.isUncertain(p.slot)
			})
		}
	}
	return false
}

func (c *checker) checkShortening(p place, change revision) {
	before, after := c.clustersIn(change.previous.tokens()), c.clustersIn(change.next.tokens())
	isEdited := c.wasEdited(p.slot, c.logOf(p).rightAt-reaction)
	about := fmt.Sprintf("%s went from %s to %s", p, describe(change.previous), describe(change.next))
	recent := c.within(reaction)
	if len(after) == 0 && len(change.next.Data) > 0 && always(recent, func(w *world) bool {
		e := &w.entries[p.slot]
		return !w.isUncertain(p.slot) && (len(w.clustersOf(p)) == 0 || !e.selectsSources() && !e.optional)
	}) {
		c.fail(gone, "emptied", "%s, though there is no result", about)
	}
	for _, cluster := range before {
		switch {
		case slices.Contains(after, cluster), isEdited && (len(after) == 0 && len(change.next.Data) == 0):
		case ever(c.sinceRight(p), func(w *world) bool { return w.entries[p.slot].mayBeOlder }):
		case len(after) > 0 && ever(recent, func(w *world) bool { return c.mayPassOver(w, p, cluster, after[0]) }):
		case !c.mayLackNow(p, cluster):
			c.fail(gone, "shortened", "%s, though %s may have a source", about, clusterNames[cluster])
		case !isEdited && !c.lossHasLasted(p, before):
			c.fail(gone, "early", "%s before the grace period had passed", about)
		}
	}
}

// mayPassOver reports whether a lookup may take one cluster's source though another has one.
func (c *checker) mayPassOver(w *world, p place, passed, taken int) bool {
	e, order := &w.entries[p.slot], w.clustersOf(p)
	return e.merge == "" && (slices.Index(order, taken) < slices.Index(order, passed) ||
		c.wasEdited(p.slot, c.logOf(p).rightAt-reaction) ||
		e.fallback && ever(c.within(recovery), func(w *world) bool {
			s := &w.sites[passed]
			return s.fault != healthy || slices.ContainsFunc(s.sources[:], e.filterFails)
		}))
}

// mayBeRetained reports whether the target may have outlived its mirror or its source, with Retain.
func (c *checker) mayBeRetained(p place) bool {
	return ever(c.moments, func(w *world) bool { return w.entries[p.slot].retain }) &&
		ever(c.sinceRight(p), func(w *world) bool {
			r := w.resultOf(p)
			return r.isAbsent || r.isOpen || w.entries[p.slot].name != c.current().entries[p.slot].name ||
				p.source >= 0 && !r.isKnown
		})
}

func (c *checker) checkTargets(now listing, targets map[place]*object) {
	for p, o := range targets {
		c.logOf(p).writes = 0
		if c.mayBeRetained(p) {
			continue
		}
		for _, value := range o.tokens() {
			if c.isHidden(p, value) && c.termAge() >= prompt {
				c.fail(hidden, "target", "%s has %v, which is withdrawn: %s", p, value, describe(o))
			}
		}
		if len(o.tokens()) > 0 && c.shouldBeGone(p) {
			c.fail(contained, "leftover", "%s should be gone: %s", p, describe(o))
		}
	}
	for p, m := range now.mirrors {
		if w := c.current(); w.names(p) && w.entries[p.slot].target != "" {
			c.checkTargetOf(p, m, targets[w.targetOf(p)])
		}
	}
}

func (c *checker) shouldBeGone(p place) bool {
	w := c.current()
	if r := c.settled(p, grace); r == nil || !r.isAbsent || c.mayStayInDoubt(p) {
		return false
	}
	// One that has been renamed waits for its successor.
	return w.names(p) || w.entries[p.slot].target == "" || !w.entries[p.slot].exists
}

func (c *checker) checkTargetOf(p place, m *mirror, o *object) {
	at := c.current().targetOf(p)
	if c.noticed(p) != nil && m.says("TargetWritten") &&
		(o == nil || m.Status.Data == nil || !slices.Equal(o.tokens(), m.tokens())) {
		c.fail(green, "written", "%s is said to be written, and is %s. Its mirror is %s", at, describe(o), m)
	}
	r := c.settled(p, 0)
	if r == nil || r.isAbsent || r.isIncomplete {
		return
	}
	if o != nil && slices.Equal(o.tokens(), r.tokens) && m.says("TargetWritten") {
		c.logOf(at).rightAt = c.now.served
		return
	}
	isHeld := (c.settled(p, grace) == nil || c.mayStayInDoubt(p)) &&
		slices.ContainsFunc(c.clustersIn(o.tokens()), func(cluster int) bool { return !slices.Contains(r.clusters, cluster) })
	// A target without data, or one that an unreadable cluster has been passed over for, may wait as well.
	isHeld = isHeld || c.settled(p, grace) == nil && o != nil && len(o.tokens()) == 0
	isBlocked := o != nil && (ptr.Deref(o.Immutable, false) ||
		o.Annotations[annotationTargetOf] != p.objectName() && (c.mayBeRetained(at) || c.current().hasRejectedUnit()))
	if !isHeld && !isBlocked && c.now.served-c.tamperedAt.served > prompt {
		c.fail(contained, "target", "%s should have %v, and is %s. Its mirror is %s", at, r.tokens, describe(o), m)
	}
}

func (w *world) hasRejectedUnit() bool {
	return w.entries[0].broken || w.entries[1].broken
}
