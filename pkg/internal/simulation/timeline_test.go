package simulation

import (
	"cmp"
	"slices"
	"time"
)

// This file says what the server may believe at a time, given how long it may take to notice each kind of change.

const (
	// prompt is for an edit of a source, and for a withdrawal.
	prompt = 2 * time.Second
	// reaction is for an edit of the configuration that needs a new list.
	reaction = 3 * time.Second
	// faultNotice is for a cluster that fails, and frozenNotice for one that does so in silence.
	faultNotice, frozenNotice = 5 * time.Second, watchTimeout + 20*time.Second
	// throttleNotice is for one that the server waits before it asks again. A new list begins that wait again.
	throttleNotice = 30 * time.Second
	rosterDelay    = 5 * time.Second
	recovery       = 15 * time.Second
)

// instant is a time on two clocks. served stands still while there is no leader, since nothing is promised then.
type instant struct{ real, served time.Duration }

// moment is a world, and when it began.
type moment struct {
	world
	began instant
}

type timeline struct {
	now     instant
	moments []*moment
	// terms has the start of each leader's.
	terms []instant
	// copyCutAt is when a follower was first cut off, or nil.
	copyCutAt *instant
	// origins is by version.
	origins map[int]origin
}

func (t *timeline) current() *world { return &t.moments[len(t.moments)-1].world }

// since returns the worlds from a served time until now.
func (t *timeline) since(served time.Duration) []*moment {
	at := slices.IndexFunc(t.moments, func(m *moment) bool { return m.began.served >= served })
	if at < 0 {
		at = len(t.moments)
	}
	return t.moments[max(at-1, 0):]
}

func (t *timeline) within(span time.Duration) []*moment { return t.since(t.now.served - span) }

func ever(moments []*moment, holds func(*world) bool) bool {
	return slices.ContainsFunc(moments, func(m *moment) bool { return holds(&m.world) })
}

func always(moments []*moment, holds func(*world) bool) bool {
	return !ever(moments, func(w *world) bool { return !holds(w) })
}

func (t *timeline) termAge() time.Duration { return t.now.served - t.terms[len(t.terms)-1].served }

// horizon returns the earliest served time whose state of a cluster the server may take for current at another.
func (t *timeline) horizon(cluster int, served time.Duration) time.Duration {
	// A new leader goes on from what the last one believed.
	back := func(span time.Duration) time.Duration {
		from := served - span
		for _, term := range slices.Backward(t.terms) {
			if from <= term.served && term.served <= served {
				from = term.served - span
			}
		}
		return from
	}
	switch {
	case ever(t.since(back(frozenNotice)), func(w *world) bool { return w.sites[cluster].fault == frozen }):
		return back(frozenNotice)
	case ever(t.since(back(throttleNotice)), func(w *world) bool { return w.sites[cluster].isRetriedLate() }):
		return back(throttleNotice)
	case ever(t.since(back(faultNotice)), func(w *world) bool { return !w.sites[cluster].answers() }):
		return back(faultNotice)
	default:
		return served - prompt
	}
}

func (s *site) isRetriedLate() bool { return s.fault == "429" || s.fault == noKind }

func (s *site) answers() bool { return s.declared && s.fault == healthy }

// steady returns the place's result if that has been the same since a served time, and otherwise nil.
func (t *timeline) steady(p place, served time.Duration) *result {
	now, r := t.current(), t.current().resultOf(p)
	if r.isOpen || ever(t.since(served), func(w *world) bool {
		return w.entries[p.slot] != now.entries[p.slot] || !w.resultOf(p).equals(r) ||
			!slices.Equal(w.clustersOf(p), now.clustersOf(p))
	}) {
		return nil
	}
	return r
}

// noticed is steady for as long as it may take to notice a change for the worse.
func (t *timeline) noticed(p place) *result {
	from := t.now.served - reaction
	for cluster := range clusterNames {
		if ever(t.within(reaction), func(w *world) bool { return slices.Contains(w.clustersOf(p), cluster) }) {
			from = min(from, t.horizon(cluster, t.now.served))
		}
		// A fallback passes over a cluster until the server has seen it come back.
		if t.current().entries[p.slot].fallback &&
			ever(t.within(recovery), func(w *world) bool { return !w.sites[cluster].answers() }) {
			from = min(from, t.now.served-recovery)
		}
	}
	return t.steady(p, from)
}

// settled is steady for as long as it may take to recover as well, and for extra. The result is known.
func (t *timeline) settled(p place, extra time.Duration) *result {
	from := t.now.served - reaction
	for _, cluster := range t.current().clustersOf(p) {
		from = min(from, t.horizon(cluster, t.now.served))
		if ever(t.within(recovery+extra), func(w *world) bool { return !w.sites[cluster].answers() }) {
			from = min(from, t.now.served-recovery)
		}
	}
	if isTenant(p.slot) && ever(t.within(recovery+extra), func(w *world) bool { return w.grant.tight }) {
		return nil
	}
	// A namespace's label may arrive ahead of an edit to the configuration that was made before it.
	if isTenant(p.slot) && t.current().grant.labelled &&
		ever(t.within(reaction+extra), func(w *world) bool { return !w.grant.labelled }) {
		return nil
	}
	if r := t.steady(p, from-extra); r != nil && r.isKnown && t.termAge() > reaction+extra {
		return r
	}
	return nil
}

// wasEdited reports whether anything may have been withdrawn from the slot since a served time.
func (t *timeline) wasEdited(slot int, served time.Duration) bool {
	now := t.current()
	return ever(t.since(served), func(w *world) bool {
		e := &w.entries[slot]
		return e.scope != now.entries[slot].scope || e.mayBeOlder ||
			isTenant(slot) && (w.grant != now.grant || w.opens() != now.opens())
	})
}

func (w *world) opens() [3]bool { return [3]bool{w.sites[0].open, w.sites[1].open, w.sites[2].open} }

// mayLack reports whether the server may have had evidence, in a moment, that a cluster has nothing for the place.
func (t *timeline) mayLack(p place, cluster int, at *moment, served time.Duration) bool {
	upTo := func(from time.Duration) []*moment {
		moments := t.since(from)
		return moments[:slices.Index(moments, at)+1]
	}
	return ever(upTo(served-reaction), func(config *world) bool {
		e := &config.entries[p.slot]
		isItem := func(s source) bool { return e.merge == "" || !e.requireTwo || !s.lacksTwo }
		return !slices.Contains(config.clustersOf(p), cluster) || !config.sites[cluster].declared && e.fallback ||
			ever(upTo(t.horizon(cluster, served)), func(w *world) bool {
				s := &w.sites[cluster]
				return s.fault == noKind || s.fault == healthy && !slices.ContainsFunc(e.sourcesOf(p, s), isItem)
			})
	})
}

func (t *timeline) mayLackNow(p place, cluster int) bool {
	return t.mayLack(p, cluster, t.moments[len(t.moments)-1], t.now.served)
}

// lossHasLasted reports whether one or another of the clusters may have lacked its source for a whole grace period.
func (t *timeline) lossHasLasted(p place, clusters []int) bool {
	for i, m := range t.moments {
		ended := t.now
		if i+1 < len(t.moments) {
			ended = t.moments[i+1].began
		}
		// The end of a moment is when the least is left in doubt.
		if ended.real > t.now.real-grace+tick &&
			!slices.ContainsFunc(clusters, func(cluster int) bool { return t.mayLack(p, cluster, m, ended.served) }) {
			return false
		}
	}
	return true
}

func (t *timeline) clustersIn(tokens []token) (clusters []int) {
	for _, each := range tokens {
		clusters = append(clusters, t.origins[each.version].cluster)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// isHidden reports whether the token has been withdrawn from the place for longer than that may take.
func (t *timeline) isHidden(p place, value token) bool {
	from := t.origins[value.version]
	// A definition, or a namespace's label, may arrive ahead of a change to the grant that was made before it.
	isLabelled := ever(t.within(prompt), func(w *world) bool { return w.grant.labelled })
	isGranted := ever(t.within(prompt), func(at *world) bool {
		w := *at
		w.grant.labelled = isLabelled
		return w.grants(p.slot, from.cluster) && (p.kind == "" || w.grant.targets || !isTenant(p.slot))
	})
	return !isGranted || !ever(t.within(prompt), func(w *world) bool {
		e, s := &w.entries[p.slot], &w.sites[from.cluster]
		// A leader that never had a rejected entry's last good version cannot tell that a cluster has stopped matching.
		isSelected := e.mayBeOlder || e.clusters != "prod" || s.prod || e.broken && t.stoppedMatching(p.slot, from.cluster)
		if p.kind != "" {
			isSelected = (isSelected || !s.declared || t.stoppedMatching(p.slot, from.cluster)) &&
				(e.target != "" || e.mayBeOlder)
		}
		return isSelected && e.shows(value, from)
	})
}

// stoppedMatching reports whether the cluster has matched the entry's selector as that is now.
func (t *timeline) stoppedMatching(slot, cluster int) bool {
	for _, m := range slices.Backward(t.moments) {
		switch e, s := &m.entries[slot], &m.sites[cluster]; {
		case e.clusters != "prod" && m.began.served < t.now.served-prompt:
			return false
		case e.clusters == "prod" && (s.prod || !s.declared):
			return true
		}
	}
	return false
}

// mayKeepOlder reports whether the server may refuse an entry in the next world, and keep one that said something else.
func (t *timeline) mayKeepOlder(next *world, slot int) bool {
	e := next.entries[slot]
	isRefused, _ := next.isRefused(slot)
	isRefused = isRefused || e.broken
	if !e.exists || !isRefused && (!isTenant(slot) || !next.grant.tight) {
		return false
	}
	// A new leader knows the last good version from the roster, or from its copy.
	from := min(t.now.served-rosterDelay, cmp.Or(t.copyCutAt, &t.now).served)
	return e.mayBeOlder || ever(t.since(from), func(w *world) bool {
		old := w.entries[slot]
		// Over the quota, an edit that keeps the mirrors' names and clusters is sure to be taken.
		isReshaped := e.name != old.name || e.source != old.source || e.clusters != old.clusters || e.merge != old.merge ||
			e.perCluster != old.perCluster || e.perSource != old.perSource
		old.broken, old.mayBeOlder = e.broken, e.mayBeOlder
		return old.exists && (isRefused && e != old || isReshaped) || !old.exists && e.broken
	})
}
