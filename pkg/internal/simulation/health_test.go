package simulation

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"example.io/inputmirror/pkg/internal/model/gate"
)

// This file checks that health, a search and a gate say yes only on evidence, and do say it then.

// isSteady reports whether the slot's entry has surely been in use, and read the same clusters, since before the server
// can have missed a change.
func (c *checker) isSteady(p place, moments []*moment) bool {
	now := c.current()
	return c.termAge() > reaction && always(moments, func(w *world) bool {
		return !w.isUncertain(p.slot) && w.entries[p.slot] == now.entries[p.slot] &&
			slices.Equal(w.clustersOf(p), now.clustersOf(p))
	})
}

// unreadable returns the clusters of a place whose faults the server has had time to notice.
func (c *checker) unreadable(p place) (clusters []int) {
	for _, cluster := range c.current().clustersOf(p) {
		moments := c.since(min(c.horizon(cluster, c.now.served), c.now.served-reaction))
		if c.isSteady(p, moments) && always(moments, func(w *world) bool {
			return !w.sites[cluster].answers() && w.sites[cluster].fault != noKind
		}) {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

// isKnownUnhealthy reports whether a cluster of the place has long answered with an unhealthy item.
func (c *checker) isKnownUnhealthy(p place) bool {
	moments, e := c.within(recovery+throttleNotice), &c.current().entries[p.slot]
	return c.isSteady(p, moments) && slices.ContainsFunc(c.current().clustersOf(p), func(cluster int) bool {
		return always(moments, func(w *world) bool {
			return w.sites[cluster].answers() && slices.ContainsFunc(e.sourcesOf(p, &w.sites[cluster]),
				func(s source) bool { return s.unhealthy && !e.filterFails(s) })
		})
	})
}

func (c *checker) checkHealth(p place, m *mirror) {
	e, conditions := &c.current().entries[p.slot], m.Status.Conditions
	if r := c.settled(p, 0); r != nil && r.isHealthy && e.health && !m.says("Healthy") {
		c.fail(contained, "health", "%s should be healthy: %s", p, m)
	}
	if e.health && e.merge != "" && c.isKnownUnhealthy(p) && !meta.IsStatusConditionFalse(conditions, "Healthy") {
		c.fail(contained, "worst", "%s should say that it is not healthy: %s", p, m)
	}
	isAwaited := func(kind string) bool { return meta.FindStatusCondition(conditions, kind) != nil && !m.says(kind) }
	isWaiting, says := isAwaited("Healthy") || isAwaited("TargetWritten"), m.says("Reconciling")
	if says && !isWaiting || isWaiting && !says && (!m.Spec.Optional || !m.says("Ready")) {
		c.fail(green, "reconciling", "%s has the wrong Reconciling: %s", p, m)
	}
	if n := m.Status.Clusters; m.Spec.Merge != "" && (n == nil || n.Healthy > n.Synced ||
		n.Synced > n.Total-len(c.unreadable(p)) || m.says("Synced") && n.Synced < n.Total ||
		m.says("Healthy") && n.Healthy < n.Total) {
		c.fail(green, "counts", "%s has the counts %+v: %s", p, n, m)
	}
}

// isAtRest reports whether nothing has changed for long, and nothing is in doubt.
func (c *checker) isAtRest() bool {
	now := c.current()
	for slot := range slotNames {
		for _, p := range now.mirrorsOf(slot) {
			if r := c.settled(p, 0); r == nil || len(r.faulty) > 0 {
				return false
			}
		}
	}
	isWell := func(s site) bool {
		return s.answers() && !slices.ContainsFunc(s.sources[:], func(s source) bool { return s.export == "unset" })
	}
	return always(c.within(recovery+reaction), func(w *world) bool { return *w == *now }) && c.termAge() > reaction &&
		isWell(now.sites[0]) && isWell(now.sites[1]) && isWell(now.sites[2]) && !now.hasRejectedUnit()
}

// isFallback holds for a named mirror that need not read all of its clusters.
func (w *world) isFallback(p place) bool {
	return w.entries[p.slot].merge == "" && p.source < 0 && len(w.clustersOf(p)) > 1
}

func (c *checker) checkSearch(found *page) {
	var missed string
	for _, text := range found.warnings {
		if _, names, isOfSearch := strings.Cut(text, "no live data from"); isOfSearch {
			missed += names
		}
	}
	if missed != "" && c.isAtRest() {
		c.fail(contained, "search", "a search warns of%s", missed)
	}
	for slot := range slotNames {
		for _, p := range c.current().mirrorsOf(slot) {
			for at, cluster := range c.unreadable(p) {
				isFirst := at == 0 && cluster == c.current().clustersOf(p)[0] && !c.current().entries[slot].fallback
				if (!c.current().isFallback(p) || isFirst) && !strings.Contains(missed, clusterNames[cluster]) {
					c.fail(gone, "search", "a search does not warn of %s, which %s cannot read: %q",
						clusterNames[cluster], p, found.warnings)
				}
			}
		}
	}
}

// askGate returns the Tally of a gate in a namespace. It returns nil if the replica does not answer.
func (s *simulation) askGate(via *process, namespace, selector string) *gate.Tally {
	in := must(http.NewRequestWithContext(s.ctx, http.MethodGet,
		"/apis/mirror.example.io/v1alpha1/namespaces/"+namespace+"/inputmirrors?gate=&labelSelector="+selector, nil))
	response, err := call(via.alive, via.handler, in)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	tally := &gate.Tally{}
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(tally) != nil {
		return nil
	}
	return tally
}

func isDone(e *entry, r *result) bool {
	isSynced := r.isKnown && (e.merge != "" || !r.isAbsent && !r.isIncomplete)
	return isSynced && (r.isHealthy || !e.health)
}

func (c *checker) checkGate(namespace string, tally *gate.Tally) {
	w, passes := c.current(), tally.Verdict(gate.Minimum{}) == gate.Passed
	var selected, covered [3]bool
	mirrors, allAreDone := 0, true
	for slot := range slotNames {
		if namespaceOf(slot) != namespace {
			continue
		}
		e := &w.entries[slot]
		for _, p := range w.mirrorsOf(slot) {
			r := w.resultOf(p)
			for _, cluster := range w.clustersOf(p) {
				selected[cluster], covered[cluster] = true, covered[cluster] || r.exists
			}
			if r.exists {
				mirrors, allAreDone = mirrors+1, allAreDone && isDone(e, r)
			}
			isBlocked := always(c.within(reaction), func(w *world) bool { return w.entries[slot].broken })
			switch {
			case !passes:
			case r.exists && !isDone(e, r) && c.noticed(p) != nil:
				c.fail(green, "gate", "a gate passes, and %s is %+v", p, *r)
			case len(c.unreadable(p)) > 0 && !w.isFallback(p):
				c.fail(green, "gate-cluster", "a gate passes, and a cluster of %s cannot be read", p)
			case isBlocked && c.last.mirrors[p] != nil:
				c.fail(green, "gate-unit", "a gate passes, and the unit of %s is rejected", p)
			}
		}
	}
	if should := mirrors > 0 && allAreDone && selected == covered; passes != should && c.isAtRest() {
		c.fail(contained, "gate", "it is %t that a gate on %s should pass, and it has %+v", should, namespace, *tally)
	}
}

func (s *simulation) checkAnswers(leader *process) {
	found := leader.list(s.ctx, "content", nil)
	s.locked(func() { s.checkSearch(found) })
	for _, namespace := range []string{"platform", "team"} {
		if tally := s.askGate(leader, namespace, "!none"); tally != nil {
			s.locked(func() {
				if s.checkGate(namespace, tally); tally.Verdict(gate.Minimum{}) == gate.Passed {
					s.passes++
				}
			})
		}
	}
}
