package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Targets writes real objects for mirrors. See package target.
type Targets interface {
	Claim(name types.NamespacedName, previous *mirror.Object, outcome *mirror.Outcome) mirror.Verdict
	// EntryID is what the targets of a definition have as source.TargetOrigin.Entry. It needs no lock.
	EntryID(d *definition.Definition) string
}

func hasTarget(m *mirror.Object) bool { return m != nil && m.Spec.Target != nil }

// claimTarget leaves the target of an orphan alone, since nobody knows what its definition wants.
func (c *Controller) claimTarget(key string, previous *mirror.Object, outcome *mirror.Outcome) {
	if !hasTarget(previous) && !hasTarget(outcome.Object) || outcome.IsDeferred || c.orphans.Has(key) ||
		c.options.Targets == nil {
		return
	}
	name := naming.NameOf(key)
	verdict := c.options.Targets.Claim(name, previous, outcome)
	if hasTarget(outcome.Object) {
		outcome.ShowTargetVerdict(verdict, previous, time.Now())
	}
}

// entryID is empty for a group that writes no targets.
func (c *Controller) entryID(g *group) string {
	if g.Target == nil || c.options.Targets == nil {
		return ""
	}
	return c.options.Targets.EntryID(g.Definition)
}

// skipOwnTarget makes a source absent if the group has written it. Each would otherwise give rise to another.
func (c *Controller) skipOwnTarget(g *group, seen *source.Observation) {
	writer := seen.View.Remarks().WrittenBy
	if writer == "" || writer != c.entryID(g) {
		return
	}
	if seen.Fault.Reason == v1alpha1.ReasonExpressionFailed {
		seen.Fault = source.Fault{}
	}
	seen.Source, seen.View = nil, source.View{}
}

// Refresh implements target.Mirrors.
func (c *Controller) Refresh(name types.NamespacedName) {
	c.locked(func() {
		if key := naming.Key(name.Namespace, name.Name); c.claims[key] != nil {
			c.enqueueMember(c.claims[key])
		} else {
			c.queue.push(key)
		}
	})
	c.wake.Send()
}

// WhyMissing implements target.Mirrors.
func (c *Controller) WhyMissing(
	name types.NamespacedName, d *definition.Definition, object types.NamespacedName, clusters []string,
) (why mirror.Missing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := naming.Key(name.Namespace, name.Name)
	why.IsQueued, why.IsOrphan = c.queue.has(key) || c.term == 0 || c.inherited != nil, c.orphans.Has(key)
	isExpected := false
	for m := c.claims[key]; m != nil; m = m.rival {
		why.IsQueued = why.IsQueued || m.merged != nil && m.merged.outcome == nil
		if d != nil && m.group.Digest == d.Digest {
			isExpected = true
			why.IsNameLost = m.served != notServed && m.served.Value().Reason == v1alpha1.ReasonNameClash
		}
	}
	if d == nil {
		return why
	}
	for _, cluster := range clusters {
		switch s := c.byOrigin[originKey{d.Digest, naming.LabelValue(cluster)}]; {
		case s != nil && s.state.KindIsAbsent:
		case s != nil && !isExpected && c.lacks(s, object):
			why.Lacking = append(why.Lacking, cluster)
		default:
			why.Unheard = append(why.Unheard, cluster)
		}
	}
	return why
}

// Lacks implements target.Mirrors.
func (c *Controller) Lacks(d *definition.Definition, cluster string, object types.NamespacedName) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.byOrigin[originKey{d.Digest, naming.LabelValue(cluster)}]
	if s == nil || !c.lacks(s, object) {
		return false
	}
	seen := c.fleet.Observe(s.Step, object)
	return seen.Source == nil || seen.Source.Upstream.IsSynced() && seen.View.Remarks().Missing != ""
}

// lacks reports whether a cluster is known not to have an object. Without a name, its list must be complete.
func (c *Controller) lacks(s *step, object types.NamespacedName) bool {
	seen := c.fleet.Observe(s.Step, object)
	c.skipOwnTarget(s.group, &seen)
	// The step's own state says that the queue has had all that the cluster showed.
	return s.state.Live() && seen.Live() && (object.Name != "" || !seen.MayLackObjects)
}
