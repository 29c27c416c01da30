package controller

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// HealthChanged implements fleet.Listener.
func (c *Controller) HealthChanged(cluster string) {
	c.report.ClusterChanged(cluster)
	c.wake.Send()
}

// QueryChanged implements fleet.Listener.
func (c *Controller) QueryChanged(
	cluster string, query source.Query, objects []types.NamespacedName, stateChanged bool,
) {
	c.mu.Lock()
	defer c.mu.Unlock()
	steps := c.byQuery[queryKey{cluster, query}]
	if !stateChanged && len(objects)*len(steps) <= sliceSize && c.term != 0 && !c.termOver() {
		began := time.Now()
		for _, s := range steps {
			for m := range c.claimAll(s.group, objects...) {
				c.reconcileNow(m, began)
			}
		}
		return
	}
	for _, s := range slices.Clone(steps) {
		c.enqueue(s, objects, stateChanged)
	}
	if c.term != 0 || c.unanswered == 0 {
		c.wake.Send()
	}
}

// reconcileNow leaves a mirror to the queue if the plan that is being applied might give it to another group,
// or if the change has had its slice.
func (c *Controller) reconcileNow(m *member, began time.Time) {
	if m.group.isLeaving || m.merged != nil { // Claiming has marked a merged one dirty.
		return
	}
	if time.Since(began) > sliceTime {
		c.enqueueMember(m)
		c.wake.Send()
		return
	}
	if c.replanning {
		stored := c.mirrors.Get(m.key)
		if stored == nil || stored.Label(v1alpha1.LabelDefinition) != m.group.Digest || c.claims[m.key] != m {
			c.enqueueMember(m)
			return
		}
	}
	c.reconcile(m.key)
}

func (c *Controller) enqueueMember(m *member) { c.queue.pushFor(m.group.party, m.key) }

func (c *Controller) enqueue(s *step, objects []types.NamespacedName, stateChanged bool) {
	g := s.group
	if g.isLeaving {
		return
	}
	inSlices(c, c.claimAll(g, objects...), c.enqueueMember)
	if !stateChanged {
		return
	}
	s.notices++
	inSlices(c, maps.Keys(g.members), func(m *member) { c.enqueueMember(m.markDirty()) })
	if g.removed {
		return
	}
	state := c.fleet.Observe(s.Step, types.NamespacedName{}).State
	if before := s.state.Fault; state.Fault != before && (!state.Live() || before != source.NoAnswerYet) {
		klog.V(1).InfoS("A watch changed its state", "cluster", s.Cluster.Name, "entry", g.ID(),
			"reason", cmp.Or(state.Fault.Reason, v1alpha1.ReasonSynced), "cause", state.Fault.Cause)
	}
	c.setState(s, state)
	c.report.StepChanged(s.Step)
}

func (c *Controller) setState(s *step, state source.State) {
	before := s.state
	s.state = state
	if before.Fault == source.NoAnswerYet {
		c.unanswered--
	}
	if state.Fault == source.NoAnswerYet {
		c.unanswered++
	}
	if state.Complete() && !s.group.removed {
		c.answered[s.group.party] = append(c.answered[s.group.party], s.Step)
	}
	if state.DeniedSince.Equal(before.DeniedSince) {
		return
	}
	if s.graceEnds != nil {
		s.graceEnds.Stop()
	}
	if !state.DeniedSince.IsZero() {
		c.historyOutdated = true
		s.graceEnds = time.AfterFunc(time.Until(state.DeniedSince.Add(c.options.DenialGrace)), func() {
			c.locked(func() { c.enqueue(s, nil, true) })
			c.wake.Send()
		})
	}
}
