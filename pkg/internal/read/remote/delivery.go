package remote

import (
	"time"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
)

// delivery passes one event of a feed to its consumers. Its methods need the Cluster's lock.
type delivery struct {
	feed  *sharedFeed
	event *feed.Event

	// inline has the queues that the feed's own goroutine is to work off, once it has released the lock.
	inline []inlineWork
	// mustPace is set if a list has queued an object for another goroutine.
	mustPace bool
	// cloned is a copy of the event's object, for the queues that may outlast the event.
	cloned *rawObject
}

type inlineWork struct {
	consumer *consumer
	queue    *queue
}

func (d *delivery) handle(out *notices) error {
	if d.event.Position != "" {
		d.feed.position = d.event.Position
	}
	switch f := d.feed; d.event.Type {
	case feed.ListPlanned:
		f.phase = readingList
		f.gatherIdle()
		f.choosePayer()
	case feed.ListBegan:
		d.beginList()
	case feed.Listed, feed.Changed:
		return d.passObject()
	case feed.ListEnded:
		f.live = d.event.State
		if twin := f.findTwin(); twin != nil && !twin.position.IsBefore(f.position) {
			d.goLive(out)
			twin.absorb(f)
		}
	case feed.Watching:
		f.phase, f.setback = watching, 0
		d.goLive(out)
		d.mergeWithTwin()
	default:
		d.passEnd(out)
	}
	return nil
}

func (d *delivery) beginList() {
	d.feed.setContents(d.event.Contents)
	for c := range d.feed.consumers {
		if c.queue != nil {
			c.listAlone(0) // It is still busy with the last watch, and so would not keep up with the list.
		} else {
			c.beginList()
		}
	}
}

func (d *delivery) goLive(out *notices) {
	for c := range d.feed.consumers {
		switch c.progress {
		case listing:
			d.push(c, task{event: feed.Watching, live: d.event.State})
		case listed:
			c.goLive(d.event.State, out)
		default:
			c.listAlone(0) // The feed has resumed, and this one had not finished the list.
		}
	}
}

func (d *delivery) mergeWithTwin() {
	switch f, twin := d.feed, d.feed.findTwin(); {
	case twin == nil || f.consumers.Len() == 0:
	case twin.position.IsBefore(f.position),
		!f.position.IsBefore(twin.position) && twin.consumers.Len() < f.consumers.Len():
		f.absorb(twin)
	default:
		twin.absorb(f)
	}
}

// passObject matches the object to each consumer's names before it is queued or charged.
func (d *delivery) passObject() error {
	f, isWanted := d.feed, false
	f.setContents(d.event.Contents)
	for c := range f.consumers {
		if c.subscriptionFor(d.event.Name) == nil {
			continue
		}
		isWanted = true
		d.push(c, task{event: d.event.Type, name: d.event.Name})
		if c.hasOverflowed(d.cloned) {
			c.listAlone(0)
		}
	}
	if d.event.Type == feed.Changed {
		d.mergeWithTwin()
	}
	// Objects that somebody wants reach that party's limits first.
	limit := min(f.cluster.options.MaxCacheBytes, f.cluster.budget.Budget()/8)
	if !isWanted && int64(f.contents.Objects)*feed.BytesPerObject > limit {
		return source.NoMemory
	}
	return nil
}

// push lets the feed do a task itself where that can delay nobody. That spares copying the object.
func (d *delivery) push(c *consumer, t task) {
	isCheap := c.query == d.feed.request // It is the platform's, and has no expressions.
	listsAlone := t.event != feed.Changed && d.feed.consumers.Len() == 1
	isInline := c.queue == nil && (isCheap || listsAlone)
	t.object = d.object(isInline)
	d.mustPace = d.mustPace || !isInline && t.event == feed.Listed
	switch isNew := c.push(t); {
	case isInline:
		d.inline = append(d.inline, inlineWork{c, c.queue})
	case isNew:
		c.checkDelaysAt(time.Now().Add(source.MaxLag))
		go c.work(c.queue)
	}
}

func (d *delivery) object(mayBorrow bool) *rawObject {
	read := d.event.Object
	switch {
	case read == nil:
		return nil
	case mayBorrow:
		return &rawObject{Object: read, mayNotMatch: d.event.MayNotMatch}
	case d.cloned == nil:
		d.cloned = &rawObject{Object: read.Clone(), mayNotMatch: d.event.MayNotMatch}
		d.cloned.queues = map[*share.Account]int{}
	}
	return d.cloned
}

func (d *delivery) passEnd(out *notices) {
	if d.event.Type == feed.Interrupted {
		d.feed.phase = idle
	}
	for c := range d.feed.consumers {
		switch d.event.Type {
		case feed.Interrupted:
			c.interrupt()
		case feed.Failed:
			c.fail(d.event.State.Fault, out)
		default:
			for sub := range c.owned {
				sub.noteAttempt(d.event.State.Fault)
			}
		}
	}
}
