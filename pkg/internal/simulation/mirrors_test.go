package simulation

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file checks the promises about mirrors.

// mirror is what the checks need of an InputMirror.
type mirror struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Optional bool   `json:"optional"`
		Merge    string `json:"merge"`
	} `json:"spec"`
	Status struct {
		Clusters   *struct{ Total, Synced, Healthy int } `json:"clusters"`
		Data       json.RawMessage                       `json:"data"`
		Fields     map[string]json.RawMessage            `json:"fields"`
		Conditions []metav1.Condition                    `json:"conditions"`
	} `json:"status"`
}

func (m *mirror) tokens() []token { return tokensIn(string(m.Status.Data)) }

func (m *mirror) says(condition string) bool {
	return meta.IsStatusConditionTrue(m.Status.Conditions, condition)
}

func (m *mirror) String() string {
	if m == nil {
		return "missing"
	}
	text := string(m.Status.Data)
	for _, c := range m.Status.Conditions {
		text += "\n      " + c.Type + " " + c.Reason + ": " + c.Message
	}
	return text
}

// listing is the mirrors at one time.
type listing struct {
	at           instant
	mirrors      map[place]*mirror
	isIncomplete bool
}

func newListing(at instant, page *page) listing {
	l := listing{at: at, mirrors: map[place]*mirror{}}
	l.isIncomplete = slices.ContainsFunc(page.warnings, func(text string) bool {
		return strings.Contains(text, "nothing has been read yet")
	})
	for _, m := range page.Items {
		l.mirrors[placeOf("", m.Name)] = m
	}
	return l
}

func (c *checker) checkMirrors(now listing) {
	for p, m := range now.mirrors {
		c.checkNothingHidden("a list", m)
		c.checkGreen(p, m)
		c.checkHealth(p, m)
		if p.source >= 0 && !c.hasEverPassed(p) {
			c.fail(hidden, "name", "%s shows the name of a source that has never passed the filter: %s", p, m)
		}
		if r := c.settled(p, 0); r != nil && !r.exists && !c.mayStayInDoubt(p) {
			c.fail(contained, "mirror", "%s should be gone: %s", p, m)
		}
	}
	for p, m := range c.last.mirrors {
		if now.mirrors[p] == nil && !now.isIncomplete && !c.mayHaveGone(p, m) {
			c.fail(gone, "mirror", "%s went for no cause. It was %s", p, m)
		}
	}
	for slot := range slotNames {
		for _, p := range c.current().mirrorsOf(slot) {
			r, m := c.settled(p, 0), now.mirrors[p]
			if r != nil && r.exists && !r.isAbsent && !r.isIncomplete && (m == nil || !m.says("Synced")) {
				c.fail(contained, "mirror", "%s should be synced with %v, and is %s", p, r.tokens, m)
			}
		}
	}
	c.last = now
}

// mayStayInDoubt holds for a mirror whose cluster or entry has gone, if a rejected unit might declare that.
func (c *checker) mayStayInDoubt(p place) bool {
	w := c.current()
	hasClusterLeft := w.names(p) && slices.ContainsFunc(w.sites[:], func(s site) bool { return !s.declared })
	return hasClusterLeft && w.hasRejectedUnit() || c.mayLackUnit(p) && ever(c.within(reaction), (*world).hasRejectedUnit)
}

// mayLackUnit holds if the leader may have the mirror only from an old copy. Only the roster knows its unit.
func (c *checker) mayLackUnit(p place) bool {
	return !isTenant(p.slot) && c.copyCutAt != nil && c.terms[len(c.terms)-1].served >= c.copyCutAt.served &&
		ever(c.since(c.copyCutAt.served-reaction), func(w *world) bool { return w.names(p) })
}

func (c *checker) checkNothingHidden(where string, m *mirror) {
	p := placeOf("", m.Name)
	for _, value := range m.tokens() {
		if c.isHidden(p, value) {
			c.fail(hidden, "mirror", "%s shows %v of %s, which is withdrawn: %s", where, value, p, m)
		}
	}
}

func (c *checker) checkGreen(p place, m *mirror) {
	if !m.says("Synced") {
		if m.says("Healthy") {
			c.fail(green, "health", "%s is healthy and not synced: %s", p, m)
		}
		return
	}
	for _, value := range m.tokens() {
		from := c.origins[value.version]
		recent := c.since(c.horizon(from.cluster, c.now.served))
		if !ever(recent, func(w *world) bool { return w.sites[from.cluster].declared }) || !ever(recent, func(w *world) bool {
			return w.sites[from.cluster].fault == healthy && w.sites[from.cluster].sources[from.index] == from.source
		}) {
			c.fail(green, "stale", "%s is synced with %v, which is not known to be current: %s", p, value, m)
		}
	}
	switch r := c.noticed(p); {
	case r == nil:
	case !r.isKnown || !slices.Equal(r.tokens, m.tokens()):
		c.fail(green, "synced", "%s is synced, and should be %+v: %s", p, *r, m)
	case m.says("Healthy") && !r.isHealthy:
		c.fail(green, "health", "%s should not be healthy: %s", p, m)
	}
}

// hasEverPassed reports whether any version of the entry has had a right to show the name of the source.
func (c *checker) hasEverPassed(p place) bool {
	return ever(c.moments, func(config *world) bool {
		e := &config.entries[p.slot]
		return config.names(p) && ever(c.moments, func(w *world) bool {
			return slices.ContainsFunc(w.sites[:], func(s site) bool {
				return e.picks(p.source, s.sources[p.source]) && !e.filterFails(s.sources[p.source])
			})
		})
	})
}

func (c *checker) mayHaveGone(p place, m *mirror) bool {
	from := c.clustersIn(m.tokens())
	return ever(c.since(c.last.at.served-reaction), func(w *world) bool {
		clusters := w.clustersOf(p)
		if w.isUncertain(p.slot) || len(clusters) == 0 {
			return true
		}
		// A mirror without data may be from any cluster.
		return p.source >= 0 && (ever(c.since(c.last.at.served-reaction), func(other *world) bool {
			return slices.ContainsFunc(from, func(cluster int) bool { return !slices.Contains(other.clustersOf(p), cluster) })
		}) || slices.ContainsFunc([]int{0, 1, 2}, func(cluster int) bool {
			s, e := &w.sites[cluster], &w.entries[p.slot]
			sources := e.sourcesOf(p, s)
			// Only a successful read ends a refusal.
			isLacking := len(sources) == 0 || s.fault != healthy && ever(c.moments, func(w *world) bool {
				return w.sites[cluster].fault == noKind || w.sites[cluster].fault == forbidden
			})
			return isLacking && (from == nil || slices.Contains(from, cluster)) || from == nil && len(clusters) < 3 &&
				!slices.Contains(clusters, cluster) && p.cluster < 0
		}))
	})
}
