package target

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
)

const (
	workersPerLane = 4
	// One target's changes are written at once up to the burst, and beyond that gathered.
	writesPerTarget, burstPerTarget = 2, 10
	// hotFor is how long a target counts as hot after a write.
	hotFor = 10 * time.Second

	firstBackoff, maxBackoff = 250 * time.Millisecond, 30 * time.Second
)

// lane is a queue with a rate of its own, so that what is in one never waits for another.
type lane struct {
	queue   workqueue.TypedDelayingInterface[key]
	limiter *rate.Limiter
}

type lanes struct {
	// quiet and hot are for updates, and bulk for creations and deletions.
	quiet, hot, bulk, retries *lane
}

func newLanes() lanes {
	newLane := func(perSecond int) *lane {
		return &lane{workqueue.NewTypedDelayingQueue[key](), rate.NewLimiter(rate.Limit(perSecond), perSecond)}
	}
	return lanes{quiet: newLane(100), hot: newLane(50), bulk: newLane(100), retries: newLane(20)}
}

func (l *lanes) all() []*lane { return []*lane{l.quiet, l.hot, l.bulk, l.retries} }

func (l *lanes) choose(t *target, isUpdate bool) *lane {
	switch {
	case t.failures > 0:
		return l.retries
	case !isUpdate:
		return l.bulk
	case time.Since(t.lastWrite) < hotFor:
		return l.hot
	default:
		return l.quiet
	}
}

func backoff(failures int) time.Duration {
	const doublings = 7
	return min(firstBackoff<<min(failures-1, doublings), maxBackoff)
}

func drain(queue workqueue.TypedInterface[key], handle func(key)) {
	for {
		k, isStopped := queue.Get()
		if isStopped {
			return
		}
		handle(k)
		queue.Done(k)
	}
}
