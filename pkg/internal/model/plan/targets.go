package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

func targetNames(d *definition.Definition, values naming.Values) *naming.Pattern {
	if d.TargetNames == nil {
		return nil
	}
	return new(d.TargetNames.Bind(values))
}

// TargetName returns the name of the target of an object's mirror, or "" if there is none.
func (g *Group) TargetName(object types.NamespacedName) (name string) {
	if g.TargetNames != nil {
		_, name = g.TargetNames.Render(naming.Values{SourceNamespace: object.Namespace, SourceName: object.Name})
	}
	return name
}

// WouldReadSecret reports whether a Secret of the host would be taken for a cluster's credential.
func (in *Input) WouldReadSecret(name types.NamespacedName, own labels.Set) bool {
	for query := range in.Credentials {
		if !query.Covers(name) {
			continue
		}
		if selector, err := labels.Parse(query.LabelSelector); err != nil || selector.Matches(own) {
			return true
		}
	}
	return false
}

func (p *Plan) indexTargets() {
	p.withTargets, p.targetUnits = map[types.NamespacedName][]*definition.Definition{}, map[string]string{}
	for unit, definitions := range p.Definitions {
		for _, d := range definitions {
			if d.Target == nil {
				continue
			}
			var name types.NamespacedName
			if d.TargetNames.IsOneKey() {
				name.Namespace, name.Name = d.TargetNames.Render(naming.Values{})
			}
			p.withTargets[name], p.targetUnits[d.Digest] = append(p.withTargets[name], d), unit
		}
	}
}

// unitID is in the records of targets, whose readers are not to learn the names of units.
func unitID(name string) string {
	const length = 12
	return payload.Digest([]byte(name))[:length]
}

// UnitIDs stands for the units that a definition with a target depends on: its own, or those of its grants.
func (p *Plan) UnitIDs(d *definition.Definition) (ids []string) {
	if unit, found := p.targetUnits[d.Digest]; found {
		return []string{unitID(unit)}
	}
	for _, unit := range cmp.Or(p.OutcomeOf(d.Tenant(), d.DeclaredBy()), &Outcome{}).GrantedBy {
		ids = append(ids, unitID(unit))
	}
	slices.Sort(ids)
	return ids
}

// Copy is data that a target holds, as its record describes it. What the record does not say is empty.
type Copy struct {
	Kind v1alpha1.TargetKind
	// Tenant and DeclaredBy are the namespace and name of a MirrorDefinition.
	Tenant, DeclaredBy string
	UnitIDs            []string
	// Source has the kind, the namespace and the name.
	Source   source.Query
	Clusters []string
	// ClusterSelector is a ClusterSelectorID.
	ClusterSelector string
}

// ClusterSelectorID is empty for a definition that lists its clusters.
func ClusterSelectorID(d *definition.Definition) string {
	if d.ClusterSelector == nil {
		return ""
	}
	return unitID(config.Selector(d.ClusterSelector).String())
}

// WritersOf returns the definitions that could have read the source and given the target's name, in use or not.
func (p *Plan) WritersOf(held *Copy, target types.NamespacedName) (writers []*definition.Definition) {
	if held.Tenant != "" {
		for _, outcome := range cmp.Or(p.Tenants[held.Tenant], &TenantPlan{}).Outcomes {
			if d := cmp.Or(outcome.InUse, outcome.Accepted); d != nil && d.Target != nil &&
				d.TargetNames.CouldRender(target.Namespace, target.Name) {
				writers = append(writers, d)
			}
		}
	} else {
		writers = slices.Concat(p.withTargets[target], p.withTargets[types.NamespacedName{}])
	}
	return slices.DeleteFunc(writers, func(d *definition.Definition) bool {
		return !held.CouldBeFrom(d) || p.IsUnselected(d.Digest, target.Namespace)
	})
}

// CouldBeFrom reports whether a definition could have read the source.
func (c *Copy) CouldBeFrom(d *definition.Definition) bool {
	query, wanted := d.QueryOn(config.ClusterRef{}), &c.Source
	return wanted.Kind.Kind == "" || query.Kind.GroupKind == wanted.Kind.GroupKind &&
		(query.Namespace == source.AllNamespaces || query.Namespace == wanted.Namespace) &&
		(query.Name == "" || query.Name == wanted.Name)
}

// MayLackUnits reports whether an entry or a grant that the copy depends on may be in force without being known.
func (p *Plan) MayLackUnits(held *Copy) bool {
	isNeeded := func(u Unit) bool {
		return u.Unknown && (held.UnitIDs == nil || slices.Contains(held.UnitIDs, unitID(u.Name)))
	}
	return len(p.Units) == 0 || p.Unconfigured != "" || slices.ContainsFunc(p.Units, isNeeded) ||
		held.Tenant != "" && p.mayLackNamespaceLabels()
}

// lastLabels returns those of a cluster that is declared or has left, and nil if it is not known.
func (p *Plan) lastLabels(cluster string) map[string]string {
	if own := p.declaredLabels(cluster); own != nil {
		return own
	}
	return p.departed[cluster]
}

// IsGranted reports whether a grant covers the copy from a cluster, or may if that comes back. An empty cluster stands
// for any.
func (p *Plan) IsGranted(held *Copy, cluster string) bool {
	own, query := p.lastLabels(cluster), held.Source
	query.Tenant = held.Tenant
	return held.Tenant == "" ||
		slices.ContainsFunc(p.grantsOf(held.Tenant).writing(&v1alpha1.Target{Kind: held.Kind}), func(g grant) bool {
			return (query.Kind.Kind == "" || g.CoversQuery(query)) &&
				(cluster == "" || g.CoversCluster(cluster, own) || own == nil && g.ClusterSelector != nil)
		})
}

// Standing is what has become of a cluster that a target has data from.
type Standing int

// The standings.
const (
	// Read is a cluster that the definition selects and may read.
	Read Standing = iota
	// InDoubt is one that is missing, and may be declared or granted by something that cannot be read.
	InDoubt
	// Lost is one that has left or stopped matching by itself.
	Lost
	// Withdrawn is one that an edit of the definition, or the loss of a grant, has taken away.
	Withdrawn
)

// StandingOf says whether a definition still wants a copy from a cluster.
func (p *Plan) StandingOf(d *definition.Definition, held *Copy, cluster string) Standing {
	at := slices.IndexFunc(d.Clusters, func(ref config.ClusterRef) bool { return ref.Name == cluster })
	wanted := *held
	if wanted.Source = d.QueryOn(config.ClusterRef{}); at >= 0 {
		wanted.Source = d.QueryOn(d.Clusters[at])
	}
	own, isDeclared := p.lastLabels(cluster), p.declaredLabels(cluster) != nil
	isSelected := at >= 0 || own != nil && d.SelectsCluster(own)
	switch isGranted := p.IsGranted(&wanted, cluster); {
	case d.ClusterSelector == nil && !isSelected, !isGranted && !p.MayLackUnits(held):
		return Withdrawn
	case !isGranted, own == nil && (p.mayBeUnknown("") || len(p.DiscoveryGaps) > 0):
		return InDoubt
	case !isSelected && held.ClusterSelector != ClusterSelectorID(d):
		return Withdrawn
	case !isSelected, !isDeclared && d.ClusterSelector != nil:
		return Lost
	default:
		return Read
	}
}
