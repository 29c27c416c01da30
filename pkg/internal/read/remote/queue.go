package remote

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
)

// A feed hands each consumer the objects as they were read, and the consumer takes its views on a goroutine of its
// own. So a costly expression delays nobody else. A consumer that cannot keep up leaves the feed, and lists by itself.

const (
	// A list waits while all its consumers have this much queued.
	pacingBytes = 128 << 10
	// A queue of several objects overflows at maxQueueBytes, or at minQueueBytes once all together have maxQueuedBytes.
	minQueueBytes, maxQueueBytes, maxQueuedBytes = 64 << 10, 8 << 20, 32 << 20
	// Any queue of a tenant overflows if all of its own have maxTenantBytes, or minTenantBytes once all together are full.
	minTenantBytes, maxTenantBytes = 2 << 20, 16 << 20
	// taskBytes is the memory of a task without its object.
	taskBytes = 200
)

// task is a feed.Event for one consumer: Listed, Watching or Changed.
type task struct {
	event    feed.EventType
	name     types.NamespacedName
	object   *rawObject
	live     source.State
	queuedAt time.Time
}

// rawObject is an object as it was read. All the queues that have it share it.
type rawObject struct {
	*payload.Object
	mayNotMatch bool
	// queues counts those of each party, which is charged once. It is nil for an object that the feed still holds.
	queues map[*share.Account]int
}

// size is 0 for nil.
func (o *rawObject) size() int64 {
	if o == nil {
		return 0
	}
	return int64(len(o.Value()))
}

// queue has the tasks of a consumer. The first is the one that is being done.
type queue struct {
	tasks []*task
	// changes has the other tasks that are Changed, by name. A later change takes the place of an earlier.
	changes map[types.NamespacedName]*task
	bytes   int64
	// lifetime ends when the queue is dropped.
	lifetime context.Context
	cancel   context.CancelFunc
}

// oldest returns the zero time for nil.
func (q *queue) oldest() time.Time {
	if q == nil {
		return time.Time{}
	}
	return q.tasks[0].queuedAt
}

// The rest of this file needs the Cluster's lock, except work, do and take.

// charge adds a task's memory to the consumer's queue and to its party, or with a sign of -1 takes it away.
func (c *consumer) charge(t *task, sign int) {
	c.queue.bytes += int64(sign) * (taskBytes + t.object.size())
	own, all := int64(taskBytes), int64(taskBytes)
	if o := t.object; o != nil && o.queues != nil {
		before, parties := o.queues[c.account], len(o.queues)
		if o.queues[c.account] += sign; before+sign == 0 {
			delete(o.queues, c.account)
		}
		if len(o.queues) != parties {
			own += o.size()
		}
		if parties == 0 || len(o.queues) == 0 {
			all += o.size()
		}
	}
	c.account.Add(share.Usage{Queued: int64(sign) * own})
	c.cluster.budget.queued.Add(int64(sign) * all)
}

// push reports whether the queue is new. The caller must then have it worked off.
func (c *consumer) push(t task) (isNew bool) {
	t.queuedAt, isNew = time.Now(), c.queue == nil
	if isNew {
		c.queue = &queue{}
		c.queue.lifetime, c.queue.cancel = context.WithCancel(context.Background())
	}
	q := c.queue
	c.charge(&t, 1)
	if earlier := q.changes[t.name]; earlier != nil && t.event == feed.Changed {
		c.charge(earlier, -1)
		earlier.object = t.object
		return false
	}
	q.tasks = append(q.tasks, &t)
	if t.event == feed.Changed && !isNew {
		if q.changes == nil {
			q.changes = map[types.NamespacedName]*task{}
		}
		q.changes[t.name] = &t
	}
	return isNew
}

// hasOverflowed takes the copy that has just been pushed, or nil.
func (c *consumer) hasOverflowed(pushed *rawObject) bool {
	const leastTasks = 3 // One is being done, and a second change of the same object may be waiting.
	q, own := c.queue, c.account.Usage().Queued
	if q == nil {
		return false
	}
	areAllFull := own > maxQueuedBytes // What tenants queue is no reason for the platform to list again.
	if c.query.Party() != share.Platform {
		areAllFull = c.cluster.budget.queued.Load() > maxQueuedBytes
		others := own - pushed.size()
		if pushed != nil && pushed.queues[c.account] == 1 &&
			(others > maxTenantBytes || others > minTenantBytes && areAllFull) {
			return true
		}
		areAllFull = areAllFull && own > minTenantBytes
	}
	return len(q.tasks) >= leastTasks && (q.bytes > maxQueueBytes || q.bytes > minQueueBytes && areAllFull)
}

func (c *consumer) pop() {
	q := c.queue
	c.charge(q.tasks[0], -1)
	q.tasks[0], q.tasks = nil, q.tasks[1:]
	if len(q.tasks) == 0 {
		c.queue = nil
	} else if next := q.tasks[0]; q.changes[next.name] == next {
		delete(q.changes, next.name)
	}
	if q.bytes <= pacingBytes/2 {
		c.feed.hasRoom.Send()
	}
}

// dropQueue also voids the task that is being done.
func (c *consumer) dropQueue() {
	if c.queue == nil {
		return
	}
	c.noteUnwatched(c.queue.oldest())
	for _, t := range c.queue.tasks {
		c.charge(t, -1)
	}
	c.queue.cancel()
	c.queue, c.isBehind = nil, false
}

// work does the tasks of a queue until that is empty or has been dropped. It holds no lock while the viewers work.
func (c *consumer) work(q *queue) {
	for {
		var t *task
		var read *rawObject
		var viewers []source.Viewer
		c.cluster.locked(func() {
			if c.queue != q {
				return
			}
			t, read = q.tasks[0], q.tasks[0].object
			if sub := c.subscriptionFor(t.name); sub != nil {
				viewers = sub.viewers
			}
		})
		if t == nil {
			return
		}
		c.do(q, t, read, viewers)
	}
}

// do keeps its turn until the mirrors have changed, so that the party pays for that too.
func (c *consumer) do(q *queue, t *task, read *rawObject, viewers []source.Viewer) {
	var taken *object
	maxBytes := c.account.Quota().Bytes
	if read != nil && len(viewers) > 0 {
		job := c.cluster.budget.processor.Start(q.lifetime, c.query.Party())
		defer job.End()
		if job.Err() == nil { // Otherwise the queue has been dropped.
			taken = c.take(read, viewers, job, maxBytes)
		}
	}
	c.cluster.change(func(out *notices) {
		switch {
		case c.queue != q:
		case taken != nil && taken.dataBytes > maxBytes: // It lacks some of its views.
			c.exceedLimit(source.TooManyBytes, out)
		default:
			c.finish(t, taken, out)
		}
	})
}

// take returns what is kept of an object. It needs no lock.
func (c *consumer) take(read *rawObject, viewers []source.Viewer, job *share.Job, maxBytes int64) *object {
	described := source.NewObject(c.query.Kind, read.Object)
	described.MayNotMatch = described.Upstream == source.Empty && read.mayNotMatch
	if c.cluster.isHost && described.Limit != source.TooLarge {
		described.Limit = source.WithinLimits // The other limits are for what is to be mirrored.
	}
	return newObject(described, read.Object, viewers, job, maxBytes)
}

func (c *consumer) finish(t *task, taken *object, out *notices) {
	var err error
	switch sub := c.subscriptionFor(t.name); {
	case t.event == feed.Watching:
		c.goLive(t.live, out)
	case sub == nil:
	case t.event == feed.Listed:
		if taken != nil {
			err = c.cluster.stage(sub, t.name, taken)
		}
	case taken != nil || sub.objects[keyOf(t.name)] != nil:
		if err = c.cluster.put(sub, t.name, taken); err == nil {
			out.add(notice{query: sub.query, objects: []types.NamespacedName{t.name}})
		}
	}
	if err != nil {
		c.exceedLimit(cluster.Classify(err), out)
		return
	}
	c.pop()
	c.checkCaughtUp(out)
}
