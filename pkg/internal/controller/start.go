package controller

import (
	"context"
	"slices"
	"time"

	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/source"
)

// StartTimeout is how long a Controller waits for first answers, so that clients do not see data come and go.
type StartTimeout struct {
	WithoutProgress, Total time.Duration
}

var (
	// ColdStart is for an empty store.
	ColdStart = StartTimeout{WithoutProgress: 5 * time.Second, Total: 30 * time.Second}
	// Takeover is for a store that holds a copy, which is served for whatever has not answered.
	Takeover = StartTimeout{WithoutProgress: time.Second, Total: 2 * time.Second}
)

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
	timeout := c.options.StartTimeout
	return min(time.Until(progress.Add(timeout.WithoutProgress)), time.Until(started.Add(timeout.Total)))
}
