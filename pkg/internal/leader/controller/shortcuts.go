package controller

import (
	"time"
	"unique"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// Two common changes need not decode and encode the mirror. Each shortcut gives the bytes that recompute would, which
// the tests hold it to. docs/architecture.md has what they gain.
//
// An edit of the data alone replaces only the text that describes the data. And when a cluster goes down or comes back,
// all its mirrors change in the same way, and only in their conditions. So one of them is recomputed, and that
// transition is copied to the others that started from the same state.

// shortcut returns the next version of a mirror, or nil if it has to be recomputed. Then from is what to learn a
// transition for, unless it is zero.
func (c *Controller) shortcut(m *member, stored *store.Object) (next *store.Object, from transitionKey) {
	if m == nil || stored == nil || !m.isSoleClaim() || m.merged != nil {
		return nil, from
	}
	if from = c.transitionKeyOf(m, stored); from.group == nil {
		return c.editedData(m, stored), from
	}
	if now := time.Now().Unix(); now != c.transitions.second {
		c.transitions = transitions{now, map[transitionKey]transition{}}
	}
	to, isKnown := c.transitions.byKey[from]
	if !isKnown {
		return nil, from
	}
	c.count(m, to.served)
	return stored.WithShape(to.shape), from
}

// editedData returns nil unless the data or the fields are all that has changed.
func (c *Controller) editedData(m *member, stored *store.Object) *store.Object {
	if m.served == notServed || stored.Label(v1alpha1.LabelDepth) != "" {
		return nil
	}
	before := m.served.Value()
	edit, ok := mirror.OnlyDataChanges(c.inputOf(m), before.Verdict, m.copied, before.health)
	if !ok || edit.Data == stored.Data() && edit.Fields == stored.Fields() {
		return nil
	}
	return store.Revise(stored, v1alpha1.LabelRevision, edit.Status.Revision, &edit.Status, edit.Data).
		WithFields(edit.Fields)
}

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

// transition is what recompute has made of such a mirror.
type transition struct {
	shape  store.Shape
	served unique.Handle[served]
}

// transitions holds those of one second, since conditions have a time.
type transitions struct {
	second int64
	byKey  map[transitionKey]transition
}

// learnTransition takes the mirror as it was before it was recomputed.
func (c *Controller) learnTransition(from transitionKey, before *store.Object) {
	m, next := c.claims[before.Key()], c.mirrors.Get(before.Key())
	if m == nil || next == nil || !m.isSoleClaim() || !next.SameButForConditions(before) {
		return
	}
	// The cluster may have changed again before recompute looked at it.
	after := c.transitionKeyOf(m, next)
	if after.group == from.group && after.state == from.state && after.remarks == from.remarks {
		c.transitions.byKey[from] = transition{after.shape, after.before}
	}
}

// transitionKeyOf returns the zero key unless the stored mirror shows all of its one source's view.
func (c *Controller) transitionKeyOf(m *member, stored *store.Object) transitionKey {
	g := m.group
	if len(g.Steps) != 1 || c.records != nil || g.HasFixedName() || m.served == notServed && !c.isInherited(stored, g) {
		return transitionKey{}
	}
	seen := c.fleet.Observe(&g.Steps[0], m.source)
	if !mirror.OnlyVerdictChanges(&seen, stored.Data(), stored.Fields(), m.copied) {
		return transitionKey{}
	}
	m.sourceSeen = true
	return transitionKey{g, stored.Shape(), m.served, seen.State, seen.View.Remarks(), g.steps[0].notices}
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
