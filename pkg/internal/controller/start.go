package controller

import (
	"context"
	"math"
	"time"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/store"
)

// Patience is how long a Controller waits for first answers, so that clients do not see data blink.
type Patience struct {
	WithoutProgress, InAll time.Duration
}

var (
	// ColdStart is for empty stores.
	ColdStart = Patience{WithoutProgress: 5 * time.Second, InAll: 30 * time.Second}
	// Takeover is for stores that hold a copy, which is served for whatever has not answered.
	Takeover = Patience{WithoutProgress: time.Second, InAll: 2 * time.Second}
)

// awaitFirstAnswers returns false if ctx ends first. With no configuration it waits for as long as it takes.
func (c *Controller) awaitFirstAnswers(ctx context.Context, source Inputs) bool {
	started := time.Now()
	for {
		snapshot, superseded := source.Latest()
		var deadline <-chan time.Time
		if snapshot.Configuration != nil {
			var left time.Duration
			c.locked(func() {
				c.plan(ctx, snapshot)
				left = c.patienceLeft(started)
			})
			if left <= 0 {
				return true
			}
			deadline = time.After(left)
		}
		select {
		case <-ctx.Done():
			return false
		case <-c.wake:
		case <-deadline:
		case <-superseded:
			if snapshot.Configuration == nil {
				started = time.Now()
			}
		}
	}
}

func (c *Controller) patienceLeft(started time.Time) time.Duration {
	waiting, progress := c.unanswered > 0, started
	for _, blindspot := range c.snapshot.Blindspots {
		waiting = waiting || blindspot.Fault == cluster.NoAnswerYet
	}
	for _, state := range c.clusters {
		waiting = waiting || state.remote.Health().Fault == cluster.NoAnswerYet
		if last := state.remote.Usage().LastProgress; last.After(progress) {
			progress = last
		}
	}
	if !waiting {
		return 0
	}
	patience := c.options.Patience
	return min(time.Until(progress.Add(patience.WithoutProgress)), time.Until(started.Add(patience.InAll)))
}

// open brings every object in line with the configuration, those of an inherited copy included.
func (c *Controller) open(term uint64) {
	c.writing, c.term, c.historyOutdated = true, term, true
	c.stores.Mirrors.Advance(term)
	c.stores.Clusters.Advance(term)
	for object := range c.stores.Mirrors.Current().Objects(store.Selection{}, "") {
		c.queue.push(object.Key())
	}
	for object := range c.stores.Clusters.Current().Objects(store.Selection{}, "") {
		c.outdated[object.Key()] = struct{}{}
	}
	c.work(math.MaxInt)
	c.publishClusters()
}
