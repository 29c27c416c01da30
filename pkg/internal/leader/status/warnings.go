package status

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// This file implements most of registry.Writer.

const (
	// maxNamesShown keeps a warning within the size from which the generic server cuts it.
	maxNamesShown = 40
	maxUnitsShown = 3

	namespacesUnknown = "the server cannot list the host's namespaces, for an entry's namespaceSelector"
)

// scope is a set of mirrors, known by their keys or by patterns.
type scope struct {
	keys       sets.Set[string]
	namespaces map[string]int // the number of keys in each
	patterns   []naming.Pattern
}

func newScope() scope { return scope{keys: sets.New[string](), namespaces: map[string]int{}} }

func (s *scope) add(key string) {
	namespace, _ := naming.SplitKey(key)
	s.keys.Insert(key)
	s.namespaces[namespace]++
}

func (s *scope) remove(key string) {
	namespace, _ := naming.SplitKey(key)
	s.keys.Delete(key)
	s.namespaces[namespace]--
}

// overlaps reports whether a read could be of one of the mirrors. An empty namespace or name stands for any.
func (s *scope) overlaps(namespace, name string) bool {
	switch {
	case namespace == "" && s.keys.Len() > 0, name == "" && s.namespaces[namespace] > 0,
		s.keys.Has(naming.Key(namespace, name)):
		return true
	default:
		return slices.ContainsFunc(s.patterns, func(p naming.Pattern) bool { return p.CouldRender(namespace, name) })
	}
}

// rejectedUnit is a unit whose last good version is in use.
type rejectedUnit struct {
	name    string
	mirrors scope
	digests []string
}

func newRejectedUnit(name string, definitions ...*definition.Definition) rejectedUnit {
	mirrors, digests := newScope(), make([]string, len(definitions))
	for i, d := range definitions {
		digests[i] = d.Digest
		if !d.Names.IsOneKey() {
			mirrors.patterns = append(mirrors.patterns, d.Names)
		} else {
			mirrors.add(naming.Key(d.Namespace, d.Name))
		}
	}
	return rejectedUnit{name, mirrors, digests}
}

func rejectedUnits(p *plan.Plan) (rejected []rejectedUnit) {
	for _, unit := range p.Units {
		if unit.Rejected {
			rejected = append(rejected, newRejectedUnit(unit.Name, p.Definitions[unit.Name]...))
		}
	}
	return rejected
}

func rejectedDefinitions(tenant *plan.TenantPlan) (rejected []rejectedUnit) {
	for _, outcome := range tenant.Outcomes {
		if len(outcome.Groups) > 0 && (outcome.Invalid != "" || outcome.InUse != outcome.Accepted) {
			rejected = append(rejected, newRejectedUnit(outcome.Unit, outcome.InUse))
		}
	}
	return rejected
}

// WarnedNamespaces returns the only namespaces in which a get has a Warning, or nil if that may be any.
func (s *Status) WarnedNamespaces() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	warned := sets.KeySet(s.rejectedTenants)
	for namespace, orphans := range s.orphans.namespaces {
		if orphans > 0 {
			warned.Insert(namespace)
		}
	}
	if s.plan.Unconfigured != "" || len(s.rejected) > 0 {
		return nil
	}
	return warned.UnsortedList()
}

// Misconfigured returns the one Warning about the configuration that a read gets, or "". It never has the cause,
// which may quote another team's text.
func (s *Status) Misconfigured(resource, namespace, name string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.plan.Unconfigured != "" || resource != v1alpha1.ResourceInputMirrors {
		return s.plan.Unconfigured
	}
	candidates := slices.Concat(s.rejected, s.rejectedTenants[namespace])
	if namespace == "" {
		for _, rejected := range s.rejectedTenants {
			candidates = append(candidates, rejected...)
		}
	}
	var units []string
	for i := range candidates {
		if candidates[i].mirrors.overlaps(namespace, name) {
			units = append(units, candidates[i].name)
		}
	}
	slices.Sort(units)
	switch {
	case len(units) > 0:
		return describeRejection(units)
	case s.orphans.overlaps(namespace, name):
		return "some mirrors are not updated, because their configuration was rejected"
	default:
		return ""
	}
}

func describeRejection(units []string) string {
	return "the latest version of " + text.Some(units, maxUnitsShown) + " was rejected, so the last good one applies"
}

// Unavailable says why a dataOnly mirror that is listed has no data, or returns "".
func (s *Status) Unavailable(namespace, name string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.withheld[naming.Key(namespace, name)]
}

// Unknown says why an object that is not in the store may yet exist, or returns "" if it does not.
func (s *Status) Unknown(resource, namespace, name string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.plan.Unconfigured != "" && len(s.plan.Units) > 0 {
		return s.plan.Unconfigured
	}
	if resource == v1alpha1.ResourceMirrorClusters {
		values, _ := config.DiscoveredValues(name)
		if gap := s.plan.GapHiding(values.ClusterNamespace); gap != nil {
			return describeGap(*gap)
		}
		return ""
	}
	if cause, found := s.withheld[naming.Key(namespace, name)]; found {
		return cause
	}
	return strings.Join(s.causesOfGaps(namespace, name), "; ")
}

// Incomplete says why a list may lack objects.
func (s *Status) Incomplete(resource string, selection store.Selection) []string {
	warnings := s.gapWarnings(resource, selection.Namespace(), selection.Name())
	if resource == v1alpha1.ResourceInputMirrors {
		warnings = append(warnings, s.searchWarnings(selection)...)
	}
	return warnings
}

// gapWarnings are those of any list. An empty namespace or name stands for any.
func (s *Status) gapWarnings(resource, namespace, name string) (warnings []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var causes, unmatched []string
	if resource == v1alpha1.ResourceMirrorClusters {
		for _, gap := range s.plan.DiscoveryGaps {
			causes = append(causes, describeGap(gap))
		}
	} else {
		causes = s.causesOfGaps(namespace, name)
	}
	for _, cause := range causes {
		warnings = append(warnings, v1alpha1.WarningIncomplete+cause)
	}
	for _, d := range s.plan.Unmatched {
		if d.Names.CouldRender(namespace, "") {
			unmatched = append(unmatched, d.ID())
		}
	}
	if len(unmatched) > 0 {
		slices.Sort(unmatched)
		warnings = append(warnings, "no cluster matches the entry "+text.Some(unmatched, maxNamesShown))
	}
	if entries := s.undecidedEntries(namespace); len(entries) > 0 && resource == v1alpha1.ResourceInputMirrors {
		warnings = append(warnings, "mirrors may be missing, because a filter fails on some source of the entry "+
			text.Some(entries, maxUnitsShown))
	}
	return warnings
}

func (s *Status) undecidedEntries(namespace string) []string {
	entries := sets.New[string]()
	for g := range s.undecided {
		if (g.Tenant() == "" || g.Tenant() == namespace) && g.Pattern.CouldRender(namespace, "") {
			entries.Insert(g.ID())
		}
	}
	return sets.List(entries)
}

// causesOfGaps says what could be hiding a mirror with this namespace and name. An empty one stands for any.
func (s *Status) causesOfGaps(namespace, name string) (causes []string) {
	clusters := sets.New[string]()
	for step := range s.unanswered {
		if step.Query.Tenant != "" && step.Query.Tenant != namespace {
			continue // A tenant's mistake puts no Warning on everyone's lists.
		}
		if !clusters.Has(step.Cluster.Name) && step.Group.Pattern.CouldRender(namespace, name) && !s.isComplete(step.Group) {
			clusters.Insert(step.Cluster.Name)
		}
	}
	if len(clusters) > 0 {
		causes = append(causes, "nothing has been read yet from cluster "+text.Some(sets.List(clusters), maxNamesShown))
	}
	couldRender := func(d *definition.Definition) bool { return d.Names.CouldRender(namespace, name) }
	if slices.ContainsFunc(s.plan.AwaitingNamespaces, couldRender) {
		causes = append(causes, namespacesUnknown)
	}
	for _, gap := range s.plan.DiscoveryGaps {
		if gapCouldHide(s.plan, gap, namespace, name, func(d *definition.Definition) bool { return d.Tenant() == "" }) {
			causes = append(causes, describeGap(gap))
		}
	}
	return causes
}

// isComplete holds for a named entry whose mirrors are in the store, whichever of its clusters have answered.
func (s *Status) isComplete(g *plan.Group) bool {
	if !g.HasFixedName() {
		return false
	}
	for key := range g.Pattern.Keys(naming.Values{}) {
		if s.mirrors.Get(key) == nil {
			return false
		}
	}
	return true
}

// gapCouldHide reports whether a definition that counts could have such a mirror from a cluster in the gap.
func gapCouldHide(
	p *plan.Plan, gap plan.DiscoveryGap, namespace, name string, counts func(*definition.Definition) bool,
) bool {
	known := naming.Values{ClusterNamespace: strings.TrimPrefix(gap.Namespace, source.AllNamespaces)}
	isHidden := func(d *definition.Definition) bool {
		return d != nil && d.ClusterSelector != nil && counts(d) && d.Names.Bind(known).CouldRender(namespace, name)
	}
	for _, definitions := range p.Definitions {
		if slices.ContainsFunc(definitions, isHidden) {
			return true
		}
	}
	tenant := p.Tenants[namespace]
	return tenant != nil && slices.ContainsFunc(tenant.Outcomes, func(o plan.Outcome) bool { return isHidden(o.InUse) })
}

func describeGap(gap plan.DiscoveryGap) string {
	return fmt.Sprintf("cluster discovery cannot list the host's %ss in namespace %s: %s",
		gap.Kind, gap.Namespace, gap.Fault.Cause)
}
