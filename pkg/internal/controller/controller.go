// Package controller is the only writer of the stores.
//
// It expands the configuration's entries over the clusters into groups, has each cluster watch what its
// groups need, and recomputes a mirror whenever something that it depends on changes. A single edit is
// handled at once, on the goroutine that received it. Bulk work goes through a queue, in short slices,
// so that an outage or a reload delays nobody's edits.
//
// The previous state of a mirror is read back from the store. So a Controller that starts on a copy of
// another's stores carries on from it, and changes only what really differs.
package controller

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/inputs"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/remote"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// sliceSize is how many queued mirrors are recomputed before others get the lock.
	sliceSize = 64
	// summaryInterval is the least time between two updates of the MirrorClusters.
	summaryInterval = 100 * time.Millisecond
)

// Stores are what a Controller writes.
type Stores struct {
	Mirrors, Clusters *store.Store
}

// Inputs is where a Controller learns what to mirror.
type Inputs interface {
	Latest() (snapshot *inputs.Snapshot, superseded <-chan struct{})
}

// Options tune a Controller.
type Options struct {
	Remote remote.Options
	// DenialGrace is how long data is kept once its cluster answers Forbidden or KindNotServed.
	DenialGrace time.Duration
	// Patience bounds the wait for first answers before the stores are served.
	Patience Patience
}

// Controller keeps the Stores current for one term.
type Controller struct {
	stores  Stores
	options Options

	wake    chan struct{}
	opened  chan struct{}
	stopped chan struct{}
	// unknowns and withheld are read by requests, without the lock.
	unknowns atomic.Pointer[unknowns]
	withheld sync.Map // why each dataOnly mirror is not served, by key

	mu sync.Mutex
	// termOver is asked before each write outside the loop of Run, which may not have noticed yet.
	termOver func() bool
	// writing is set from the first pass over all mirrors until the Controller stops.
	writing       bool
	snapshot      *inputs.Snapshot
	configuration *config.Configuration
	entries       []*mirror.Entry
	unmatched     []*mirror.Entry // the entries that match no cluster
	clusters      map[string]*clusterState
	outdated      map[string]struct{} // the MirrorClusters to publish
	groups        map[string]*group
	// unheard has the groups that may lack mirrors because a cluster has never answered.
	unheard map[*group]struct{}
	// A key may be claimed twice. An entry without variables wins.
	literal, templated map[string]*member
	queue              keyQueue
	tallies            map[tallyKey]*tally
	unanswered         int
	unknownsOutdated   bool
	term               uint64
	readings           map[origin]reading
	historyOutdated    bool
}

// New returns a Controller that has not started.
func New(stores Stores, options Options) *Controller {
	return &Controller{
		stores: stores, options: options,
		wake: make(chan struct{}, 1), opened: make(chan struct{}), stopped: make(chan struct{}),
		clusters: map[string]*clusterState{}, outdated: map[string]struct{}{},
		groups: map[string]*group{}, unheard: map[*group]struct{}{},
		literal: map[string]*member{}, templated: map[string]*member{}, tallies: map[tallyKey]*tally{},
		readings: map[origin]reading{},
	}
}

// Opened is closed once the stores may be served.
func (c *Controller) Opened() <-chan struct{} { return c.opened }

// Stopped is closed once the Controller has made its last write.
func (c *Controller) Stopped() <-chan struct{} { return c.stopped }

// Run writes versions from term on, until ctx ends.
func (c *Controller) Run(ctx context.Context, source Inputs, term uint64) {
	defer close(c.stopped)
	c.termOver = func() bool { return ctx.Err() != nil }
	defer c.locked(func() {
		c.writing = false
		c.stores.Mirrors.HideHistory(nil)
	})
	if !c.awaitFirstAnswers(ctx, source) {
		return
	}
	c.locked(func() { c.open(term) })
	close(c.opened)

	var summaryDue <-chan time.Time
	for ctx.Err() == nil {
		snapshot, superseded := source.Latest()
		var drained bool
		c.locked(func() {
			c.plan(ctx, snapshot)
			drained = c.work(sliceSize)
			if summaryDue == nil && len(c.outdated) > 0 {
				summaryDue = time.After(summaryInterval)
			}
		})
		if !drained {
			runtime.Gosched() // The mutex alone would be taken again before a waiter has woken.
			continue
		}
		select {
		case <-ctx.Done():
		case <-superseded:
		case <-c.wake:
		case <-summaryDue:
			summaryDue = nil
			if !c.termOver() {
				c.locked(c.publishClusters)
			}
		}
	}
}

func (c *Controller) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// work recomputes up to limit queued mirrors, and reports whether none is left.
func (c *Controller) work(limit int) (drained bool) {
	c.sweepHistory()
	for range limit {
		key, found := c.queue.pop()
		if !found {
			c.publishUnknowns(true)
			return true
		}
		c.reconcile(key)
	}
	return false
}

func (c *Controller) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// keyQueue is first in, first out, and holds a key once. It gives its memory back when it is empty.
type keyQueue struct {
	keys   []string
	queued map[string]struct{}
}

func (q *keyQueue) push(key string) {
	if q.queued == nil {
		q.queued = map[string]struct{}{}
	}
	if _, found := q.queued[key]; !found {
		q.queued[key], q.keys = struct{}{}, append(q.keys, key)
	}
}

func (q *keyQueue) pop() (key string, found bool) {
	if len(q.keys) == 0 {
		*q = keyQueue{}
		return "", false
	}
	key, q.keys = q.keys[0], q.keys[1:]
	delete(q.queued, key)
	return key, true
}
