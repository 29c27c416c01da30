package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// This file says which entries and clusters a list is about. Searches and gates both need that.

func (s *Status) currentPlan() *plan.Plan {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.plan
}

// groupsIn returns those whose mirrors could be in the selection's namespace, and have its name.
func groupsIn(p *plan.Plan, selection store.Selection) (groups []*plan.Group) {
	groups = slices.Collect(maps.Values(p.Groups))
	for namespace, tenant := range p.Tenants {
		for i := 0; i < len(tenant.Outcomes) && cmp.Or(selection.Namespace(), namespace) == namespace; i++ {
			groups = append(groups, tenant.Outcomes[i].Groups...)
		}
	}
	return slices.DeleteFunc(groups, func(g *plan.Group) bool {
		return !g.Pattern.CouldRender(selection.Namespace(), selection.Name())
	})
}

// fit is whether a label selector matches the mirrors that an entry has from a cluster.
type fit int

const (
	never fit = iota
	// maybe depends on the source or on the mirror's state.
	maybe
	always
)

// fitOf takes a cluster that the entry selects, and that cluster's copied labels. An empty one stands for any.
func fitOf(d *definition.Definition, cluster string, clusterLabels map[string]string, terms labels.Requirements) fit {
	known := labels.Merge(labels.Merge(d.Labels, clusterLabels),
		labels.Set{v1alpha1.LabelDefinition: d.Digest, v1alpha1.LabelCluster: naming.LabelValue(cluster)})
	result, spansClusters := always, cluster == "" || d.Merge != "" && !d.Names.Uses(naming.Cluster)
	for _, term := range terms {
		key := term.Key()
		isOfCluster := key == v1alpha1.LabelCluster || slices.Contains(d.CopyClusterLabels, key)
		isComputed := strings.HasPrefix(key, v1alpha1.GroupName+"/") && !known.Has(key) && key != v1alpha1.LabelDeclaredBy
		switch {
		case isComputed, slices.Contains(d.CopyLabels, key), isOfCluster && spansClusters:
			result = maybe
		case !term.Matches(known):
			return never
		}
	}
	return result
}

// faultOf says why a step cannot be read now. A fallback is read only as far as its one mirror says.
func (s *Status) faultOf(step *plan.Step) (fault source.Fault, mayLackObjects bool) {
	g := step.Group
	if g.HasFixedName() && g.Merge == "" && len(g.Steps) > 1 {
		return fault, false
	}
	state := s.fleet.State(step)
	if !state.KindIsAbsent {
		fault = state.Fault
	}
	return fault, state.MayLackObjects && g.SelectsMany()
}

// skippedBy returns the clusters that the groups' entries select, and yet cannot have mirrors on.
func skippedBy(p *plan.Plan, groups []*plan.Group, selection store.Selection) map[string]v1alpha1.Problem {
	skipped := map[string]v1alpha1.Problem{}
	for name, problems := range p.Skipped {
		cluster := cmp.Or(p.Clusters[name], &plan.Cluster{})
		for _, problem := range problems {
			at := slices.IndexFunc(groups, func(g *plan.Group) bool { return g.ID() == problem.Entry })
			if at < 0 {
				continue
			}
			d := groups[at].Definition
			// It would have its mirrors in its Secret's namespace, and has none.
			hasNoPlace := cluster.Values.ClusterNamespace == "" && strings.Contains(d.Namespace, "$(clusterNamespace)")
			copied := labelset.Pick(d.CopyClusterLabels, labels.Set(cluster.Labels).Lookup)
			if !hasNoPlace && d.Names.Bind(cluster.Values).CouldRender(selection.Namespace(), selection.Name()) &&
				fitOf(d, name, copied, selection.LabelTerms()) != never {
				skipped[name] = problem
			}
		}
	}
	return skipped
}
