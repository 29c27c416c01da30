package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// expandAll spreads the definitions over the clusters. When memory is short, the largest unit's new ones wait.
func (p *Plan) expandAll(claims []*claim, clusters []*Cluster, previous *Plan, maxBytes int64) {
	slices.SortStableFunc(claims, func(a, b *claim) int {
		return cmp.Or(cmp.Compare(a.seniority, b.seniority), cmp.Compare(a.unit.Accepted.Size, b.unit.Accepted.Size))
	})
	cost := newCosts()
	unitBytes := map[*Unit]int64{}
	// The last eighth is kept for small units, so that a large one does not shut out those that come later.
	hasRoom := func(unit *Unit) bool {
		return p.Bytes < maxBytes-maxBytes/8 || p.Bytes < maxBytes && unitBytes[unit] < maxBytes/32
	}
	// The groups that come later in this plan are not in Bytes yet.
	growth := namespaceGrowth{spare: maxBytes - maxBytes/8 - previous.bytes}
	for _, c := range claims {
		p.Definitions[c.unit.Name] = append(p.Definitions[c.unit.Name], c.Definition)
		if !p.selectNamespaces(c.Definition) {
			continue
		}
		groups := p.expand(c.Definition, clustersOf(c.Definition, clusters), func(cluster, reason, message string) {
			p.Skipped[cluster] = append(p.Skipped[cluster], v1alpha1.Problem{Entry: c.ID(), Reason: reason, Message: message})
		})
		if len(groups) == 0 || len(groups[0].Steps) == 0 {
			p.Unmatched = append(p.Unmatched, c.Definition)
		}
		// Mirrors that exist are never dropped to make room.
		exists := c.seniority == edited || c.seniority == inherited
		refused := false
		for _, g := range groups {
			switch kept := previous.Groups[g.id]; {
			case kept != nil:
				refused = !growth.admit(kept, g) || refused
				g = p.follow(kept, g)
			case exists || hasRoom(c.unit):
				p.Added = append(p.Added, g)
			default:
				refused = true
				continue
			}
			p.Groups[g.id] = g
			p.addSteps(g)
			bytes := cost.of(g)
			p.Bytes += bytes
			unitBytes[c.unit] += bytes
		}
		if refused {
			p.addProblem(c.unit.Name, "mirrors of entry %s are left out, because they do not fit in --memory-budget", c.ID())
		}
	}
	p.mayGrow = growth.isRefused && p.Bytes < previous.bytes
}

func (p *Plan) addSteps(g *Group) {
	for i := range g.Steps {
		step := &g.Steps[i]
		p.clusterNamed(step.Cluster.Name)
		p.Steps[step.Cluster.Name] = append(p.Steps[step.Cluster.Name], step)
	}
}

func (g *Group) newID() string {
	namespace, name := g.Pattern.Render(naming.Values{})
	id := []string{g.Digest, namespace, name}
	for i := range g.Steps {
		step := &g.Steps[i]
		id = append(id, step.Cluster.Name)
		if step.Viewer != g.Viewer || step.ClusterLabels != nil {
			id = append(id, payload.Payload(step.Viewer.ViewID()).Revision(), labels.Set(step.ClusterLabels).String())
		}
	}
	if g.Target != nil {
		id = append(id, g.Target.Type) // The digest does not tell the default from Opaque.
	}
	if g.ClustersUnknown {
		id = append(id, "?")
	}
	return strings.Join(id, "/")
}

// expand returns a group for each set of clusters on which the definition renders the same names.
func (p *Plan) expand(
	d *definition.Definition, refs []config.ClusterRef, skip func(cluster, reason, message string),
) (groups []*Group) {
	byValues := map[naming.Values]*Group{}
	for _, ref := range refs {
		c := p.clusterNamed(ref.Name)
		values, complete := usedValues(d.Names, c.Values)
		g := byValues[values]
		switch {
		case !complete:
			skip(ref.Name, v1alpha1.ReasonClusterMisconfigured,
				"the entry uses $(clusterNamespace), and this cluster has no Secret")
			continue
		case g == nil:
			g = &Group{Definition: d, Pattern: d.Names.Bind(values), TargetNames: targetNames(d, values)}
			byValues[values], groups = g, append(groups, g)
		case d.ClusterSelector != nil && values.Cluster != "":
			// As a fallback, a cluster of the same short name could supply data that it has nothing to do with.
			skip(ref.Name, v1alpha1.ReasonNameClash,
				"cluster "+g.Steps[0].Cluster.Name+" has the same short name, and precedence")
			continue
		}
		g.Steps = append(g.Steps, Step{
			Group: g, Cluster: ref, Query: d.QueryOn(ref), Viewer: d.Viewer.On(ref.Name, c.Labels),
			ClusterLabels: labelset.Pick(d.CopyClusterLabels, labels.Set(c.Labels).Lookup),
		})
	}
	spansClusters := d.Merge != "" && !d.Names.Uses(naming.Cluster)
	if len(refs) == 0 && spansClusters && !d.Names.Uses(naming.ClusterNamespace) {
		// Its list is empty.
		groups = []*Group{{Definition: d, Pattern: d.Names, TargetNames: targetNames(d, naming.Values{})}}
	}
	for _, g := range groups {
		g.ClustersUnknown = spansClusters && d.ClusterSelector != nil && len(p.DiscoveryGaps) > 0
		if g.id = g.newID(); d.NamespaceSelector != nil {
			g.Pattern.Namespace = naming.Selected(p.namespaces[d.Digest])
		}
	}
	return groups
}

func clustersOf(d *definition.Definition, clusters []*Cluster) (refs []config.ClusterRef) {
	if d.ClusterSelector == nil {
		return d.Clusters
	}
	for _, c := range clusters {
		if d.SelectsCluster(c.Labels) {
			refs = append(refs, config.ClusterRef{Name: c.Name})
		}
	}
	return refs
}

// usedValues returns the cluster's values for the variables that the names use, and whether it has them all.
func usedValues(names naming.Pattern, all naming.Values) (used naming.Values, complete bool) {
	if names.Uses(naming.Cluster) {
		used.Cluster = all.Cluster
	}
	if names.Uses(naming.ClusterNamespace) {
		used.ClusterNamespace = all.ClusterNamespace
		return used, used.ClusterNamespace != ""
	}
	return used, true
}

const (
	groupBytes = 1500
	stepBytes  = 1500
	watchBytes = 30 << 10
	// ownWatches is about how many named objects of a cluster get a watch each, before they share them.
	// A tenant's always do.
	ownWatches = 1000
)

type watchKey struct {
	cluster string
	query   source.Query
}

// costs estimates the memory of groups, counting a watch that they share once.
type costs struct {
	watches    sets.Set[watchKey]
	namedSteps map[string]int // by cluster
}

func newCosts() costs { return costs{watches: sets.New[watchKey](), namedSteps: map[string]int{}} }

func (c *costs) of(g *Group) int64 {
	bytes := groupBytes + g.TemplateBytes + stepBytes*int64(len(g.Steps)) + g.copyBytes()
	for i := range g.Steps {
		key := watchKey{g.Steps[i].Cluster.Name, g.Steps[i].Query}
		if key.query.IsOneObject() {
			c.namedSteps[key.cluster]++
			if c.namedSteps[key.cluster] > ownWatches || key.query.Tenant != "" {
				key.query.Name = ""
			}
		}
		if !c.watches.Has(key) {
			c.watches.Insert(key)
			bytes += watchBytes
		}
	}
	return bytes
}

// copyBytes is for a group's named mirrors. Those of a selector are charged as its objects arrive.
func (g *Group) copyBytes() int64 {
	if g.SelectsMany() {
		return 0
	}
	return g.MirrorBytes * g.Pattern.Copies()
}
