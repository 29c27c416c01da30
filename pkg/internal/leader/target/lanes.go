package target

import (
	"context"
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

	// DefaultBytesPerSecond is that of all writes together. burstSeconds of it may be written at once.
	DefaultBytesPerSecond, burstSeconds = 1 << 20, 32
	// Writes of over largeBytes wait for their bytes one at a time, so that a small one waits for one of them at most.
	largeBytes = 64 << 10
	// A withdrawal of up to smallBytes waits for no other's bytes. Later writes wait for its.
	smallBytes = 4 << 10
	// objectBytes is what the host stores for a target without keys and annotations.
	objectBytes = 1 << 10

	firstBackoff, maxBackoff = 250 * time.Millisecond, 30 * time.Second
)

// lane is a queue with a rate of its own, so that what is in one never waits for another.
type lane struct {
	queue            workqueue.TypedDelayingInterface[key]
	limiter          *rate.Limiter
	workers          int
	isForWithdrawals bool
}

type lanes struct {
	// quiet and hot are for updates, and bulk for creations and deletions.
	quiet, hot, bulk, large, retries *lane
	// The platform's withdrawals may be in any number of namespaces, so the tenants' have lanes of their own.
	platform, tenants withdrawalLanes
	// bytes is shared by all.
	bytes *rate.Limiter
}

// withdrawalLanes has one for those of up to smallBytes, and one for the rest.
type withdrawalLanes struct{ small, larger *lane }

func newLanes(bytesPerSecond int) lanes {
	newLane := func(perSecond, workers int) *lane {
		queue := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{
			Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Queue: &roundRobin{keys: map[string][]key{}}}),
		})
		return &lane{queue: queue, limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond), workers: workers}
	}
	withdrawals := func() withdrawalLanes {
		small, larger := newLane(100, workersPerLane), newLane(100, 1)
		small.isForWithdrawals, larger.isForWithdrawals = true, true
		return withdrawalLanes{small, larger}
	}
	return lanes{
		platform: withdrawals(), tenants: withdrawals(),
		quiet: newLane(100, workersPerLane), hot: newLane(50, workersPerLane),
		bulk: newLane(100, workersPerLane), large: newLane(50, 1), retries: newLane(20, workersPerLane),
		bytes: rate.NewLimiter(rate.Limit(bytesPerSecond), burstSeconds*bytesPerSecond),
	}
}

func (l *lanes) all() []*lane {
	return []*lane{
		l.platform.small, l.platform.larger, l.tenants.small, l.tenants.larger, l.quiet, l.hot, l.bulk, l.large, l.retries,
	}
}

func (l *lanes) choose(t *target, f *facts, d *decision) *lane {
	withdrawals := l.platform
	if f.owner.DeclaredBy != "" {
		withdrawals = l.tenants
	}
	switch isUrgent := d.isWithdrawal && !t.failedToWithdraw && (t.refused == leave || d.action != t.refused); {
	case isUrgent && f.bytesFor(d) > smallBytes:
		return withdrawals.larger
	case isUrgent:
		return withdrawals.small
	case f.bytesFor(d) > largeBytes:
		return l.large
	case t.failures > 0:
		return l.retries
	case f.seen == nil || d.action == remove:
		return l.bulk
	case time.Since(t.lastWrite) < hotFor:
		return l.hot
	default:
		return l.quiet
	}
}

func (l *lanes) wait(ctx context.Context, in *lane, bytes int) error {
	if err := in.limiter.Wait(ctx); err != nil || bytes == 0 {
		return err
	}
	if in.isForWithdrawals && bytes <= smallBytes {
		l.charge(bytes)
		return nil
	}
	return l.bytes.WaitN(ctx, min(bytes, l.bytes.Burst()))
}

// charge is for a write that has turned out larger than what it waited for. Later writes wait for the difference.
func (l *lanes) charge(bytes int) {
	if bytes > 0 {
		l.bytes.ReserveN(time.Now(), min(bytes, l.bytes.Burst()))
	}
}

// bytesFor estimates what an action adds to the host's etcd, which keeps each version whole for minutes.
func (f *facts) bytesFor(d *decision) int {
	bytes := objectBytes
	for _, value := range d.next.Annotations {
		bytes += len(value)
	}
	switch {
	case d.action == write, d.action == replace:
		return bytes + d.holder.measure().Bytes
	case d.action == amend && len(d.hidden) < len(f.seen.Keys):
		return bytes + f.seen.Bytes
	case d.action == amend:
		return bytes
	default:
		return 0
	}
}

// roundRobin is a workqueue.Queue in which namespaces take turns.
type roundRobin struct {
	turns []string
	keys  map[string][]key
	count int
}

func (*roundRobin) Touch(key)  {}
func (r *roundRobin) Len() int { return r.count }

func (r *roundRobin) Push(k key) {
	if r.keys[k.namespace] == nil {
		r.turns = append(r.turns, k.namespace)
	}
	r.keys[k.namespace], r.count = append(r.keys[k.namespace], k), r.count+1
}

func (r *roundRobin) Pop() key {
	namespace := r.turns[0]
	keys := r.keys[namespace]
	if r.turns, r.count = r.turns[1:], r.count-1; len(keys) == 1 {
		delete(r.keys, namespace)
	} else {
		r.turns, r.keys[namespace] = append(r.turns, namespace), keys[1:]
	}
	return keys[0]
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
