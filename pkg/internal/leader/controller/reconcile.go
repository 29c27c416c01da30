package controller

import (
	"cmp"
	"math"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/store"
)

// reconcile makes the store's object with this key what it should be. Every change of a mirror goes through it.
func (c *Controller) reconcile(key string) {
	stored := c.mirrors.Get(key)
	next, from := c.shortcut(c.claims[key], stored)
	if next != nil {
		c.mirrors.Set(key, next)
		return
	}
	c.recompute(key)
	if from.group != nil {
		c.learnTransition(from, stored)
	}
}

// recompute decides the mirror in full, stores it, and reports what has changed.
func (c *Controller) recompute(key string) {
	previous := c.decode(key)
	recorded := c.takeRecord(key, previous)
	outcome := c.decide(key, previous, recorded)
	c.claimTarget(key, cmp.Or(previous, recorded), &outcome)

	// A request looks at the store first, so there must be no moment when neither knows the key.
	object := outcome.Object
	withheld := outcome.Exists && !outcome.Absent && (object == nil || object.Spec.DataOnly && object.Data.IsZero())
	if withheld {
		c.report.Withheld(key, outcome.Message)
	}
	if object != nil && previous != nil && tenantOf(object.InputMirror) != tenantOf(previous.InputMirror) {
		c.mirrors.Set(key, nil) // It is another's mirror from here on.
	}
	switch object {
	case previous:
	case nil:
		c.mirrors.Set(key, nil)
	default:
		encoded := store.NewObject(key, &object.ObjectMeta, &object.Spec, &object.Status, object.Data)
		c.mirrors.Set(key, encoded.WithFields(object.Fields))
	}
	if !withheld {
		c.report.Withheld(key, "")
	}
	if !sameListing(previous, object) {
		c.report.Listed(key, outcome.Cluster)
	}
	if d := outcome.Entry; d != nil && d.Tenant() != "" &&
		(!sameListing(previous, object) || object == nil || unfinishedFor(previous) != unfinishedFor(object)) {
		c.report.Progressed(d.Tenant())
	}
}

func unfinishedFor(m *mirror.Object) (reason string) {
	if c := mirror.Unfinished(m.Status.Conditions); c != nil {
		return c.Reason
	}
	return ""
}

// decode returns the stored mirror, or nil. It needs no lock.
func (c *Controller) decode(key string) *mirror.Object {
	stored := c.mirrors.Get(key)
	if stored == nil {
		return nil
	}
	return &mirror.Object{
		InputMirror: store.Decode[v1alpha1.InputMirror](stored), Data: stored.Data(), Fields: stored.Fields(),
		IsBehind: c.options.Start.Partial && stored.Version() < c.firstVersion,
	}
}

func sameListing(a, b *mirror.Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Generation == b.Generation && a.Labels[v1alpha1.LabelDefinition] == b.Labels[v1alpha1.LabelDefinition]
}

// takeRecord returns the mirror as the roster has it, or nil. That is needed once, and only if none is stored.
func (c *Controller) takeRecord(key string, previous *mirror.Object) *mirror.Object {
	record, found := c.records[key]
	delete(c.records, key)
	if len(c.records) == 0 {
		c.records = nil
	}
	if !found || previous != nil {
		return nil
	}
	return record.Object(naming.NameOf(key), time.Now())
}

// decide returns the outcome of the first claim to the key that has a mirror.
func (c *Controller) decide(key string, previous, recorded *mirror.Object) (outcome mirror.Outcome) {
	listed := cmp.Or(previous, recorded)
	if first := c.claims[key]; listed != nil && (first == nil || first.group.Tenant() != tenantOf(listed.InputMirror)) {
		c.adopt(key, listed.InputMirror)
	}
	isOrphan := listed != nil && c.isOrphan(key, listed.InputMirror)
	c.setOrphan(key, isOrphan)
	if isOrphan {
		verdict := mirror.Verdict{Message: mirror.OrphanMessage}
		outcome = mirror.Outcome{Exists: true, Object: mirror.Orphan(listed, time.Now()), Verdict: verdict}
		previous, recorded = nil, nil
	}
	for m := c.claims[key]; m != nil; m = m.rival {
		switch next := c.evaluate(m, previous, recorded); {
		case next.Unlisted:
			c.count(m, unique.Make(served{Verdict: next.Verdict}))
		case !next.Exists:
			c.release(m)
		case outcome.Exists:
			c.count(m, unique.Make(served{Verdict: mirror.Verdict{
				Cluster: next.Cluster, Reason: v1alpha1.ReasonNameClash, Message: "another entry has the name " + key,
				IsOverridden: c.claims[key].group.Overrides(m.group.Group),
			}}))
		default:
			outcome, previous, recorded = next, nil, nil
			c.count(m, unique.Make(served{next.Verdict, next.Health, next.Withdraws && m.merged == nil}))
			if next.IsCurrent {
				m.copied = next.Copied
			}
		}
	}
	return outcome
}

// isOrphan reports whether a mirror stays without its definition. It had the name first, so it keeps that from any
// other claim, but a tenant's yields to the platform and to its own definition.
func (c *Controller) isOrphan(key string, listed *v1alpha1.InputMirror) bool {
	if !c.plan.Keeps(listed) {
		return false
	}
	owner := config.DeclarerOf(listed.Namespace, labels.Set(listed.Labels)).Name
	for m := c.claims[key]; m != nil && owner != ""; m = m.rival {
		if claimant := m.group.DeclaredBy(); claimant == "" || claimant == owner {
			return false
		}
	}
	return true
}

func (c *Controller) evaluate(m *member, previous, recorded *mirror.Object) mirror.Outcome {
	// Nothing passes between a tenant's mirror and the platform's of the same name.
	if listed := cmp.Or(previous, recorded); listed != nil && tenantOf(listed.InputMirror) != m.group.Tenant() {
		previous, recorded = nil, nil
	}
	if m.merged != nil {
		return c.mergedOutcome(m, previous, recorded != nil)
	}
	in := c.inputOf(m)
	in.Previous, in.Recorded = previous, recorded != nil
	in.Existed = previous != nil || in.Recorded || m.served != notServed && !m.served.Value().Unlisted
	return mirror.Next(in)
}

// inputOf returns all that the member's mirror depends on, but for its past.
func (c *Controller) inputOf(m *member) *mirror.Input {
	in := c.unobservedInputOf(m)
	for i := range in.Steps {
		in.Steps[i].Observation = c.fleet.Observe(&m.group.Steps[i], m.source)
		c.skipOwnTarget(m.group, &in.Steps[i].Observation)
		m.sourceSeen = m.sourceSeen || in.Steps[i].Source != nil
	}
	in.SourceSeen = m.sourceSeen
	return in
}

// unobservedInputOf reads only what never changes, and so needs no lock.
func (c *Controller) unobservedInputOf(m *member) *mirror.Input {
	g := m.group
	in := &mirror.Input{
		Entry: g.Definition, Source: m.source, TargetName: g.TargetName(m.source), Steps: make([]mirror.Step, len(g.Steps)),
		Now: time.Now(), DenialGrace: c.options.DenialGrace,
	}
	in.Name = naming.NameOf(m.key)
	for i := range g.Steps {
		in.Steps[i] = mirror.Step{Cluster: g.Steps[i].Cluster, ClusterLabels: g.Steps[i].ClusterLabels}
	}
	return in
}

var notServed unique.Handle[served]

func (c *Controller) count(m *member, next unique.Handle[served]) {
	previous := m.served
	m.served = next
	if previous == next || previous != notServed && next != notServed && previous.Value().Verdict == next.Value().Verdict {
		return
	}
	if previous != notServed {
		c.report.Counted(m.group.Group, previous.Value().Verdict, -1)
	}
	if next != notServed {
		c.report.Counted(m.group.Group, next.Value().Verdict, 1)
	}
}

func (c *Controller) release(m *member) {
	c.count(m, notServed)
	c.unclaim(m)
}

func (c *Controller) setOrphan(key string, isOrphan bool) {
	switch {
	case isOrphan == c.orphans.Has(key):
		return
	case isOrphan:
		c.orphans.Insert(key)
	default:
		c.orphans.Delete(key)
	}
	c.report.Orphaned(key, isOrphan)
}

// hidesFromHistory is the one rule for the history. It shows replaced data only while the definition that showed it
// still applies to its cluster and namespace, and this leader, or one that handed over to it, has read there
// and has not been refused since.
func (c *Controller) hidesFromHistory(o *store.Object) bool {
	namespace, _ := naming.SplitKey(o.Key())
	if c.upstreamMayHaveWithdrawn(o) || c.plan.IsUnselected(o.Label(v1alpha1.LabelDefinition), namespace) {
		return true
	}
	for m := c.claims[o.Key()]; m != nil; m = m.rival {
		if m.merged != nil && m.group.Digest == o.Label(v1alpha1.LabelDefinition) {
			return o.Version() < cmp.Or(m.merged.historyFloor, math.MaxUint64)
		}
	}
	if c.showsDeletedMerge(o) {
		return false
	}
	s := c.originOf(o)
	if s == nil || !s.state.EverListed() && !c.options.Start.Exact || !s.state.DeniedSince.IsZero() {
		return true
	}
	// An earlier release may have shown more for the same definition.
	return o.Version() < c.term && s.group.Viewer.Redact(o.Data()) != o.Data()
}

// upstreamMayHaveWithdrawn holds for a mirror of a mirror that has lost its data, or has gone while it was not synced.
func (c *Controller) upstreamMayHaveWithdrawn(o *store.Object) bool {
	if m := c.claims[o.Key()]; m != nil {
		return m.served != notServed && m.served.Value().withdraws
	}
	return o.Label(v1alpha1.LabelDepth) != "" && o.Label(v1alpha1.LabelSynced) == "false"
}
