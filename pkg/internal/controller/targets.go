package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/store"
)

// Targets writes real objects for mirrors. See package target.
type Targets interface {
	Claim(name types.NamespacedName, previous *mirror.Object, outcome *mirror.Outcome) mirror.Verdict
}

func hasTarget(m *mirror.Object) bool { return m != nil && m.Spec.Target != nil }

// claimTarget leaves the target of an orphan alone, since nobody knows what its definition wants.
func (c *Controller) claimTarget(key string, previous *mirror.Object, outcome *mirror.Outcome) {
	if !hasTarget(previous) && !hasTarget(outcome.Object) || c.orphans.Has(key) || c.options.Targets == nil {
		return
	}
	var name types.NamespacedName
	name.Namespace, name.Name = store.SplitKey(key)
	verdict := c.options.Targets.Claim(name, previous, outcome)
	if hasTarget(outcome.Object) {
		outcome.Object = outcome.Object.WithTargetVerdict(verdict, previous, time.Now())
	}
}

// Refresh implements target.Mirrors.
func (c *Controller) Refresh(name types.NamespacedName) {
	c.locked(func() { c.queue.push(store.Key(name.Namespace, name.Name)) })
	c.signal()
}

// LacksTarget implements target.Mirrors. It is for a mirror that this leader has not seen go, so it
// needs all to be known.
func (c *Controller) LacksTarget(name types.NamespacedName, declaredBy string, kind v1alpha1.TargetKind) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := store.Key(name.Namespace, name.Name)
	if c.term == 0 || c.replanning || len(c.queue.keys) > 0 || c.orphans.Has(key) ||
		!c.plan.HasAllGroups(name.Namespace, declaredBy, kind) {
		return false
	}
	mayWrite := func(g *group) bool { return g.Target != nil && (g.Tenant() == "") == (declaredBy == "") }
	if m := c.claims[key]; m != nil && mayWrite(m.group) {
		return false
	}
	for _, steps := range c.bySelector {
		for _, s := range steps {
			if !s.state.Live() && mayWrite(s.group) && s.group.Pattern.CouldRender(name.Namespace, name.Name) {
				return false
			}
		}
	}
	return true
}
