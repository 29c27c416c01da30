package simulation

import (
	"slices"
	"strings"
)

// This file says what a world means, from the docs alone.

// place is the name of a mirror or a target, taken apart.
type place struct {
	slot int
	// kind is empty for a mirror.
	kind, name string
	// These are -1 if the name has none.
	cluster, source int
}

func placeOf(kind, name string) place {
	parts := strings.Split(name, ".")
	slot, own, _ := strings.Cut(parts[0], "-")
	p := place{slices.Index(slotNames, slot), kind, own, -1, -1}
	for _, part := range parts[1:] {
		p.cluster, p.source = max(p.cluster, slices.Index(clusterNames, part)), max(p.source, slices.Index(sourceNames, part))
	}
	return p
}

func (p place) objectName() string {
	name := slotNames[p.slot] + "-" + p.name
	if p.cluster >= 0 {
		name += "." + clusterNames[p.cluster]
	}
	if p.source >= 0 {
		name += "." + sourceNames[p.source]
	}
	return name
}

func (p place) String() string {
	return when(p.kind == "", "the mirror") + p.kind + " " + p.objectName()
}

// mirrorsOf returns each name that the slot's entry could give a mirror.
func (w *world) mirrorsOf(slot int) (places []place) {
	for cluster := -1; cluster < len(clusterNames); cluster++ {
		for source := -1; source < len(sourceNames); source++ {
			if p := (place{slot, "", w.entries[slot].name, cluster, source}); w.names(p) {
				places = append(places, p)
			}
		}
	}
	return places
}

func (w *world) targetOf(mirror place) place {
	e := &w.entries[mirror.slot]
	return place{mirror.slot, e.target, e.targetName, mirror.cluster, mirror.source}
}

// names reports whether the place has the form of its entry's names.
func (w *world) names(p place) bool {
	e := &w.entries[p.slot]
	return e.exists && e.namesCluster() == (p.cluster >= 0) && e.namesSource() == (p.source >= 0) &&
		(p.kind == "" && p.name == e.name || p.kind != "" && p.kind == e.target && p.name == e.targetName)
}

func listed(names string) (clusters []int) {
	for name := range strings.SplitSeq(names, ",") {
		clusters = append(clusters, slices.Index(clusterNames, name))
	}
	return clusters
}

func (g *grant) selectsClusters() bool { return g.clusters == "all" || g.clusters == "open" }

// grants reports whether the slot may read a cluster, or might if that came back.
func (w *world) grants(slot, cluster int) bool {
	g, s := &w.grant, &w.sites[cluster]
	return !isTenant(slot) || g.exists && g.labelled && (g.clusters == "all" ||
		g.clusters == "open" && (s.open || !s.declared) || slices.Contains(listed(g.clusters), cluster))
}

// isRefused reports whether a tenant's definition is NotGranted, and whether that is only because a cluster has left.
func (w *world) isRefused(slot int) (is, byDeparture bool) {
	e, g := &w.entries[slot], &w.grant
	switch {
	case !isTenant(slot) || !e.exists:
		return false, false
	case !g.exists || !g.labelled || e.target != "" && !g.targets:
		return true, false
	case e.selectsClusters():
		return false, false
	}
	for _, cluster := range listed(e.clusters) {
		if !w.grants(slot, cluster) {
			return true, false
		}
		is = is || !w.sites[cluster].declared && g.selectsClusters()
	}
	return is, is
}

// isUncertain reports whether the docs leave it open which version of the entry is in use, or which of its mirrors.
func (w *world) isUncertain(slot int) bool {
	e := &w.entries[slot]
	return e.exists && (e.broken || e.mayBeOlder || isTenant(slot) && w.grant.tight)
}

// clustersOf returns those that are read for the place, in order.
func (w *world) clustersOf(p place) (clusters []int) {
	e := &w.entries[p.slot]
	if isRefused, _ := w.isRefused(p.slot); isRefused || !w.names(p) {
		return nil
	}
	if !e.selectsClusters() {
		clusters = listed(e.clusters)
	}
	for i, s := range w.sites {
		if e.selectsClusters() && s.declared && (s.prod || e.clusters == "all") && w.grants(p.slot, i) {
			clusters = append(clusters, i)
		}
	}
	return slices.DeleteFunc(clusters, func(cluster int) bool { return p.cluster >= 0 && cluster != p.cluster })
}

// picks reports whether the entry's name or selector matches a source, and its filter does not say no.
func (e *scope) picks(index int, s source) bool {
	return s.version > 0 && (e.source == sourceNames[index] || e.source == "any" || e.source == "shared" && s.shared) &&
		(!e.filter || s.export != "no")
}

func (e *scope) filterFails(s source) bool { return e.filter && s.export == "unset" }

// sourcesOf returns those of a cluster that are picked for the place.
func (e *scope) sourcesOf(p place, s *site) (sources []source) {
	for i, candidate := range s.sources {
		if (p.source < 0 || p.source == i) && e.picks(i, candidate) {
			sources = append(sources, candidate)
		}
	}
	return sources
}

// result is what a mirror should show, and its target hold.
type result struct {
	// isKnown is false if a fault is in the way. isOpen is set if the answer depends on how long one has lasted.
	isKnown, isOpen bool
	exists          bool
	// isAbsent is set if there is no source, and isIncomplete if none has the required key.
	isAbsent, isIncomplete bool
	isHealthy              bool
	tokens                 []token
	// clusters are those of the tokens, and faulty those that are in the way or passed over.
	clusters, faulty []int
}

func (r *result) equals(other *result) bool {
	return r.isKnown == other.isKnown && r.isOpen == other.isOpen && r.exists == other.exists &&
		r.isAbsent == other.isAbsent && r.isIncomplete == other.isIncomplete && r.isHealthy == other.isHealthy &&
		slices.Equal(r.tokens, other.tokens) && slices.Equal(r.clusters, other.clusters) &&
		slices.Equal(r.faulty, other.faulty)
}

func (w *world) resultOf(p place) *result {
	e, clusters := &w.entries[p.slot], w.clustersOf(p)
	isRefused, _ := w.isRefused(p.slot)
	r := &result{isKnown: true, isOpen: w.isUncertain(p.slot), isHealthy: true}
	sources, isBlocked := 0, false
	for _, cluster := range clusters {
		s := &w.sites[cluster]
		picked := e.sourcesOf(p, s)
		r.isOpen = r.isOpen || s.fault == noKind
		if !s.declared || s.fault != healthy || slices.ContainsFunc(picked, e.filterFails) {
			r.faulty = append(r.faulty, cluster)
			if isBlocked = true; e.merge != "" || !e.fallback {
				break
			}
			continue
		}
		sources += len(picked)
		if e.merge != "" && !e.selectsSources() && !e.optional {
			r.isHealthy = r.isHealthy && s.sources[slices.Index(sourceNames, e.source)].version > 0
		}
		r.add(e, cluster, picked)
		if e.merge == "" && sources > 0 {
			isBlocked = false
			break
		}
	}
	r.isKnown, r.tokens = !isBlocked, sorted(r.tokens)
	r.exists = w.names(p) && !isRefused && (len(clusters) > 0 || p.cluster < 0) && (p.source < 0 || sources > 0)
	needsSource := e.merge == "" || !e.selectsSources() && !e.optional
	r.isAbsent = !r.exists || len(clusters) == 0 || needsSource && sources == 0
	r.isIncomplete = !r.isAbsent && needsSource && len(r.tokens) == 0
	r.isHealthy = r.isHealthy && len(r.tokens) > 0
	return r
}

func (r *result) add(e *entry, cluster int, sources []source) {
	for _, s := range sources {
		r.isHealthy = r.isHealthy && !s.unhealthy && (!e.requireTwo || !s.lacksTwo)
		if e.requireTwo && s.lacksTwo {
			continue
		}
		r.tokens, r.clusters = append(r.tokens, token{s.version, false}), append(r.clusters, cluster)
		if !e.hideTwo && !s.lacksTwo {
			r.tokens = append(r.tokens, token{s.version, true})
		}
	}
}

// origin is where a version of a source was.
type origin struct {
	cluster, index int
	source
}

// shows reports whether the entry's own text lets it show the token. It leaves out the labels of clusters.
func (e *entry) shows(t token, from origin) bool {
	return e.exists && (e.mayBeOlder || e.picks(from.index, from.source) && !e.filterFails(from.source) &&
		(!t.isTwo || !e.hideTwo) && (e.selectsClusters() || slices.Contains(listed(e.clusters), from.cluster)))
}
