package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
)

// This file decides who holds a name: the platform before a tenant, a namespace before a namespaceSelector, a name
// without variables before a template, and otherwise whoever had it first.

// Precedes reports whether the group gets a name that another renders too. That is for the clashes which a plan cannot
// settle, since they depend on the sources. If neither precedes, the one that had the name keeps it.
func (g *Group) Precedes(other *Group) bool {
	if isTenant := g.Tenant() != ""; isTenant != (other.Tenant() != "") {
		return !isTenant
	}
	if g.Overrides(other) || other.Overrides(g) {
		return g.Overrides(other)
	}
	return !g.Pattern.Templated() && other.Pattern.Templated()
}

// Overrides reports whether the group names a namespace that another merely selects. That is no clash.
func (g *Group) Overrides(other *Group) bool {
	return g.NamespaceSelector == nil && other.NamespaceSelector != nil
}

// seniority decides between two units that declare one name. The lower wins, and then the unit that changed first.
type seniority int

const (
	inherited seniority = iota // An earlier leader had the definition, and its mirrors have been kept for it.
	unchanged                  // The definition was in use as it is.
	edited                     // Its unit had a definition with that name in use.
	added
)

// claim is a unit's wish for the names of a definition.
type claim struct {
	*definition.Definition
	unit      *Unit
	seniority seniority
	lost      bool
}

// resolveNames returns the claims that win, most senior first. A unit has already been checked against itself.
func (p *Plan) resolveNames(previous *Plan) []*claim {
	claims := p.claims(previous)
	var templated []*claim
	for _, c := range claims {
		if c.Names.Templated() {
			templated = append(templated, c)
		} else if holder, isTaken := p.names.ClaimName(c.NameClaim(), c); isTaken {
			c.lost = true
			p.addProblem(c.unit.Name, "entry %s is left out, because %s declared it first", c.ID(), holder.unit.Name)
		}
	}
	p.resolveTemplates(templated)
	return slices.DeleteFunc(claims, func(c *claim) bool { return c.lost })
}

func (p *Plan) claims(previous *Plan) (claims []*claim) {
	digests := sets.New[string]() // Of any unit, since one may have been renamed.
	for _, definitions := range previous.Definitions {
		for _, d := range definitions {
			digests.Insert(d.Digest)
		}
	}
	for i := range p.Units {
		unit := &p.Units[i]
		if unit.Accepted == nil {
			continue
		}
		ids := sets.New[string]()
		for _, d := range previous.Definitions[unit.Name] {
			ids.Insert(d.ID())
		}
		for _, d := range unit.Accepted.Definitions {
			c := &claim{Definition: d, unit: unit, seniority: added}
			switch {
			case previous.Orphans.Has(d.Digest):
				c.seniority = inherited
			case digests.Has(d.Digest):
				c.seniority = unchanged
			case ids.Has(d.ID()):
				c.seniority = edited
			}
			claims = append(claims, c)
		}
	}
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(a.seniority, b.seniority) })
	return claims
}

// resolveTemplates drops a whole template that could render a name of another unit's. Resolving each name as its
// source appears would let one remote take over another's mirror.
func (p *Plan) resolveTemplates(claims []*claim) {
	if !slices.ContainsFunc(claims, func(c *claim) bool { return c.unit != claims[0].unit }) {
		return
	}
	for _, c := range claims {
		p.names.ClaimTemplates(c, p.patternsOf(c.Definition)...)
	}
	// Templates that are too many to compare are left to Precedes.
	p.names.Clashes(naming.MaxSteps, func(first, second *claim) bool {
		if first.unit != second.unit && !second.lost {
			second.lost = true
			p.addProblem(second.unit.Name, "entry %s is left out, because it could render a name of entry %s in %s",
				second.ID(), first.ID(), first.unit.Name)
		}
		return true
	})
}

// tenantComparisons is some milliseconds of work.
const tenantComparisons = 1 << 21

// resolveNames settles the clashes within the namespace, and those with the platform's entries that have no variables.
func (t *tenantPlanner) resolveNames(claims []*tenantClaim) {
	const clash = configv1alpha1.ReasonNameClash
	var own naming.Claims[*tenantClaim]
	for _, c := range claims {
		if !c.wantsGroups() {
			continue
		}
		d := c.InUse
		if d.Names.Templated() {
			own.ClaimTemplates(c, t.patternsOf(d)...)
		} else if _, isTaken := t.names.Holder(d.ID()); isTaken {
			c.refuse(clash, "an entry of the platform has the name %s", d.Name)
		} else if holder, isTaken := own.ClaimName(d.ID(), c); isTaken {
			c.refuse(clash, "the definition %s had the name %s first", holder.Name, d.Name)
		}
	}
	own.Clashes(tenantComparisons, func(first, second *tenantClaim) bool {
		if first.wantsGroups() && second.wantsGroups() {
			second.refuse(clash, "it could render a name of the definition %s; give it a prefix of its own", first.Name)
		}
		return true
	})
}

// patternsOf gives the cluster variables a value for each cluster that is listed. A selector leaves them open.
func (p *Plan) patternsOf(d *definition.Definition) (patterns []naming.Pattern) {
	if d.ClusterSelector != nil || !d.Names.Uses(naming.Cluster) && !d.Names.Uses(naming.ClusterNamespace) {
		return []naming.Pattern{d.Names}
	}
	for _, ref := range d.Clusters {
		patterns = append(patterns, d.Names.Bind(p.clusterNamed(ref.Name).Values))
	}
	return patterns
}
