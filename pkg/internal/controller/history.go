package controller

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/naming"
	"example.io/inputmirror/pkg/internal/store"
)

// origin is where an object's data came from, as its labels say.
type origin struct{ definition, cluster string }

func originOf(g *group, s *step) origin {
	return origin{g.entry.Definition, naming.LabelValue(s.ref.Name)}
}

// reading is an entry's watch of one cluster.
type reading struct {
	entry *mirror.Entry
	watch *watch
}

// hidesFromHistory is the one rule for the history. It shows replaced data only while the definition that showed it
// still applies to its cluster, and this leader has read there and has not been refused since.
func (c *Controller) hidesFromHistory(o *store.Object) bool {
	r, applies := c.readings[origin{o.Label(v1alpha1.LabelDefinition), o.Label(v1alpha1.LabelCluster)}]
	if !applies || !r.watch.state.EverListed() || !r.watch.state.DeniedSince.IsZero() {
		return true
	}
	return o.Version() < c.term && r.entry.Hides(o.Data())
}

// sweepHistory applies the rule again, if it may hide more than it did.
func (c *Controller) sweepHistory() {
	if c.historyOutdated {
		c.historyOutdated = false
		c.stores.Mirrors.HideHistory(c.hidesFromHistory)
	}
}
