package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
)

// This file decides which groups of a tenant fit its quota and the server's memory.

// admit takes the groups that have mirrors already, as far as they fit, and then each definition's new ones if all do.
func (t *tenantPlanner) admit(claims []*tenantClaim) {
	t.next.Quota = t.next.grants.quota()
	var selected, unlisted int64
	for _, c := range claims {
		t.admitExisting(c)
		c.unlisted = t.unlistedOf(c)
		unlisted += max(c.unlisted-int64(len(c.Groups)), 0)
	}
	if t.limits.Selected != nil {
		selected = t.limits.Selected(t.next.Namespace)
	}
	for i := range t.next.Outcomes {
		if outcome := &t.next.Outcomes[i]; outcome.InUse == nil && !outcome.IsLeftOut() {
			t.take(t.orphaned[outcome.Unit].Mirrors)
			// Some of them may turn out not to stay.
			t.next.isShort = t.next.isShort || t.orphaned[outcome.Unit].Mirrors > 0 && t.before.Tenant == nil
		}
	}
	for _, c := range claims {
		t.admitNew(c, max(selected, unlisted))
	}
}

// admitExisting leaves only the new groups in c.wanted.
func (t *tenantPlanner) admitExisting(c *tenantClaim) {
	isOver, isAlone := false, len(c.wanted) == 1
	c.wanted = slices.DeleteFunc(c.wanted, func(g *Group) bool {
		switch {
		case !t.hasMirrors(c, g, isAlone):
			return false
		case t.next.Quota.Mirrors == 0:
			isOver = true
		default:
			t.add(c, g)
		}
		return true
	})
	if isOver {
		t.refuseForQuota(c)
	}
}

func (t *tenantPlanner) hasMirrors(c *tenantClaim, g *Group, isAlone bool) bool {
	switch {
	case t.before.groups[g.id] != nil:
		return true
	case c.seniority == inherited, c.seniority == edited:
		from := t.orphaned[c.Unit]
		return g.Merge != "" || slices.ContainsFunc(g.Steps, func(s Step) bool { return from.Clusters.Has(s.Cluster.Name) })
	case c.last.InUse == c.InUse && len(c.last.Groups) == 1 && isAlone:
		return true // The group of a merge is replaced when a cluster joins.
	default: // An edit that needs no more room must be taken, since it may hide something.
		return slices.ContainsFunc(c.last.Groups, g.fitsInPlaceOf)
	}
}

// fitsInPlaceOf reports whether the group reads none but another's clusters, and counts as no more mirrors.
func (g *Group) fitsInPlaceOf(other *Group) bool {
	isNew := func(s Step) bool {
		return !slices.ContainsFunc(other.Steps, func(old Step) bool { return old.Cluster.Name == s.Cluster.Name })
	}
	isSplitAlike := func(v naming.Variable) bool { return g.Names.Uses(v) == other.Names.Uses(v) }
	return isSplitAlike(naming.Cluster) && isSplitAlike(naming.ClusterNamespace) &&
		mirrorsOf(g) <= mirrorsOf(other) && len(g.Steps) > 0 && !slices.ContainsFunc(g.Steps, isNew)
}

// unlistedOf keeps a new leader from giving away what a selector will take again once its clusters answer.
func (t *tenantPlanner) unlistedOf(c *tenantClaim) int64 {
	if c.seniority == inherited && c.InUse != nil {
		return t.previous.provenance[c.InUse.Digest].Mirrors
	}
	if c.last.unlisted == 0 || t.limits.IsListed == nil {
		return 0
	}
	for _, g := range c.last.Groups {
		for i := range g.Steps {
			if !t.limits.IsListed(&g.Steps[i]) {
				return c.last.unlisted
			}
		}
	}
	return 0
}

func (t *tenantPlanner) admitNew(c *tenantClaim, selected int64) {
	mirrors := c.unexpanded
	for _, g := range c.wanted {
		mirrors += mirrorsOf(g)
	}
	isEdit := c.seniority == unchanged && c.last.InUse != c.InUse
	grows := stepsIn(c.wanted)+stepsIn(c.Groups) > stepsIn(c.last.Groups)
	switch {
	case mirrors == 0:
	case mirrors > t.next.Quota.Mirrors, c.seniority == added && mirrors+selected > t.next.Quota.Mirrors:
		t.refuseForQuota(c)
		t.next.isShort = t.next.isShort || selected > 0
	case (c.seniority == added || isEdit && grows) && !t.hasRoom():
		c.refuse(configv1alpha1.ReasonQuotaExceeded, "the server has no memory for more mirrors")
		t.next.isShort = true
	default:
		if c.unexpanded > 0 {
			refs, _, _ := t.grantedClusters(c.InUse, t.next.grants, t.declared)
			t.expandOn(c, refs)
		}
		for _, g := range c.wanted {
			t.add(c, g)
		}
	}
}

func (t *tenantPlanner) refuseForQuota(c *tenantClaim) {
	const message = "the namespace may have %d mirrors (maxMirrors)"
	c.refuse(configv1alpha1.ReasonQuotaExceeded, message, t.next.grants.quota().Mirrors)
}

// hasRoom leaves a quarter to the platform, and another to small namespaces.
func (t *tenantPlanner) hasRoom() bool {
	used, limit := t.Bytes+t.next.bytes, t.limits.MaxBytes
	return used < limit/2 || used < limit/4*3 && t.next.bytes < limit/256
}

// mirrorsOf counts a selector as one mirror on each cluster, since it takes a watch there even if it finds nothing.
func mirrorsOf(g *Group) int64 {
	if g.SelectsMany() {
		return int64(max(len(g.Steps), 1))
	}
	return 1
}

// countMirrors returns the sum of mirrorsOf for the groups that expand would make, at a fraction of its cost.
func (p *Plan) countMirrors(d *definition.Definition, refs []config.ClusterRef) (mirrors int64) {
	groups := make(sets.Set[naming.Values], len(refs))
	for _, ref := range refs {
		values, complete := usedValues(d.Names, p.clusterNamed(ref.Name).Values)
		isSkipped := d.ClusterSelector != nil && values.Cluster != ""
		if complete && (!groups.Has(values) || d.SelectsMany() && !isSkipped) {
			mirrors++
		}
		groups.Insert(values)
	}
	return mirrors
}

func stepsIn(groups []*Group) (steps int) {
	for _, g := range groups {
		steps += len(g.Steps)
	}
	return steps
}

func (t *tenantPlanner) take(mirrors int64) {
	t.next.Quota.Mirrors = max(t.next.Quota.Mirrors-mirrors, 0)
}

func (t *tenantPlanner) add(c *tenantClaim, g *Group) {
	g = cmp.Or(t.before.groups[g.id], g) // One that stays must be the same pointer.
	t.take(mirrorsOf(g))
	c.Groups, t.next.groups[g.id] = append(c.Groups, g), g
	t.next.bytes += t.cost.of(g)
}
