package remote

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
)

const (
	// blipGrace is how long a new fault has to last before it is reported.
	blipGrace = 3200 * time.Millisecond
	// blipOvertime is added for an attempt that is under way and getting answers. Both together stay under 5 s.
	blipOvertime = time.Second
	// Each wait is between half of its backoff and all of it, which spreads reconnections out.
	minBackoff = 500 * time.Millisecond
	maxBackoff = 8 * time.Second
)

// task is work that goes on for as long as a cluster lets it.
type task interface {
	// attempt calls succeeded once it works, and returns when it no longer does.
	attempt(ctx context.Context, s *session, succeeded func()) error
	// report publishes a fault.
	report(fault cluster.Fault)
	// denialPause returns the least wait after the cluster has refused an attempt.
	denialPause() time.Duration
}

// keepTrying runs a task until ctx ends. A receive on hurry cuts a wait short.
func (c *Cluster) keepTrying(ctx context.Context, t task, hurry <-chan struct{}) {
	faults := &faultFilter{cluster: c, report: t.report, reported: cluster.NoAnswerYet}
	defer faults.succeeded()
	for backoff := minBackoff; ; {
		s, started, worked := c.currentSession(), time.Now(), false
		faults.attempting(started)
		err := s.run(ctx, func(ctx context.Context) error {
			return t.attempt(ctx, s, func() { worked = true; faults.succeeded() })
		})
		fault, rotated := cluster.Classify(err), s.lifetime.Err() != nil
		switch {
		case ctx.Err() != nil:
			return
		case rotated:
			faults.interrupted()
			backoff = minBackoff
			continue
		}

		if doubtful := faults.failed(fault); doubtful || worked {
			backoff = minBackoff
		} else {
			backoff = min(2*backoff, maxBackoff)
		}
		wait := max(backoff/2-time.Since(started), 0) + rand.N(backoff/2)
		if fault.Reason == v1alpha1.ReasonLimitExceeded && !worked {
			wait = max(wait, 10*time.Since(started)) // Each try reads up to the limit.
		}
		if isDenial(fault) {
			wait = max(wait, t.denialPause())
		}
		select {
		case <-ctx.Done():
			return
		case <-s.lifetime.Done():
		case <-hurry:
		case <-time.After(wait):
		}
	}
}

// faultFilter holds back a change of state until it has lasted for blipGrace.
type faultFilter struct {
	cluster *Cluster
	report  func(cluster.Fault)

	mu       sync.Mutex
	reported cluster.Fault
	// While doubt is set, latest is waiting to be reported.
	doubt        *time.Timer
	doubtSince   time.Time
	latest       cluster.Fault
	attemptSince time.Time
}

func (f *faultFilter) attempting(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attemptSince = now
}

func (f *faultFilter) succeeded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reported = cluster.Fault{}
	f.endDoubt()
}

// interrupted is for an attempt that was ended from this side.
func (f *faultFilter) interrupted() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reported == (cluster.Fault{}) && f.doubt == nil {
		f.beginDoubt(cluster.NoAnswer)
	}
}

// failed reports whether the fault is being held back.
func (f *faultFilter) failed(fault cluster.Fault) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attemptSince = time.Time{}
	switch {
	case f.reported == cluster.NoAnswerYet, fault.Reason == f.reported.Reason,
		fault == errFrozen, fault.Reason == v1alpha1.ReasonLimitExceeded,
		f.doubt != nil && time.Since(f.doubtSince) >= blipGrace:
		f.publish(fault)
	case f.doubt == nil:
		f.beginDoubt(fault)
	default:
		f.latest = fault
	}
	return f.doubt != nil
}

func (f *faultFilter) beginDoubt(fault cluster.Fault) {
	f.latest, f.doubtSince = fault, time.Now()
	var timer *time.Timer
	timer = time.AfterFunc(blipGrace, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		switch progress := f.cluster.lastProgress.get(); {
		case f.doubt != timer:
		case !f.attemptSince.IsZero() && progress.After(f.attemptSince) && time.Since(progress) < blipGrace:
			timer.Reset(minBackoff) // A long list is no outage, though maxUnwatched still applies.
		case !f.attemptSince.IsZero() && f.cluster.lastContact.get().After(f.attemptSince) && time.Since(f.doubtSince) < blipGrace+blipOvertime:
			timer.Reset(blipOvertime / 4)
		default:
			f.publish(f.latest)
		}
	})
	f.doubt = timer
}

func (f *faultFilter) endDoubt() {
	if f.doubt != nil {
		f.doubt.Stop()
		f.doubt = nil
	}
}

func (f *faultFilter) publish(fault cluster.Fault) {
	f.endDoubt()
	// A timeout in the middle of an outage says nothing new.
	if fault != cluster.NoAnswer || f.reported.Reason != fault.Reason {
		f.reported = fault
	}
	f.report(f.reported)
}
