// Package status shows what the mirrors alone cannot: MirrorClusters, Warnings and the counts behind the metrics.
//
// It keeps what the controller reports, under a lock of its own, so that neither a reader nor a scrape waits for
// the controller or holds it up.
package status

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// Fleet is what is read from the clusters. See package fleet.
type Fleet interface {
	State(step *plan.Step) source.State
	Status(cluster string) (source.Health, source.Usage)
}

// Status is the controller.Reporter of one term.
type Status struct {
	mirrors, clusters *store.Store
	fleet             Fleet
	// onProblem is told once of each change to a unit's plan.Plan.Problems.
	onProblem func(unit plan.Unit, problems string)
	wake      notify.Signal

	// mu guards the fields below.
	mu       sync.RWMutex
	plan     *plan.Plan
	rejected []rejectedUnit
	// rejectedTenants is by namespace.
	rejectedTenants map[string][]rejectedUnit
	// synced is the number of synced mirrors, and counts has that of each group's others by verdict.
	synced int
	counts map[*plan.Group]map[mirror.Verdict]int
	// unanswered has the steps that may have mirrors which the store lacks.
	unanswered sets.Set[*plan.Step]
	// undecided counts the sources of each group for which the filter has no answer.
	undecided map[*plan.Group]int
	// withheld says why each dataOnly mirror is not served, by key.
	withheld map[string]string
	orphans  scope
	// outdated has the MirrorClusters to publish.
	outdated, outdatedTenants sets.Set[string]
}

// New returns a Status that reads mirrors and writes clusters.
func New(mirrors, clusters *store.Store, fleet Fleet, onProblem func(unit plan.Unit, problems string)) *Status {
	return &Status{
		mirrors: mirrors, clusters: clusters, fleet: fleet, onProblem: onProblem, wake: notify.NewSignal(),
		plan: plan.Inherit(plan.Inheritance{}), counts: map[*plan.Group]map[mirror.Verdict]int{},
		unanswered: sets.New[*plan.Step](), outdatedTenants: sets.New[string](), rejectedTenants: map[string][]rejectedUnit{},
		undecided: map[*plan.Group]int{},
		withheld:  map[string]string{}, orphans: newScope(), outdated: sets.New[string](),
	}
}

// Planned is called before any mirror is changed for the plan.
func (s *Status) Planned(next *plan.Plan) {
	previous, rejected := s.plan, s.rejected // Only this method writes them.
	if next.Platform != previous.Platform {
		rejected = rejectedUnits(next)
	}
	s.mu.Lock()
	s.plan, s.rejected = next, rejected
	s.noteTenants(previous, next)
	for _, g := range next.Removed {
		for i := range g.Steps {
			s.unanswered.Delete(&g.Steps[i])
		}
	}
	for _, g := range next.Added {
		for i := 0; i < len(g.Steps) && (!g.HasFixedName() || g.DataOnly); i++ {
			s.unanswered.Insert(&g.Steps[i])
		}
	}
	if next.Platform == previous.Platform {
		s.mu.Unlock()
		return
	}
	for name := range sets.KeySet(previous.Clusters).Union(sets.KeySet(next.Clusters)) {
		s.markOutdated(name)
	}
	s.mu.Unlock()
	s.logNews(previous, next)
}

func (s *Status) noteTenants(previous, next *plan.Plan) {
	maps.DeleteFunc(s.rejectedTenants, func(namespace string, _ []rejectedUnit) bool {
		return next.Tenants[namespace] != previous.Tenants[namespace]
	})
	for namespace, tenant := range next.Tenants {
		if tenant == previous.Tenants[namespace] {
			continue
		}
		s.outdatedTenants.Insert(namespace)
		if rejected := rejectedDefinitions(tenant); rejected != nil {
			s.rejectedTenants[namespace] = rejected
		}
	}
}

func (s *Status) logNews(previous, next *plan.Plan) {
	for _, unit := range next.Units {
		if problems := next.Problems[unit.Name]; len(problems) > 0 && !slices.Equal(problems, previous.Problems[unit.Name]) {
			s.onProblem(unit, strings.Join(problems, "\n"))
		}
	}
	reported := sets.New(previous.Unmatched...)
	for _, d := range next.Unmatched {
		if !reported.Has(d) {
			klog.InfoS("An entry matches no cluster", "entry", d.ID())
		}
	}
}

// ClusterChanged says that the cluster's health has.
func (s *Status) ClusterChanged(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markOutdated(cluster)
}

func (s *Status) markOutdated(cluster string) {
	s.outdated.Insert(cluster)
	s.wake.Send()
}

// Answered says that the store reflects a complete answer of the step's cluster.
func (s *Status) Answered(step *plan.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered.Delete(step)
}

// Counted adds change to the number of the group's mirrors with this verdict.
func (s *Status) Counted(group *plan.Group, verdict mirror.Verdict, change int) {
	if verdict.IsOverridden {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if verdict == (mirror.Verdict{Cluster: verdict.Cluster, Reason: v1alpha1.ReasonSynced, Message: verdict.Message}) {
		s.synced += change // A map for each group would take 1 KiB.
		return
	}
	if s.counts[group] == nil {
		s.counts[group] = map[mirror.Verdict]int{}
	}
	counts := s.counts[group]
	before := counts[verdict]
	counts[verdict] += change
	if counts[verdict] == 0 {
		delete(counts, verdict)
	}
	if len(counts) == 0 {
		delete(s.counts, group)
	}
	if verdict.Undecided {
		if s.undecided[group] += change; s.undecided[group] == 0 {
			delete(s.undecided, group)
		}
	}
	if (before == 0 || before+change == 0) && isProblem(group, verdict) {
		s.markChanged(group, verdict.Cluster)
	}
}

func isProblem(g *plan.Group, verdict mirror.Verdict) bool {
	return verdict.Reason != v1alpha1.ReasonSynced && (!verdict.Absent || !g.Optional)
}

// Withheld says why a dataOnly mirror has no data though its source may exist. An empty cause takes that back.
func (s *Status) Withheld(key, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause == "" {
		delete(s.withheld, key)
	} else {
		s.withheld[key] = cause
	}
}

// Orphaned says whether a mirror is kept without a definition.
func (s *Status) Orphaned(key string, isOrphan bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isOrphan {
		s.orphans.add(key)
	} else {
		s.orphans.remove(key)
	}
}

// Stats is what metrics are made from.
type Stats struct {
	MirrorsByReason     map[string]int
	DefinitionsByReason map[string]int
	UnmatchedEntries    int
	// UnitsWithProblems declare something in vain.
	UnitsWithProblems sets.Set[string]
	Clusters          map[string]ClusterStats
}

// ClusterStats is the part of Stats for one cluster.
type ClusterStats struct {
	Connected bool
	source.Usage
}

// Stats returns the current counts.
func (s *Status) Stats() Stats {
	s.mu.RLock()
	current := s.plan
	byReason := map[string]int{v1alpha1.ReasonDefinitionInvalid: s.orphans.keys.Len()}
	if s.synced > 0 {
		byReason[v1alpha1.ReasonSynced] = s.synced
	}
	for _, counts := range s.counts {
		for verdict, count := range counts {
			if !verdict.Unlisted {
				byReason[verdict.Reason] += count
			}
		}
	}
	s.mu.RUnlock()

	stats := Stats{
		MirrorsByReason: byReason, UnmatchedEntries: len(current.Unmatched),
		UnitsWithProblems: sets.KeySet(current.Problems), Clusters: map[string]ClusterStats{},
	}
	stats.DefinitionsByReason = map[string]int{}
	for _, tenant := range current.Tenants {
		for i := range tenant.Outcomes {
			reason := tenant.Outcomes[i].Reason
			if reason == configv1alpha1.ReasonAccepted { // Some quotas and clashes show only when sources are read.
				reason = s.conditionsOf(&tenant.Outcomes[i]).Conditions[0].Reason
			}
			stats.DefinitionsByReason[reason]++
		}
	}
	for name := range current.Clusters {
		health, usage := s.fleet.Status(name)
		stats.Clusters[name] = ClusterStats{health.Fault == source.Fault{}, usage}
	}
	return stats
}
