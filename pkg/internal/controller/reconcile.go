package controller

import (
	"slices"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/store"
)

// reconcile makes the store's object with this key what it should be.
func (c *Controller) reconcile(key string) {
	var previous *mirror.Object
	stored := c.stores.Mirrors.Get(key)
	if stored != nil {
		previous = &mirror.Object{InputMirror: store.Decode[v1alpha1.InputMirror](stored), Data: stored.Data()}
	}
	literal := c.literal[key]
	if literal == nil && c.templated[key] == nil && previous != nil {
		c.adopt(key, previous.InputMirror)
	}

	var outcome mirror.Outcome
	if templated := c.templated[key]; literal != nil {
		outcome = c.evaluate(literal, previous, false)
		if templated != nil {
			c.evaluate(templated, nil, true)
		}
	} else if templated != nil {
		outcome = c.evaluate(templated, previous, false)
	}

	// A request looks at the store first, so there must be no moment when neither knows the key.
	withheld := outcome.Exists && outcome.Object == nil && !outcome.Absent
	if withheld {
		c.withheld.Store(key, outcome.Message)
	}
	var next *store.Object
	if object := outcome.Object; object == previous {
		next = stored
	} else if object != nil {
		next = store.NewObject(key, &object.ObjectMeta, &object.Spec, &object.Status, object.Data)
	}
	c.stores.Mirrors.Set(key, next)
	if !withheld {
		c.withheld.Delete(key)
	}
}

// inputOf gathers all that a mirror depends on, but its past.
func (c *Controller) inputOf(m *member) *mirror.Input {
	g := m.group
	in := &mirror.Input{Entry: g.entry, Source: m.source, Steps: make([]mirror.Step, len(g.steps)), Now: time.Now(), DenialGrace: c.options.DenialGrace}
	in.Name.Namespace, in.Name.Name = store.SplitKey(m.key)
	for i, s := range g.steps {
		in.Steps[i] = mirror.Step{Cluster: s.ref, Observation: s.watch.cluster.remote.Observe(s.watch.query, m.source)}
	}
	return in
}

func (c *Controller) evaluate(m *member, previous *mirror.Object, shadowed bool) mirror.Outcome {
	in := c.inputOf(m)
	m.sourceSeen = m.sourceSeen || slices.ContainsFunc(in.Steps, func(s mirror.Step) bool { return s.Source != nil })
	in.Previous, in.Existed, in.SourceSeen = previous, previous != nil || m.tally != nil, m.sourceSeen
	outcome := mirror.Next(in)
	if m.basis = outcome.Basis; !outcome.Exists {
		c.release(m)
		return outcome
	}
	verdict := outcome.Verdict
	if shadowed {
		m.basis = nil
		verdict = mirror.Verdict{Cluster: verdict.Cluster, Reason: v1alpha1.ReasonNameClash, Message: "an entry without variables has the name " + m.key}
	}
	c.count(m, &tallyKey{m.group, verdict})
	return outcome
}
