// Package controller is the only writer of the mirrors.
//
// It follows the plan, and recomputes a mirror whenever something that it depends on changes. A single edit is
// handled at once, on the goroutine that received it. Bulk work goes through a queue, in short slices, so that an
// outage or a reload delays nobody's edits.
//
// The previous state of a mirror is read back from the store. So a Controller that starts on a copy of
// another's store carries on from it, and changes only what really differs.
package controller

import (
	"context"
	"iter"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// sliceSize is how many mirrors are recomputed before others get the lock. Queuing one is far quicker, and
	// long slices keep those of a cluster together in the queue.
	sliceSize, queuingSliceSize = 64, 1024
	// sliceTime ends a slice of large mirrors early.
	sliceTime         = 2 * time.Millisecond
	heartbeatInterval = time.Second
	// coldStartHistory is how many of the changes that fill an empty store are kept. No list has shown those versions.
	coldStartHistory = 10000
	// stuckAfter is far longer than any slice of work takes.
	stuckAfter = 20 * time.Second
)

// Inputs is where a Controller learns what to mirror.
type Inputs interface {
	// Latest returns nil until the configuration has been read.
	Latest() (latest *plan.Input, superseded <-chan struct{})
}

// Fleet reads the clusters. See package fleet.
type Fleet interface {
	Prepare(ctx context.Context, p *plan.Plan)
	Release(p *plan.Plan)
	Observe(step *plan.Step, name types.NamespacedName) source.Observation
	Names(step *plan.Step) []types.NamespacedName
	List(step *plan.Step, only ...types.NamespacedName) ([]source.Observation, source.State)
	Status(cluster string) (source.Health, source.Usage)
}

// Reporter is told what the store cannot show. See package status.
type Reporter interface {
	Planned(p *plan.Plan)
	ClusterChanged(cluster string)
	StepChanged(step *plan.Step)
	Answered(step *plan.Step)
	Counted(group *plan.Group, verdict mirror.Verdict, change int)
	Progressed(tenant string)
	Withheld(key, cause string)
	Orphaned(key string, isOrphan bool)
	// Listed says that a mirror has come, gone or been redefined.
	Listed(key, cluster string)
}

// Options tune a Controller.
type Options struct {
	// DenialGrace is how long data is kept once its cluster answers Forbidden or KindNotServed.
	DenialGrace time.Duration
	// MaxMergedBytes bounds the data of a merged mirror.
	MaxMergedBytes int64
	Limits         plan.Limits
	Start          Start
	// Targets is nil if none is to be written.
	Targets Targets
	// Ledger is charged for the results of merges, and Processor has the turns to compute them. That may be nil.
	Ledger    *share.Ledger
	Processor *share.Processor
}

// Controller keeps a store of mirrors current for one term. It is the Fleet's listener.
type Controller struct {
	mirrors *store.Store
	fleet   Fleet
	report  Reporter
	options Options

	wake            notify.Signal
	opened, stopped chan struct{}
	lastHeartbeat   atomic.Pointer[time.Time]
	// firstVersion is that of the term. It is set when Run begins, and so needs no lock.
	firstVersion uint64

	// mu guards the fields below, and every group, step and member. Writes to the store are made under it.
	mu sync.Mutex
	// term is the first version of the term. It is 0 before the first write and after the last.
	term uint64
	// termOver is asked before each write outside the loop of Run, which may not have noticed yet.
	termOver func() bool
	plan     *plan.Plan
	// replanning is set while the groups are partly those of the previous plan. The queue waits meanwhile.
	replanning bool
	index
	queue       keyQueue
	transitions transitions
	merger      *merger
	// sinceYield counts the items of all bulk work, so that nested loops share their slices.
	sinceYield uint
	// answered are the steps to report once their party's queue is empty. unanswered counts those with no answer at all.
	answered   map[share.Party][]*plan.Step
	unanswered int
	orphans    sets.Set[string]
	// records are the roster's mirrors that have not been computed yet.
	records map[string]mirror.Record
	// inherited is nil once all of it has been queued.
	inherited *inheritance
	// beforeOpening is how much of the queue must be done before the store is served, unless it is empty sooner.
	beforeOpening int
	// mergesAwaited is when the store is served even though some merged mirrors have never been computed.
	mergesAwaited time.Time
	// historyOutdated is set if hidesFromHistory may hide more than when it was last applied.
	historyOutdated bool
}

// New returns a Controller that has not started.
func New(mirrors *store.Store, fleet Fleet, report Reporter, options Options) *Controller {
	c := &Controller{
		mirrors: mirrors, fleet: fleet, report: report, options: options, index: newIndex(), orphans: sets.New[string](),
		merger: newMerger(), answered: map[share.Party][]*plan.Step{},
		wake: notify.NewSignal(), opened: make(chan struct{}), stopped: make(chan struct{}),
	}
	c.heartbeat()
	return c
}

// Opened is closed once the store may be served.
func (c *Controller) Opened() <-chan struct{} { return c.opened }

// Stopped is closed once the Controller has made its last write.
func (c *Controller) Stopped() <-chan struct{} { return c.stopped }

// Stuck reports whether the Controller has not been able to work for a long time.
func (c *Controller) Stuck() bool { return time.Since(*c.lastHeartbeat.Load()) > stuckAfter }

func (c *Controller) heartbeat() { c.lastHeartbeat.Store(new(time.Now())) }

// Run writes versions from term on, until ctx ends. inherited describes what the store holds.
func (c *Controller) Run(ctx context.Context, inputs Inputs, inherited *plan.Plan, term uint64) {
	defer close(c.stopped)
	defer c.merger.queue.ShutDown()
	c.firstVersion = term
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	// This comes before the clusters are read, since from then on it would get a small share of the processor.
	copied := c.mirrors.Current()
	samples := copied.Samples()
	c.locked(func() { c.inherited = &inheritance{objects: copied, samples: samples} })
	go c.followInputs(ctx, inputs, inherited)
	if !c.awaitFirstAnswers(ctx) {
		return
	}
	isNew := c.mirrors.Version() == 0
	c.locked(func() { c.beginTerm(term, func() bool { return ctx.Err() != nil }) })
	defer c.locked(c.endTerm)
	go c.runMerges(ctx)

	open := sync.OnceFunc(func() {
		if isNew {
			c.mirrors.Compact(c.mirrors.Version() - coldStartHistory)
		}
		close(c.opened)
	})
	for ctx.Err() == nil {
		var busy, mayOpen bool
		c.locked(func() {
			busy, mayOpen = c.work()
			mayOpen = mayOpen && (c.merger.unmerged.Len() == 0 || time.Now().After(c.mergesAwaited))
		})
		c.heartbeat()
		if mayOpen {
			open()
		}
		if busy {
			runtime.Gosched() // The mutex alone would be taken again before a waiter has woken.
			continue
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-ticker.C:
		}
	}
}

func (c *Controller) beginTerm(term uint64, termOver func() bool) {
	c.term, c.termOver, c.historyOutdated = term, termOver, true
	c.mirrors.Advance(term)
	c.beforeOpening, c.mergesAwaited = math.MaxInt, time.Now().Add(c.options.Start.Merges)
	waiting := c.queue.takeAll() // One lane holds all that the first list needs.
	if c.options.Start.Exact {
		c.queueUrgent(waiting)
	}
	for _, key := range waiting {
		c.queue.push(key)
	}
	c.queueInherited()
	c.queueRecords()
}

// Remember lists the mirrors of the roster that the store lacks, until their clusters say otherwise.
func (c *Controller) Remember(records map[string]mirror.Record) {
	c.locked(func() {
		if c.records = records; c.term != 0 {
			c.queueRecords()
		}
	})
	c.wake.Send()
}

// queueRecords is best done after the clusters have answered, since that queues each one's mirrors together.
func (c *Controller) queueRecords() {
	for key := range c.records {
		c.queue.push(key)
	}
}

func (c *Controller) endTerm() {
	c.term = 0
	c.mirrors.HideHistory(nil)
}

// work recomputes one slice of the queue. It is not busy while the queue must wait.
func (c *Controller) work() (busy, mayOpen bool) {
	if c.replanning {
		return false, false
	}
	if c.historyOutdated {
		c.historyOutdated = false
		c.mirrors.HideHistory(c.hidesFromHistory)
	}
	for c.mirrors.SweepHistory() {
		select {
		case <-c.opened:
			return true, false
		default: // Until then readers wait for this, and nobody sees an edit that could go in between.
		}
	}
	c.checkMerges()
	party, busy := c.queue.nextTurn()
	if busy {
		c.workOff(party)
	} else {
		c.transitions = transitions{}
	}
	if c.queueInherited(); !c.queue.isEmpty(share.Platform) {
		return true, c.beforeOpening <= 0
	}
	for party, steps := range c.answered {
		if c.queue.isEmpty(party) {
			for _, step := range steps {
				c.report.Answered(step)
			}
			delete(c.answered, party)
		}
	}
	return busy, true
}

func (c *Controller) workOff(party share.Party) {
	began := time.Now()
	for i := 0; i < sliceSize && time.Since(began) < sliceTime; i++ {
		key, found := c.queue.pop(party)
		if !found {
			break
		}
		if c.reconcile(key); party == share.Platform {
			c.beforeOpening--
		}
	}
	c.options.Processor.Record(party, time.Since(began))
}

func (c *Controller) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// inSlices needs the lock, and lets others have it between slices of the items.
func inSlices[T any](c *Controller, items iter.Seq[T], do func(T)) {
	for item := range items {
		do(item)
		c.sinceYield++
		if c.sinceYield%queuingSliceSize == 0 {
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
	}
}
