package controller

import (
	"time"
	"unique"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// When a cluster goes down or comes back, all its mirrors change in the same way, and only in their conditions. So one
// of them is reconciled, and the result is copied to the others that started from the same state.

// transitionKey is all that decides the conditions of a mirror which shows its source as that was last seen.
type transitionKey struct {
	group   *group
	shape   store.Shape
	before  unique.Handle[served]
	state   source.State
	remarks source.Remarks
	// notices retires a transition that is from a moment at which the state was changing back and forth.
	notices uint
}

// transition is what reconcile has made of such a mirror.
type transition struct {
	shape  store.Shape
	served unique.Handle[served]
}

// transitions holds those of one second, since conditions have a time.
type transitions struct {
	second int64
	byKey  map[transitionKey]transition
}

// reconcileQueued does what reconcile would.
func (c *Controller) reconcileQueued(key string) {
	m := c.claims[key]
	stored, from := c.transitionKeyOf(m)
	if stored == nil {
		c.reconcile(key)
		return
	}
	if now := time.Now().Unix(); now != c.transitions.second {
		c.transitions = transitions{now, map[transitionKey]transition{}}
	}
	if to, found := c.transitions.byKey[from]; found {
		if to.shape != from.shape {
			c.mirrors.Set(key, stored.WithShape(to.shape))
		}
		c.count(m, to.served)
		return
	}
	c.reconcile(key)
	// The cluster may have changed again before reconcile looked at it.
	if next, after := c.transitionKeyOf(c.claims[key]); next != nil && next.SameButForConditions(stored) &&
		after.group == from.group && after.state == from.state && after.remarks == from.remarks {
		c.transitions.byKey[from] = transition{after.shape, after.before}
	}
}

// transitionKeyOf returns no object unless the member's mirror is stored, and shows all of its one source's view.
func (c *Controller) transitionKeyOf(m *member) (*store.Object, transitionKey) {
	if m == nil || !m.isSoleClaim() || m.merged != nil || len(m.group.Steps) != 1 || c.records != nil ||
		m.group.HasFixedName() {
		return nil, transitionKey{}
	}
	stored := c.mirrors.Get(m.key)
	if stored == nil || m.served == notServed && !c.isInherited(stored, m.group) {
		return nil, transitionKey{}
	}
	seen := c.fleet.Observe(&m.group.Steps[0], m.source)
	if !mirror.OnlyVerdictChanges(&seen, stored.Data(), stored.Fields(), m.copied) {
		return nil, transitionKey{}
	}
	m.sourceSeen = true
	return stored, transitionKey{
		m.group, stored.Shape(), m.served, seen.State, seen.View.Remarks(), m.group.steps[0].notices,
	}
}

// isInherited reports whether an earlier leader has made the object for the same definition, and so would have
// given it the same labels.
func (c *Controller) isInherited(stored *store.Object, g *group) bool {
	return stored.Version() < c.term && stored.Label(v1alpha1.LabelDefinition) == g.Digest &&
		len(g.CopyClusterLabels) == 0 && !c.orphans.Has(stored.Key())
}

// isSoleClaim reports whether the member concerns neither another claim nor a target.
func (m *member) isSoleClaim() bool {
	return (m.served == notServed || m.served.Value().Reason != v1alpha1.ReasonNameClash) &&
		m.rival == nil && m.group.Target == nil
}
