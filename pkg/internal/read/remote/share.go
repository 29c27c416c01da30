package remote

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
)

// Each consumer starts a feed of its own, so that a newcomer waits for nobody and disturbs nobody. Feeds with the same
// request then become one, in two ways. One that is about to list takes along the consumers of those that have not
// begun to. And two that have reported the same versions of the same objects need only one watch from there on.
// That is the one that has read further, or its consumers would be told of changes that they are past.

const (
	// A consumer that has had to leave its feed waits between these times before it lists by itself.
	minRetryDelay, maxRetryDelay = 250 * time.Millisecond, 6 * time.Second
	// retryMemory is how long after that wait another failure still makes the next one longer.
	retryMemory = 30 * time.Second
)

// sharedFeed is the feed.Handler that passes one feed's events to its consumers. The Cluster's lock guards it, and
// every method but those of feed.Handler needs that lock.
type sharedFeed struct {
	cluster *Cluster
	request source.Query
	stop    context.CancelFunc
	// hasRoom is sent when a queue has become short, or has left.
	hasRoom notify.Signal

	consumers sets.Set[*consumer]
	// payer is one of them. Its party and its account pay for the feed.
	payer  atomic.Pointer[consumer]
	charge share.Charge
	phase  phase
	// setback is the retry delay of consumers that have had to leave another feed, until this one has a watch.
	// Only those that have been as slow list together.
	setback time.Duration
	// live, position and contents are those of the last event.
	live     source.State
	position feed.Position
	contents feed.Contents
}

type phase int

const (
	idle phase = iota
	readingList
	watching
)

// startFeed gives a consumer a feed of its own. One that has had to leave another begins with a delay.
func (c *Cluster) startFeed(first *consumer, delay time.Duration) {
	ctx, stop := context.WithCancel(c.lifetime)
	f := &sharedFeed{
		cluster: c, request: first.query.Request(), stop: stop, hasRoom: notify.NewSignal(),
		consumers: sets.New(first), setback: first.retry.delay,
	}
	f.setPayer(first)
	first.feed, c.feeds[f.request] = f, append(c.feeds[f.request], f)
	go func() {
		select {
		case <-time.After(delay):
			c.client.Run(ctx, f.request, f)
		case <-ctx.Done():
		}
	}()
}

// remove stops the feed with its last consumer.
func (f *sharedFeed) remove(c *consumer) {
	f.hasRoom.Send()
	if !f.consumers.Has(c) {
		return
	}
	if f.consumers.Delete(c).Len() > 0 {
		if f.payer.Load() == c {
			f.choosePayer()
		}
		return
	}
	f.stop()
	f.setContents(feed.Contents{})
	all := f.cluster.feeds
	all[f.request] = slices.DeleteFunc(all[f.request], func(other *sharedFeed) bool { return other == f })
	if len(all[f.request]) == 0 {
		delete(all, f.request)
	}
}

func (f *sharedFeed) absorb(other *sharedFeed) {
	payer := other.payer.Load()
	if byWeight(payer, f.payer.Load()) < 0 {
		f.setPayer(payer)
	}
	move := func(c *consumer) {
		other.remove(c)
		c.feed = f
		f.consumers.Insert(c)
	}
	for c := range other.consumers {
		if c != payer { // It goes last, so that no other is chosen meanwhile.
			move(c)
		}
	}
	move(payer)
}

// byWeight puts the platform first, and then the tenants with the fewest consumers. The first pays for a shared feed,
// so that it never waits behind the rest of a busier party's work.
func byWeight(a, b *consumer) int {
	weight := func(c *consumer) int {
		if c.query.Party() == share.Platform {
			return 0
		}
		return c.cluster.consumers[c.query.Party()]
	}
	return cmp.Compare(weight(a), weight(b))
}

func (f *sharedFeed) choosePayer() { f.setPayer(slices.MinFunc(f.consumers.UnsortedList(), byWeight)) }

// reviewPayers is for parties that may have become busier.
func (c *Cluster) reviewPayers(parties sets.Set[share.Party]) {
	for _, feeds := range c.feeds {
		for _, f := range feeds {
			if f.consumers.Len() > 1 && parties.Has(f.Party()) {
				f.choosePayer()
			}
		}
	}
}

func (f *sharedFeed) setPayer(next *consumer) {
	contents := f.contents
	f.setContents(feed.Contents{})
	f.payer.Store(next)
	f.charge.Account = next.account
	f.setContents(contents)
}

func (f *sharedFeed) setContents(next feed.Contents) {
	f.charge.Set(share.Usage{Memory: int64(next.Objects) * feed.BytesPerObject})
	f.contents = next
}

// Party implements feed.Handler.
func (f *sharedFeed) Party() share.Party { return f.payer.Load().query.Party() }

// Urgency implements feed.Handler.
func (f *sharedFeed) Urgency() (urgency feed.Urgency) {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	isNeeded := false
	for c := range f.consumers {
		own := c.urgency()
		urgency, isNeeded = max(urgency, own), isNeeded || own != feed.Optional
	}
	if isNeeded {
		return min(urgency, feed.Replacing)
	}
	return urgency
}

// Handle implements feed.Handler.
func (f *sharedFeed) Handle(ctx context.Context, event *feed.Event) (err error) {
	if event.Type == feed.ListPlanned {
		f.cluster.awaitPlanning() // Queries that are set together share their first list.
	}
	d := delivery{feed: f, event: event}
	f.cluster.change(func(out *notices) {
		if f.consumers.Len() > 0 {
			err = d.handle(out)
		}
	})
	for _, own := range d.inline {
		own.consumer.work(own.queue)
	}
	for d.mustPace && f.allQueuesAreLong() {
		select {
		case <-f.hasRoom:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

// allQueuesAreLong takes the lock. It makes a list go at the pace of its fastest consumer.
func (f *sharedFeed) allQueuesAreLong() bool {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for c := range f.consumers {
		if c.queue == nil || c.queue.bytes < pacingBytes {
			return false
		}
	}
	return true
}

// gatherIdle takes along the consumers of the feeds that would otherwise make the same list.
func (f *sharedFeed) gatherIdle() {
	for _, other := range slices.Clone(f.cluster.feeds[f.request]) {
		// A feed that has never listed reports its first fault at once, where another would wait for it to last.
		if other != f && other.phase == idle && other.setback == f.setback &&
			(f.live.EverListed() || !other.live.EverListed()) {
			f.absorb(other)
		}
	}
}

// findTwin returns another feed that has a watch and has reported just what this one has, or nil.
func (f *sharedFeed) findTwin() *sharedFeed {
	for _, other := range f.cluster.feeds[f.request] {
		if other != f && other.phase == watching && other.contents == f.contents && other.live == f.live {
			return other
		}
	}
	return nil
}

// retry is what a consumer remembers of having had to leave a feed.
type retry struct {
	listBegan, lastAt time.Time
	delay             time.Duration
}

// listAlone takes a consumer from its feed, which it can no longer follow. It waits for at least pause.
func (c *consumer) listAlone(pause time.Duration) {
	c.dropQueue()
	c.interrupt()
	c.progress = unlisted
	c.feed.remove(c)
	r := &c.retry
	if time.Since(r.lastAt) > retryMemory {
		r.delay = 0
	}
	r.delay = min(max(2*r.delay, minRetryDelay), maxRetryDelay)
	pause = max(pause, wait.Jitter(r.delay, 1.0/3))
	r.lastAt = time.Now().Add(pause)
	c.cluster.startFeed(c, pause)
}

// exceedLimit fails the consumer alone, whoever shares its feed.
func (c *consumer) exceedLimit(fault source.Fault, out *notices) {
	var pause time.Duration
	if c.progress == listing {
		pause = 10 * time.Since(c.retry.listBegan) // Each try reads up to the limit.
	}
	for sub := range c.owned {
		sub.noteAttempt(fault)
	}
	c.fail(fault, out)
	c.listAlone(pause)
}
