package remote

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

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
	// queues counts them, so that the server is charged once.
	queues int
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
}

// oldest returns the zero time for nil.
func (q *queue) oldest() time.Time {
	if q == nil {
		return time.Time{}
	}
	return q.tasks[0].queuedAt
}

// The rest of this file needs the Cluster's lock, except work.

// charge adds a task's memory to the consumer's queue and to the server's total, or with a sign of -1 takes it away.
func (c *consumer) charge(t *task, sign int) {
	c.queue.bytes += int64(sign) * (taskBytes + t.object.size())
	bytes := int64(taskBytes)
	if o := t.object; o != nil {
		before := o.queues
		if o.queues += sign; before == 0 || o.queues == 0 {
			bytes += o.size()
		}
	}
	c.cluster.budget.queued.Add(int64(sign) * bytes)
}

// push reports whether the queue is new. The caller must then have it worked off.
func (c *consumer) push(t task) (isNew bool) {
	t.queuedAt, isNew = time.Now(), c.queue == nil
	if isNew {
		c.queue = &queue{}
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

func (c *consumer) hasOverflowed() bool {
	q := c.queue
	const leastTasks = 3 // One is being done, and a second change of the same object may be waiting.
	return q != nil && len(q.tasks) >= leastTasks &&
		(q.bytes > maxQueueBytes || q.bytes > minQueueBytes && c.cluster.budget.queued.Load() > maxQueuedBytes)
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
	c.queue, c.isBehind = nil, false
}

// work does the tasks of a queue until that is empty or has been dropped. It holds no lock while the viewers work.
func (c *consumer) work(q *queue) {
	for {
		var t *task
		var viewers []source.Viewer
		c.cluster.locked(func() {
			if c.queue != q {
				return
			}
			t = q.tasks[0]
			if sub := c.subscriptionFor(t.name); sub != nil {
				viewers = sub.viewers
			}
		})
		if t == nil {
			return
		}
		taken := c.take(t.object, viewers)
		c.cluster.change(func(out *notices) {
			if c.queue == q {
				c.finish(t, taken, out)
			}
		})
	}
}

// take returns what is kept of an object, or nil if it is gone or has no viewer. It needs no lock.
func (c *consumer) take(read *rawObject, viewers []source.Viewer) *object {
	if read == nil || len(viewers) == 0 {
		return nil
	}
	described := source.NewObject(c.query.Kind, read.Object)
	described.MayNotMatch = described.Upstream == source.Empty && read.mayNotMatch
	if described.Limit == source.TooDeep && c.cluster.isHost {
		described.Limit = source.WithinLimits // The server reads its own targets to keep them, not to mirror them.
	}
	return newObject(described, read.Object, viewers)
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
