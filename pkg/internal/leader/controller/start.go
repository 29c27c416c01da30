package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// Start says how a term begins.
type Start struct {
	// These limit the wait for first answers, which keeps clients from seeing data come and go.
	WithoutProgress, Total time.Duration
	// Merges limits the wait for the first computation of merged mirrors.
	Merges time.Duration
	// Exact is set if the store is just as the last leader left it. It is then served while it is being recomputed.
	Exact bool
	// ServesFirst is set if no cluster is read until the store is served.
	ServesFirst bool
	// Partial is set if the store may lack mirrors that the roster knows.
	Partial bool
}

var (
	// ColdStart is for an empty store.
	ColdStart = Start{WithoutProgress: 5 * time.Second, Total: 30 * time.Second, Merges: 5 * time.Second, Partial: true}
	// Takeover is for a store that holds a copy, which is served for whatever has not answered.
	Takeover = Start{WithoutProgress: time.Second, Total: 2 * time.Second, Merges: time.Second}
	// Handover is for a copy that has every change of a leader that has resigned.
	Handover = Start{
		WithoutProgress: 250 * time.Millisecond, Total: 250 * time.Millisecond, Merges: 250 * time.Millisecond, Exact: true,
	}
	// LargeHandover is for over SmallCopy mirrors. Reading them all again would leave little time for the opening.
	LargeHandover = Start{Merges: Handover.Merges, Exact: true, ServesFirst: true}
)

// SmallCopy is how many mirrors a Handover recomputes first, so that counts and problems are right from the first read.
const SmallCopy = 2000

// queueUrgent lets the store open once the mirrors that this plan adds, removes or redefines are done.
// So a release that hides more for the same definition must change the digest, or not take a copy as Exact.
func (c *Controller) queueUrgent(claimed []string) {
	for _, key := range claimed {
		stored, claim := c.mirrors.Get(key), c.claims[key]
		if stored == nil {
			c.queue.push(key)
		} else if origin := c.originOf(stored); origin != nil && claim != nil && claim.group != origin.group {
			c.queue.push(key)
		}
	}
	suspect := sets.New[store.Shape]()
	for shape, sample := range c.inherited.samples {
		if origin := c.originOf(sample.Object); origin == nil || origin.group.NamespaceSelector != nil {
			suspect.Insert(shape)
		}
	}
	for object := range c.inherited.objects.WithShapes(suspect) {
		namespace, _ := naming.SplitKey(object.Key())
		if origin := c.originOf(object); origin == nil || !origin.group.Pattern.CouldRender(namespace, "") {
			c.queue.push(object.Key())
		}
	}
	if c.beforeOpening = len(c.queue.queued); !c.options.Start.ServesFirst {
		c.beforeOpening += SmallCopy
	}
}

// inheritance is what the store held when the term began. All of it is queued, to be brought in line with the plan.
type inheritance struct {
	objects *store.Snapshot
	samples map[store.Shape]*store.Sample
	// unqueued is the first key that has yet to be queued.
	unqueued string
}

// queueInherited queues one slice. Queuing a million at once would keep readers waiting for seconds.
func (c *Controller) queueInherited() {
	if c.inherited == nil {
		return
	}
	queued := 0
	for object := range c.inherited.objects.Objects(store.Selection{}, c.inherited.unqueued) {
		if queued++; queued > queuingSliceSize {
			c.inherited.unqueued = object.Key()
			return
		}
		c.queue.push(object.Key())
	}
	c.inherited = nil
}

// awaitFirstAnswers returns false if ctx ends first. For the first plan it waits as long as it takes.
func (c *Controller) awaitFirstAnswers(ctx context.Context) bool {
	var started time.Time
	for {
		left := heartbeatInterval
		c.locked(func() {
			if c.plan == nil {
				return
			}
			if started.IsZero() {
				started = time.Now()
			}
			left = min(left, c.waitLeft(started))
		})
		c.heartbeat()
		if left <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-c.wake:
		case <-time.After(left):
		}
	}
}

func (c *Controller) waitLeft(started time.Time) time.Duration {
	waiting := c.unanswered > 0 || c.replanning ||
		slices.ContainsFunc(c.plan.DiscoveryGaps, func(g plan.DiscoveryGap) bool { return g.Fault == source.NoAnswerYet })
	progress := started
	for name := range c.plan.Clusters {
		health, usage := c.fleet.Status(name)
		waiting = waiting || health.Fault == source.NoAnswerYet
		if usage.LastProgress.After(progress) {
			progress = usage.LastProgress
		}
	}
	if !waiting {
		return 0
	}
	timeout := c.options.Start
	return min(time.Until(progress.Add(timeout.WithoutProgress)), time.Until(started.Add(timeout.Total)))
}
