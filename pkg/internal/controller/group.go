package controller

import (
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/naming"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/store"
)

// group is the mirrors of one entry that share one ordered list of clusters.
type group struct {
	entry   *mirror.Entry
	names   naming.Pattern // with the cluster variables bound
	steps   []step
	members map[*member]struct{}
}

type step struct {
	ref   config.ClusterRef
	watch *watch
	// heard is set once the stores reflect a complete answer from this cluster.
	heard bool
}

// member is a group's claim to one key.
type member struct {
	group  *group
	key    string
	source types.NamespacedName
	// tally is nil until the mirror has been found to exist.
	tally *tally
	// basis is the source that the stored mirror was last made from, if that is Synced.
	basis *payload.Source
	// sourceSeen is set once a cluster has shown the source to this Controller.
	sourceSeen bool
}

func (g *group) keyOf(source types.NamespacedName) string {
	return store.Key(g.names.Render(naming.Values{SourceNamespace: source.Namespace, SourceName: source.Name}))
}

func (c *Controller) claimsOf(g *group) map[string]*member {
	if g.names.Templated() {
		return c.templated
	}
	return c.literal
}

// claim returns the claim to the key of the source's mirror.
func (c *Controller) claim(g *group, source types.NamespacedName) *member {
	key, claims := g.keyOf(source), c.claimsOf(g)
	if m := claims[key]; m != nil {
		return m
	}
	m := &member{group: g, key: key, source: source}
	claims[key], g.members[m] = m, struct{}{}
	return m
}

func (c *Controller) release(m *member) {
	c.count(m, nil)
	delete(c.claimsOf(m.group), m.key)
	delete(m.group.members, m)
}

func (c *Controller) addGroup(g *group) {
	g.members = map[*member]struct{}{}
	for i := range g.steps {
		s := &g.steps[i]
		s.watch = c.watchFor(c.clusters[s.ref.Name], g.entry.QueryOn(s.ref))
		s.watch.groups[g] = struct{}{}
		c.readings[originOf(g, s)] = reading{g.entry, s.watch}
		if g.entry.SelectsMany() {
			objects, _ := s.watch.cluster.remote.List(s.watch.query)
			for source := range objects {
				c.queue.push(c.claim(g, source).key)
			}
		}
	}
	if source := &g.entry.SourceResource; !g.entry.SelectsMany() {
		c.queue.push(c.claim(g, types.NamespacedName{Namespace: source.Namespace, Name: source.Name}).key)
	}
	if g.entry.SelectsMany() || g.entry.DataOnly {
		c.unheard[g] = struct{}{}
	}
}

func (c *Controller) removeGroup(g *group) {
	for m := range g.members {
		c.release(m)
		c.queue.push(m.key)
	}
	for _, s := range g.steps {
		delete(s.watch.groups, g)
		delete(c.readings, originOf(g, &s))
		s.watch.cluster.watchesChanged = true
	}
	delete(c.unheard, g)
	c.historyOutdated = true
}

// adopt finds the group, if there is one, that would have produced a mirror which nobody claims.
// That keeps the mirrors of a selector through a reload or a failover while their cluster is down.
func (c *Controller) adopt(key string, orphan *v1alpha1.InputMirror) {
	spec := &orphan.Spec.SourceResource
	source := types.NamespacedName{Namespace: spec.Namespace, Name: spec.Name}
	for _, ref := range orphan.Spec.Clusters {
		state := c.clusters[ref.Name]
		if state == nil {
			continue
		}
		for _, namespace := range []string{source.Namespace, config.AllNamespaces} {
			for w := range state.selecting[selectingKey{spec.Kind, namespace}] {
				for g := range w.groups {
					if w.query.Covers(source) && g.keyOf(source) == key {
						c.claim(g, source)
						return
					}
				}
			}
		}
	}
}
