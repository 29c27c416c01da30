package controller

import (
	"time"
	"unique"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/store"
)

// reconcile makes the store's object with this key what it should be.
func (c *Controller) reconcile(key string) {
	var previous *mirror.Object
	stored := c.mirrors.Get(key)
	if stored != nil {
		previous = &mirror.Object{InputMirror: store.Decode[v1alpha1.InputMirror](stored), Data: stored.Data()}
	}
	outcome := c.decide(key, previous)

	// A request looks at the store first, so there must be no moment when neither knows the key.
	object := outcome.Object
	withheld := outcome.Exists && !outcome.Absent && (object == nil || object.Spec.DataOnly && object.Data.IsZero())
	if withheld {
		c.report.Withheld(key, outcome.Message)
	}
	switch object {
	case previous:
	case nil:
		c.mirrors.Set(key, nil)
	default:
		c.mirrors.Set(key, store.NewObject(key, &object.ObjectMeta, &object.Spec, &object.Status, object.Data))
	}
	if !withheld {
		c.report.Withheld(key, "")
	}
}

// decide returns the outcome of the first claim to the key that has a mirror.
func (c *Controller) decide(key string, previous *mirror.Object) (outcome mirror.Outcome) {
	if c.claims[key] == nil && previous != nil {
		c.adopt(key, &previous.Spec)
	}
	// An orphan had the name first, so it keeps it from any other claim.
	isOrphan := previous != nil && c.plan.Orphans.Has(previous.Labels[v1alpha1.LabelDefinition])
	c.setOrphan(key, isOrphan)
	if isOrphan {
		verdict := mirror.Verdict{Message: mirror.OrphanMessage}
		outcome = mirror.Outcome{Exists: true, Object: mirror.Orphan(previous, time.Now()), Verdict: verdict}
		previous = nil
	}
	for m := c.claims[key]; m != nil; m = m.rival {
		switch next := c.evaluate(m, previous); {
		case !next.Exists:
			c.release(m)
		case outcome.Exists:
			c.count(m, unique.Make(mirror.Verdict{
				Cluster: next.Cluster, Reason: v1alpha1.ReasonNameClash, Message: "another entry has the name " + key,
			}))
		default:
			outcome, previous = next, nil
			c.count(m, unique.Make(next.Verdict))
			m.copied = next.Copied
		}
	}
	return outcome
}

func (c *Controller) evaluate(m *member, previous *mirror.Object) mirror.Outcome {
	in := c.inputOf(m)
	in.Previous, in.Existed = previous, previous != nil || m.verdict != noVerdict
	return mirror.Next(in)
}

// inputOf returns all that the member's mirror depends on, but for its past.
func (c *Controller) inputOf(m *member) *mirror.Input {
	g := m.group
	in := &mirror.Input{
		Entry: g.Definition, Source: m.source, Steps: make([]mirror.Step, len(g.steps)),
		Now: time.Now(), DenialGrace: c.options.DenialGrace,
	}
	in.Name.Namespace, in.Name.Name = store.SplitKey(m.key)
	for i := range g.steps {
		in.Steps[i] = mirror.Step{Cluster: g.steps[i].Cluster, Observation: c.fleet.Observe(g.steps[i].Step, m.source)}
		m.sourceSeen = m.sourceSeen || in.Steps[i].Source != nil
	}
	in.SourceSeen = m.sourceSeen
	return in
}

var noVerdict unique.Handle[mirror.Verdict]

func (c *Controller) count(m *member, verdict unique.Handle[mirror.Verdict]) {
	if verdict == m.verdict {
		return
	}
	if m.verdict != noVerdict {
		c.report.Counted(m.group.Group, m.verdict.Value(), -1)
	}
	if verdict != noVerdict {
		c.report.Counted(m.group.Group, verdict.Value(), 1)
	}
	m.verdict = verdict
}

func (c *Controller) release(m *member) {
	c.count(m, noVerdict)
	c.unclaim(m)
}

func (c *Controller) setOrphan(key string, isOrphan bool) {
	switch {
	case isOrphan == c.orphans.Has(key):
		return
	case isOrphan:
		c.orphans.Insert(key)
	default:
		c.orphans.Delete(key)
	}
	c.report.Orphaned(key, isOrphan)
}

// hidesFromHistory is the one rule for the history. It shows replaced data only while the definition that showed it
// still applies to its cluster, and this leader has read there and has not been refused since.
func (c *Controller) hidesFromHistory(o *store.Object) bool {
	s := c.byOrigin[originKey{o.Label(v1alpha1.LabelDefinition), o.Label(v1alpha1.LabelCluster)}]
	if s == nil || !s.state.EverListed() || !s.state.DeniedSince.IsZero() {
		return true
	}
	// An earlier release may have shown more for the same definition.
	return o.Version() < c.term && s.group.Viewer.Redact(o.Data()) != o.Data()
}
