package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
)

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
	literal := p.literalNames
	var templated []*claim
	for _, c := range claims {
		switch owner := literal[c.ID()]; {
		case c.Names.Templated():
			templated = append(templated, c)
		case owner != nil:
			c.lost = true
			p.addProblem(c.unit.Name, "entry %s is left out, because %s declared it first", c.ID(), owner.unit.Name)
		default:
			literal[c.ID()] = c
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
	var patterns []naming.Pattern
	var owners []*claim
	for _, c := range claims {
		for _, pattern := range p.patternsOf(c.Definition) {
			patterns, owners = append(patterns, pattern), append(owners, c)
		}
	}
	// Templates that are too many to compare are resolved name by name, by the controller.
	naming.Conflicts(patterns, func(i, j int) bool {
		first, second := owners[i], owners[j]
		if first.unit != second.unit && !second.lost {
			second.lost = true
			p.addProblem(second.unit.Name, "entry %s is left out, because it could render a name of entry %s in %s",
				second.ID(), first.ID(), first.unit.Name)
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
