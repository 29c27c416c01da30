// Package plan turns all that is declared into what to read, and decides who owns each name.
//
// Build is a pure function of the Input and the previous Plan, so it runs outside any lock. The previous Plan is
// how "who had it first" is known. A new leader makes one from its copy or the roster, with Inherit.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// maxProblems is how many are kept for each unit.
const maxProblems = 20

// Plan is never changed once it is built.
type Plan struct {
	*Input
	// Clusters has one for each name, and stand-ins for those that are needed and not declared.
	Clusters map[string]*Cluster
	*Platform
	// Tenants is by namespace.
	Tenants map[string]*TenantPlan
	// Added and Removed are the differences from the previous Plan's groups. One that stays is the same pointer.
	Added, Removed []*Group
	// Successors has, for some of Removed, the one of Added that differs only in its namespaces, and is no merge.
	Successors map[*Group]*Group
	// Steps has the steps of all groups, by cluster.
	Steps map[string][]*Step
	// Orphans has the digests of inherited definitions that may still be wanted. See Keeps.
	Orphans sets.Set[string]
	// Bytes estimates the memory that the groups, their watches and their named mirrors take. Tenants' definitions have
	// a limit of their own.
	Bytes int64
	// IsShort is set if something is left out that may fit later, without a new Input.
	IsShort bool
	// BuiltAt is for the caller of Build to set.
	BuiltAt time.Time

	// provenance is that of the Orphans, as in an Inheritance.
	provenance map[string]Provenance
}

// Platform is the part of a Plan for the entries of files and ConfigMaps. A change of a tenant leaves it as it is.
type Platform struct {
	// Groups is by an ID that is the same only if the group's mirrors are defined in the same way, in whichever
	// namespaces.
	Groups map[string]*Group
	// Definitions has those that own their names, by unit.
	Definitions map[string][]*definition.Definition
	// Unmatched are the definitions that match no cluster.
	Unmatched []*definition.Definition
	// AwaitingNamespaces are those that have a namespaceSelector, while the host's namespaces are not known.
	AwaitingNamespaces []*definition.Definition
	// Skipped has, by cluster, the definitions that select it and yet cannot have mirrors on it.
	Skipped map[string][]v1alpha1.Problem
	// Problems says, by unit, what it declares in vain.
	Problems map[string][]string

	// namespaces has those that each namespaceSelector selects, by the digest of its definition.
	namespaces map[string][]string
	grants     grants
	names      naming.Claims[*claim]
	// declared has the clusters by precedence, without stand-ins, and listed has those that the entries need.
	declared []*Cluster
	listed   map[string]*Cluster
	steps    map[string][]*Step
	bytes    int64
	// mayGrow is set if namespaces were left out, and this plan has made room that only the next can use.
	mayGrow bool
	// departed has the last labels of the clusters that have left.
	departed map[string]map[string]string
	// withTargets has the Definitions that have one, by its name, which is zero for a template. targetUnits is by their
	// digests.
	withTargets map[types.NamespacedName][]*definition.Definition
	targetUnits map[string]string
}

// Bytes returns the platform's part of Plan.Bytes.
func (p *Platform) Bytes() int64 { return p.bytes }

// Group is the mirrors of one definition that share one ordered list of clusters.
type Group struct {
	*definition.Definition
	// Pattern is Names, with the cluster variables bound.
	Pattern naming.Pattern
	// TargetNames is the same for the targets. It is nil without any.
	TargetNames *naming.Pattern
	Steps       []Step
	// ClustersUnknown is set for a merge if discovery may have missed some of its clusters.
	ClustersUnknown bool

	id string
}

// Step is a group's reading of one cluster.
type Step struct {
	Group   *Group
	Cluster config.ClusterRef
	Query   source.Query
	Viewer  *definition.Viewer
	// ClusterLabels are those to copy.
	ClusterLabels map[string]string
}

// HasFixedName reports whether the group has one mirror in each of its namespaces, whichever sources there are.
func (g *Group) HasFixedName() bool {
	return !g.Pattern.Uses(naming.SourceName) && !g.Pattern.Uses(naming.SourceNamespace)
}

// Inheritance is what a new leader knows of the last one's plan, from its copy or from the roster.
type Inheritance struct {
	Clusters []InheritedCluster
	// Definitions has each definition that has mirrors, by digest.
	Definitions map[string]Provenance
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
		Input: &Input{}, Platform: &Platform{}, Clusters: map[string]*Cluster{},
		Orphans: sets.KeySet(from.Definitions), provenance: from.Definitions,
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

// Build returns the Plan that follows previous. New groups are added only while Bytes stays within the limit.
func Build(in *Input, previous *Plan, limits Limits) *Plan {
	p := &Plan{
		Input: in, Platform: previous.Platform, Tenants: make(map[string]*TenantPlan, len(in.Tenants)),
		Steps: map[string][]*Step{}, Orphans: sets.New[string](), Successors: map[*Group]*Group{},
	}
	if in.samePlatform(previous.Input) && !previous.mayGrow {
		p.Clusters, p.Bytes = maps.Clone(p.listed), p.bytes
		p.keepOrphans(previous, false)
		for name, steps := range p.steps {
			p.Steps[name] = slices.Clip(steps)
		}
	} else {
		p.planPlatform(previous, limits.MaxBytes)
	}
	p.planTenants(previous, limits)
	p.keepOrphans(previous, true)
	p.IsShort = p.IsShort || p.mayGrow
	return p
}

func (p *Plan) planPlatform(previous *Plan, maxBytes int64) {
	p.Clusters, p.Platform = map[string]*Cluster{}, &Platform{
		Groups: map[string]*Group{}, Definitions: map[string][]*definition.Definition{}, grants: p.allGrants(),
		Skipped: map[string][]v1alpha1.Problem{}, Problems: map[string][]string{}, namespaces: map[string][]string{},
	}
	p.declared = p.resolveClusters(previous)
	p.expandAll(p.resolveNames(previous), p.declared, previous, maxBytes)
	p.keepOrphans(previous, false)
	for _, definitions := range p.Definitions {
		for _, d := range definitions {
			if p.Orphans.Has(d.Digest) && !p.awaitsNamespaces(d.Digest) {
				p.Orphans.Delete(d.Digest)
			}
		}
	}
	p.indexTargets()
	p.noteDepartures(previous)
	p.Removed = appendMissing(nil, previous.Groups, p.Groups)
	p.listed, p.steps, p.bytes = maps.Clone(p.Clusters), maps.Clone(p.Steps), p.Bytes
}

func (p *Plan) addProblem(unit, format string, args ...any) {
	if len(p.Problems[unit]) < maxProblems {
		p.Problems[unit] = append(p.Problems[unit], fmt.Sprintf(format, args...))
	}
}
