package feed

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

const (
	// faultDelay is how long a new fault has to last before it is reported.
	faultDelay = 3200 * time.Millisecond
	// faultDelayExtra is added for an attempt that is under way and getting answers. Together they stay under 5 s.
	faultDelayExtra = time.Second
	// Each wait is between half of its backoff and all of it, which spreads reconnections out.
	minBackoff = 500 * time.Millisecond
	maxBackoff = 8 * time.Second
)

// task is work that goes on for as long as a cluster lets it.
type task interface {
	// attempt calls succeeded once it works, and returns when it no longer does.
	attempt(ctx context.Context, s *listwatch.Session, succeeded func()) error
	// report publishes a fault.
	report(fault source.Fault)
	// awaitRetryTurn follows the backoff, after the cluster has refused an attempt.
	awaitRetryTurn(ctx context.Context)
}

// keepTrying runs a task until ctx ends. A receive on retryNow cuts a wait short.
func (c *Client) keepTrying(ctx context.Context, t task, retryNow <-chan struct{}) {
	if begin := c.connection.Begin; begin != nil {
		select {
		case <-begin:
		case <-ctx.Done():
			return
		}
	}
	faults := &debouncer{client: c, report: t.report, reported: source.NoAnswerYet}
	defer faults.succeeded()
	for backoff := minBackoff; ; {
		s, started, worked := c.connection.Session(), time.Now(), false
		faults.attempting(started)
		err := s.Run(ctx, func(ctx context.Context) error {
			return t.attempt(ctx, s, func() {
				worked = true
				faults.succeeded()
			})
		})
		if ctx.Err() != nil {
			return
		}
		if s.Lifetime().Err() != nil { // The credentials have changed.
			faults.interrupted()
			backoff = minBackoff
			continue
		}

		fault := cluster.Classify(err)
		delayed := faults.failed(fault)
		backoff = min(2*backoff, maxBackoff)
		if delayed || worked {
			backoff = minBackoff
		}
		wait := max(backoff/2-time.Since(started), 0) + rand.N(backoff/2)
		if fault.Reason == v1alpha1.ReasonLimitExceeded && !worked {
			wait = max(wait, 10*time.Since(started)) // Each try reads up to the limit.
		}
		wait += max(time.Until(listwatch.RetryAt(err)), 0)
		isDenied := fault.Reason == v1alpha1.ReasonForbidden || fault.Reason == v1alpha1.ReasonKindNotServed
		if !awaitRetry(ctx, s, wait, retryNow) {
			return
		}
		if isDenied {
			_ = s.Run(ctx, func(ctx context.Context) error { // New credentials end the wait.
				t.awaitRetryTurn(ctx)
				return nil
			})
		}
	}
}

// awaitRetry reports false if ctx ends first.
func awaitRetry(ctx context.Context, s *listwatch.Session, wait time.Duration, retryNow <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-s.Lifetime().Done():
	case <-retryNow:
	case <-time.After(wait):
	}
	return true
}

// debouncer holds back a change of state until it has lasted for faultDelay.
type debouncer struct {
	client *Client
	report func(source.Fault)

	// mu guards the fields below. It is held while report runs, which keeps reports in order.
	mu       sync.Mutex
	reported source.Fault
	// While timer is set, pending has been waiting to be reported since pendingSince.
	timer        *time.Timer
	pending      source.Fault
	pendingSince time.Time
	// attemptSince is zero between attempts.
	attemptSince time.Time
}

func (d *debouncer) attempting(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.attemptSince = now
}

func (d *debouncer) succeeded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reported = source.Fault{}
	d.stopTimer()
}

// interrupted is for an attempt that was ended from this side.
func (d *debouncer) interrupted() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reported == (source.Fault{}) && d.timer == nil {
		d.delay(cluster.NoAnswer)
	}
}

// failed reports whether the fault is being held back.
func (d *debouncer) failed(fault source.Fault) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.attemptSince = time.Time{}
	switch {
	case d.reported == source.NoAnswerYet, fault.Reason == d.reported.Reason,
		fault == errFrozen, fault.Reason == v1alpha1.ReasonLimitExceeded,
		d.timer != nil && time.Since(d.pendingSince) >= faultDelay:
		d.publish(fault)
	case d.timer == nil:
		d.delay(fault)
	default:
		d.pending = fault
	}
	return d.timer != nil
}

func (d *debouncer) delay(fault source.Fault) {
	d.pending, d.pendingSince = fault, time.Now()
	var timer *time.Timer
	timer = time.AfterFunc(faultDelay, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		switch {
		case d.timer != timer:
		case d.attemptMaySucceed():
			timer.Reset(faultDelayExtra / 4)
		default:
			d.publish(d.pending)
		}
	})
	d.timer = timer
}

// attemptMaySucceed reports whether the attempt that is under way deserves more time.
func (d *debouncer) attemptMaySucceed() bool {
	if d.attemptSince.IsZero() {
		return false
	}
	// A long list is no outage, though the Handler may find that it takes too long.
	progress := d.client.lastProgress.Get()
	if progress.After(d.attemptSince) && time.Since(progress) < faultDelay {
		return true
	}
	return d.client.connection.LastContact.Get().After(d.attemptSince) &&
		time.Since(d.pendingSince) < faultDelay+faultDelayExtra
}

func (d *debouncer) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

func (d *debouncer) publish(fault source.Fault) {
	d.stopTimer()
	// A timeout in the middle of an outage says nothing new.
	if fault != cluster.NoAnswer || d.reported.Reason != fault.Reason {
		d.reported = fault
	}
	d.report(d.reported)
}
