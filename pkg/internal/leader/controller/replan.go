package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

// shortRetryInterval is how soon a definition that did not fit is tried again.
const shortRetryInterval = 2 * time.Second

// followInputs builds a plan for each Input, and moves the Fleet and the groups to it.
func (c *Controller) followInputs(ctx context.Context, inputs Inputs, current *plan.Plan) {
	var retryAt time.Time
	for {
		latest, superseded := inputs.Latest()
		if latest != nil {
			limits := c.options.Limits
			if limits.KeepsShort = time.Now().Before(retryAt); !limits.KeepsShort {
				retryAt = time.Now().Add(shortRetryInterval)
			}
			current = plan.Build(latest, current, limits)
			current.BuiltAt = time.Now()
			c.locked(func() {
				for _, g := range current.Removed {
					c.groups[g].isLeaving = current.Successors[g] == nil
				}
			})
			c.fleet.Prepare(ctx, current)
			c.report.Planned(current)
			c.locked(func() { c.replan(current) })
			c.wake.Send()
			c.fleet.Release(current)
		}
		var retry <-chan time.Time
		if current.IsShort && latest != nil {
			retry = time.After(time.Until(retryAt))
		}
		select {
		case <-ctx.Done():
			return
		case <-retry:
		case <-superseded:
		}
	}
}

// replan changes the groups and queues their mirrors. Groups that stay are not touched.
func (c *Controller) replan(next *plan.Plan) {
	c.replanning = true
	inSlices(c, slices.Values(next.Removed), func(planned *plan.Group) {
		if successor := next.Successors[planned]; successor != nil {
			c.changeNamespaces(planned, successor)
		} else {
			c.removeGroup(planned)
		}
	})
	inSlices(c, slices.Values(next.Added), func(planned *plan.Group) {
		if c.groups[planned] == nil {
			c.addGroup(planned)
		}
		c.claimNew(c.groups[planned])
	})
	if c.plan != nil && (next.Orphans.Len() != c.plan.Orphans.Len() || next.Platform != c.plan.Platform) {
		inSlices(c, maps.Keys(c.orphans), c.queue.push)
	}
	c.plan, c.replanning = next, false
}

func (c *Controller) addGroup(planned *plan.Group) {
	g := &group{Group: planned, steps: make([]step, len(planned.Steps)), members: map[*member]struct{}{}}
	g.party = g.Party()
	if g.Merge != "" {
		g.merging = &merging{merger: c.merger, dirty: sets.New[*member](), account: c.options.Ledger.Account(g.party)}
		c.merges[g.Digest] = append(c.merges[g.Digest], g)
	}
	c.groups[planned] = g
	for i := range g.steps {
		s := &g.steps[i]
		*s = step{Step: &planned.Steps[i], group: g}
		c.addStep(s)
		c.setState(s, c.fleet.Observe(s.Step, types.NamespacedName{}).State)
	}
}

// claimNew queues the group's mirrors that have never been computed.
func (c *Controller) claimNew(g *group) {
	enqueueNew := func(m *member) {
		if m.served == notServed {
			c.enqueueMember(m)
		}
	}
	if g.HasFixedName() {
		source := types.NamespacedName{Namespace: g.SourceResource.Namespace, Name: g.SourceResource.Name}
		inSlices(c, c.claimAll(g, source), enqueueNew)
		return
	}
	for i := range g.steps {
		inSlices(c, c.claimAll(g, c.fleet.Names(g.steps[i].Step)...), enqueueNew)
	}
}

// changeNamespaces leaves the mirrors of the namespaces that stay as they are. It keeps the lock, so that each
// member is counted for one group.
func (c *Controller) changeNamespaces(from, to *plan.Group) {
	g := c.groups[from]
	for m := range g.members {
		if namespace, _ := naming.SplitKey(m.key); !to.Pattern.CouldRender(namespace, "") {
			c.release(m)
			c.enqueueMember(m)
		} else if m.served != notServed {
			c.report.Counted(to, m.served.Value().Verdict, 1)
			c.report.Counted(from, m.served.Value().Verdict, -1)
		}
	}
	delete(c.groups, from)
	c.groups[to], g.Group, c.historyOutdated = g, to, true
	for i := range g.steps {
		s := &g.steps[i]
		s.Step = &to.Steps[i]
		c.setState(s, s.state) // This reports the new step as answered.
	}
}

func (c *Controller) removeGroup(planned *plan.Group) {
	g := c.groups[planned]
	delete(c.groups, planned)
	removeFrom(c.merges, g.Digest, g)
	g.removed, c.historyOutdated = true, true
	if g.merging != nil && g.merging.stopRound != nil {
		g.merging.stopRound()
	}
	for i := range g.steps {
		c.removeStep(&g.steps[i])
		c.setState(&g.steps[i], source.State{})
	}
	inSlices(c, maps.Keys(g.members), func(m *member) {
		c.release(m)
		c.enqueueMember(m)
	})
}
