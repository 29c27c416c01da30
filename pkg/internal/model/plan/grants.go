package plan

import (
	"slices"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/source"
)

// grant is a definition.Grant, and the unit that declares it.
type grant struct {
	*definition.Grant
	unit string
}

// grants are those of one namespace.
type grants []grant

func (in *Input) allGrants() (all grants) {
	for _, unit := range in.Units {
		for i := 0; unit.Accepted != nil && i < len(unit.Accepted.Grants); i++ {
			all = append(all, grant{unit.Accepted.Grants[i], unit.Name})
		}
	}
	return all
}

func (p *Plan) grantsOf(namespace string) grants { return p.grants.of(namespace, p.Input) }

func (all grants) of(namespace string, in *Input) (own grants) {
	for _, g := range all {
		if g.IsFor(namespace, in.NamespaceLabels[namespace]) {
			own = append(own, g)
		}
	}
	return own
}

// Quotas returns a function that gives a namespace's quota, or false if it has no grant.
func (in *Input) Quotas() func(namespace string) (share.Quota, bool) {
	all := in.allGrants()
	return func(namespace string) (share.Quota, bool) {
		own := all.of(namespace, in)
		return own.quota(), len(own) > 0
	}
}

// refusal is empty if there is any grant.
func (all grants) refusal(namespace string) string {
	if len(all) > 0 {
		return ""
	}
	return "namespace " + namespace + " has no grant; ask whoever runs the mirror server for one"
}

// writing returns those that allow a target, which may be nil.
func (all grants) writing(target *v1alpha1.Target) grants {
	if target == nil {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(g grant) bool { return !g.CoversTarget(target) })
}

// quota has the highest of each limit.
func (all grants) quota() (quota share.Quota) {
	for _, g := range all {
		quota = share.Quota{Mirrors: max(quota.Mirrors, g.Quota.Mirrors), Bytes: max(quota.Bytes, g.Quota.Bytes)}
	}
	return quota
}

// allowing returns the grant that covers both the cluster and the query, or nil. Two that cover one each do not count.
func (p *Plan) allowing(all grants, cluster string, query source.Query) *grant {
	clusterLabels := p.declaredLabels(cluster)
	for i := range all {
		if all[i].CoversCluster(cluster, clusterLabels) && all[i].CoversQuery(query) {
			return &all[i]
		}
	}
	return nil
}

// grantedClusters returns the clusters that a tenant's definition reads, and the units whose grants let it.
// The refusal is the same for a cluster that does not exist as for one that is not granted.
func (p *Plan) grantedClusters(
	d *definition.Definition, all grants, clusters []*Cluster,
) (refs []config.ClusterRef, units []string, refusal string) {
	if refusal := all.refusal(d.Namespace); refusal != "" {
		return nil, nil, refusal
	}
	writing, query := all.writing(d.Target), d.QueryOn(config.ClusterRef{})
	if d.ClusterSelector != nil && !slices.ContainsFunc(writing, func(g grant) bool { return g.CoversQuery(query) }) {
		return nil, nil, all.explain(query, d.Target, "")
	}
	for _, ref := range clustersOf(d, clusters) {
		if d.ClusterSelector == nil { // Only a listed cluster can have a version of its own.
			query = d.QueryOn(ref)
		}
		switch g := p.allowing(writing, ref.Name, query); {
		case g != nil && !slices.Contains(units, g.unit):
			refs, units = append(refs, ref), append(units, g.unit)
		case g != nil:
			refs = append(refs, ref)
		case d.ClusterSelector == nil:
			return nil, nil, p.explainOn(all, ref.Name, query, d.Target)
		}
	}
	return refs, units, ""
}
