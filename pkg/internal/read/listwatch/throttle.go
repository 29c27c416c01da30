package listwatch

import (
	"context"
	"sync"
	"time"
)

const (
	// maxThrottleWait is how long requests wait in silence. A healthy server answers 429 for a few seconds while it
	// starts or stops, or fills its cache for a kind that nobody has read yet.
	maxThrottleWait = 10 * time.Second
	// wholeCluster is the key of a pause that applies to every resource.
	wholeCluster = ""
)

// throttle holds back all requests for a resource that got a Retry-After. Once a second resource gets one too,
// it holds back all of the cluster's.
type throttle struct {
	// mu guards pauses.
	mu     sync.Mutex
	pauses map[string]pause // by request.resource, or wholeCluster
}

type pause struct {
	// since is when the server began to refuse, with no success after it.
	since, until time.Time
	cause        *statusError
}

func (t *throttle) record(resource string, failure *statusError) {
	if failure.retryAfter == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses == nil {
		t.pauses = map[string]pause{}
	}
	for other, p := range t.pauses {
		if failure.overloaded && p.cause.overloaded && other != resource && time.Now().Before(p.until) {
			t.extend(wholeCluster, failure)
			break
		}
	}
	t.extend(resource, failure)
}

func (t *throttle) extend(key string, failure *statusError) {
	p, found := t.pauses[key]
	if !found {
		p.since = time.Now()
	}
	if failure.retryAt.After(p.until) {
		p.until, p.cause = failure.retryAt, failure
	}
	t.pauses[key] = p
}

// reset forgets the pauses that have ended, after a request has succeeded.
func (t *throttle) reset(resource string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range [...]string{resource, wholeCluster} {
		if time.Now().After(t.pauses[key].until) {
			delete(t.pauses, key)
		}
	}
}

// longest returns the pause that holds the resource back the longest. It may have ended.
func (t *throttle) longest(resource string) pause {
	t.mu.Lock()
	defer t.mu.Unlock()
	own, all := t.pauses[resource], t.pauses[wholeCluster]
	if own.until.After(all.until) {
		return own
	}
	return all
}

// wait returns once a request may be sent. If that is too far off, it returns the refusal at once.
func (t *throttle) wait(ctx context.Context, resource string, deadline time.Time) error {
	for {
		p := t.longest(resource)
		left := time.Until(p.until)
		if left <= 0 {
			return nil
		}
		if p.until.After(deadline) || p.until.Sub(p.since) > maxThrottleWait {
			return p.cause
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return p.cause
		}
	}
}
