// Package plan turns all that is declared into what to read, and decides who owns each name.
//
// Build is a pure function of the Input and the previous Plan, so it runs outside any lock. The previous Plan is
// how "who had it first" is known. A new leader makes one from its copy or the roster, with Inherit.
package plan

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/definition"
	"example.io/inputmirror/pkg/internal/naming"
	"example.io/inputmirror/pkg/internal/source"
)

// maxProblems is how many are kept for each unit.
const maxProblems = 20

// Plan is never changed once it is built.
type Plan struct {
	*Input
	// Clusters has one for each name, and stand-ins for those that are needed and not declared.
	Clusters map[string]*Cluster
	// Groups is by an ID that is the same only if the group's mirrors are defined in the same way.
	// A group that the previous Plan had is the same pointer.
	Groups map[string]*Group
	// Added and Removed are the differences from the previous Plan's Groups.
	Added, Removed []*Group
	// Steps has the steps of all groups, by cluster.
	Steps map[string][]*Step
	// Definitions has those that own their names, by unit.
	Definitions map[string][]*definition.Definition
	// Unmatched are the definitions that match no cluster.
	Unmatched []*definition.Definition
	// Skipped has, by cluster, the definitions that select it and yet cannot have mirrors on it.
	Skipped map[string][]v1alpha1.Problem
	// Problems says, by unit, what it declares in vain.
	Problems map[string][]string
	// Orphans has the digests of inherited definitions that may be those of an Unknown unit. Their mirrors are kept.
	Orphans sets.Set[string]
	// Bytes estimates the memory that the groups, their watches and their named mirrors take.
	Bytes int64

	// inheritedUnits has the unit of each of the Orphans, as in an Inheritance.
	inheritedUnits map[string]string
}

// Group is the mirrors of one definition that share one ordered list of clusters.
type Group struct {
	*definition.Definition
	// Pattern is Names, with the cluster variables bound.
	Pattern naming.Pattern
	Steps   []Step
}

// Step is a group's reading of one cluster.
type Step struct {
	Group   *Group
	Cluster config.ClusterRef
	Query   source.Query
}

// Inheritance is what a new leader knows of the last one's plan, from its copy or from the roster.
type Inheritance struct {
	Clusters []InheritedCluster
	// Definitions has the unit of each definition that has mirrors, by digest. It is "" where that is not known.
	Definitions map[string]string
}

// InheritedCluster is a MirrorCluster, and the unit that declared it if that is known.
type InheritedCluster struct {
	Name   string
	Unit   string
	Labels map[string]string
	Spec   v1alpha1.MirrorClusterSpec
}

// Inherit returns what stands in for the previous Plan on a new leader. Of two clusters with one name, the last counts.
func Inherit(from Inheritance) *Plan {
	p := &Plan{
		Input: &Input{}, Clusters: map[string]*Cluster{},
		Orphans: sets.KeySet(from.Definitions), inheritedUnits: from.Definitions,
	}
	for _, known := range from.Clusters {
		c := &Cluster{
			Name: known.Name, Unit: known.Unit, Labels: known.Labels,
			DeclaredBy: known.Spec.DeclaredBy, Secret: cmp.Or(known.Spec.SecretRef, known.Spec.ProfileRef),
			inherited: &known.Spec,
		}
		c.Values, _ = config.DiscoveredValues(known.Name)
		if c.Secret != nil {
			c.Values.ClusterNamespace = c.Secret.Namespace
		}
		if c.Secret != nil || c.isConfigured() {
			p.Clusters[c.Name] = c
		}
	}
	return p
}

// Build returns the Plan that follows previous. New groups are added only while Bytes stays within maxBytes.
func Build(in *Input, previous *Plan, maxBytes int64) *Plan {
	p := &Plan{
		Input: in, Clusters: map[string]*Cluster{}, Groups: map[string]*Group{}, Steps: map[string][]*Step{},
		Definitions: map[string][]*definition.Definition{}, Skipped: map[string][]v1alpha1.Problem{},
		Problems: map[string][]string{}, Orphans: sets.New[string](),
	}
	for digest := range previous.Orphans {
		if in.mayBeUnknown(previous.inheritedUnits[digest]) {
			p.Orphans.Insert(digest)
			p.inheritedUnits = previous.inheritedUnits
		}
	}
	clusters := p.resolveClusters(previous)
	p.expandAll(p.resolveNames(previous), clusters, previous, maxBytes)
	for id, g := range previous.Groups {
		if p.Groups[id] == nil {
			p.Removed = append(p.Removed, g)
		}
	}
	return p
}

func (p *Plan) addProblem(unit, format string, args ...any) {
	if len(p.Problems[unit]) < maxProblems {
		p.Problems[unit] = append(p.Problems[unit], fmt.Sprintf(format, args...))
	}
}
