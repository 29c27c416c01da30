package remote

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
)

// maxUnwatched is the longest that objects count as live without a watch, however well a list is going.
const maxUnwatched = 12 * time.Second

var errSlowList = source.Unreachable("there is no watch while a slow list runs")

// consumer writes what a feed reads to the subscriptions of one party.
// The Cluster's lock guards all that changes in it, and every method needs that lock unless it says otherwise.
type consumer struct {
	cluster *Cluster
	query   source.Query
	account *share.Account
	// isForNames is set if the query is a whole namespace, read for some named objects in it.
	isForNames bool
	// subscriptions is by Query.Name. The consumer writes only to those that it owns: those that point back to it.
	subscriptions map[string]*subscription

	feed     *sharedFeed
	progress progress
	// queue is nil while there is nothing to do.
	queue *queue
	retry retry

	// unwatchedSince is zero while a watch follows a list that has been committed.
	unwatchedSince time.Time
	// isBehind is set once the queue has lagged for source.MaxLag, until it has caught up.
	isBehind bool
	// watchdog calls checkDelays at watchdogAt, unless that is zero.
	watchdog   *time.Timer
	watchdogAt time.Time
}

// progress is how far a consumer has come with its feed's last list.
type progress int

const (
	unlisted progress = iota
	listing
	listed
)

func (c *Cluster) startConsumer(query source.Query, subscriptions map[string]*subscription, isForNames bool) *consumer {
	next := &consumer{cluster: c, query: query, subscriptions: subscriptions, isForNames: isForNames}
	next.account = c.budget.Account(query.Party())
	c.consumers[query.Party()]++
	next.noteUnwatched(time.Now())
	c.startFeed(next, 0)
	return next
}

func (c *consumer) stop() {
	c.dropQueue()
	c.feed.remove(c)
	all, party := c.cluster.consumers, c.query.Party()
	if all[party]--; all[party] <= 0 {
		delete(all, party)
	}
	c.unwatchedSince = time.Time{}
	c.watchdog.Stop()
}

// subscriptionFor returns nil for an object that the consumer has not asked for.
func (c *consumer) subscriptionFor(object types.NamespacedName) *subscription {
	name := c.query.Name
	if c.isForNames {
		name = object.Name
	}
	if sub := c.subscriptions[name]; sub != nil && sub.consumer == c {
		return sub
	}
	return nil
}

// owned yields the subscriptions that the consumer may write to.
func (c *consumer) owned(yield func(*subscription) bool) {
	for _, sub := range c.subscriptions {
		if sub.consumer == c && !yield(sub) {
			return
		}
	}
}

// urgency is that of a feed with no other consumer.
func (c *consumer) urgency() feed.Urgency {
	if !c.isForNames {
		return feed.Normal
	}
	ownsAll, othersAreLive := true, true
	for _, sub := range c.subscriptions {
		ownsAll = ownsAll && sub.consumer == c
		othersAreLive = othersAreLive && sub.consumer != c && sub.state.Live()
	}
	switch {
	case ownsAll:
		return feed.Urgent
	case othersAreLive:
		return feed.Optional
	default:
		return feed.Replacing
	}
}

// beginList takes over the objects that other consumers have kept current until now.
func (c *consumer) beginList() {
	c.progress, c.retry.listBegan = listing, time.Now()
	for _, sub := range c.subscriptions {
		if sub.consumer != c {
			c.cluster.handOver(sub, c)
			c.unwatchedSince = time.Time{}
		}
	}
	c.noteUnwatched(time.Now())
	for sub := range c.owned {
		c.inheritUnwatched(sub)
	}
}

// inheritUnwatched keeps one reload after another from starting the clock of maxUnwatched again.
func (c *consumer) inheritUnwatched(sub *subscription) {
	isTrusted := sub.state.Live() || sub.state.Fault == source.NoAnswerYet && !sub.state.Overdue
	if isTrusted && !sub.unwatchedSince.IsZero() {
		c.noteUnwatched(sub.unwatchedSince)
	}
}

// interrupt gives up a list that has not been committed. Changes that are queued are still true, and are applied.
func (c *consumer) interrupt() {
	c.noteUnwatched(time.Now())
	if c.progress != listing {
		return
	}
	c.progress = unlisted
	c.dropQueue()
	for sub := range c.owned {
		c.cluster.dropStaged(sub)
	}
}

// goLive commits the list, if there has been one since the last time.
func (c *consumer) goLive(live source.State, out *notices) {
	if c.isBehind {
		live.Fault = source.Behind
	}
	for sub := range c.owned {
		if c.progress == listing {
			out.add(c.cluster.commit(sub, live))
		} else {
			out.add(sub.revive(live))
		}
	}
	c.progress, c.unwatchedSince = listed, time.Time{}
}

func (c *consumer) fail(fault source.Fault, out *notices) {
	for sub := range c.owned {
		if c.isForNames && fault.Reason == v1alpha1.ReasonForbidden {
			c.cluster.startOwnConsumer(sub) // Its own name may still be allowed.
		} else {
			out.add(c.cluster.fail(sub, fault))
		}
	}
}

// noteUnwatched starts the clock of maxUnwatched, unless it has been running for longer.
func (c *consumer) noteUnwatched(since time.Time) {
	if c.unwatchedSince.IsZero() || since.Before(c.unwatchedSince) {
		c.unwatchedSince = since
		c.checkDelaysAt(since.Add(maxUnwatched))
	}
}

func (c *consumer) checkDelaysAt(at time.Time) {
	switch {
	case c.watchdog == nil:
		c.watchdog = time.AfterFunc(time.Until(at), func() { c.cluster.change(c.checkDelays) })
	case c.watchdogAt.IsZero() || at.Before(c.watchdogAt):
		c.watchdog.Reset(time.Until(at))
	default:
		return
	}
	c.watchdogAt = at
}

// checkDelays takes back the state live from objects that may have been missing a change for too long.
func (c *consumer) checkDelays(out *notices) {
	c.watchdogAt = time.Time{}
	isPast := func(since time.Time, limit time.Duration) bool {
		if !since.IsZero() && time.Since(since) < limit {
			c.checkDelaysAt(since.Add(limit))
			return false
		}
		return !since.IsZero()
	}
	c.isBehind = c.isBehind || isPast(c.queue.oldest(), source.MaxLag)
	if isUnwatched := isPast(c.unwatchedSince, maxUnwatched); !isUnwatched && !c.isBehind {
		return
	}
	fault := errSlowList
	if c.isBehind {
		fault = source.Behind
	}
	for sub := range c.owned {
		switch {
		case sub.state.Live():
			out.add(c.cluster.fail(sub, fault))
		case sub.state.Fault == source.NoAnswerYet && !sub.state.Overdue:
			sub.state.Overdue = true
			out.add(notice{query: sub.query, stateChanged: true})
		}
	}
}

// checkCaughtUp ends isBehind once the lag is well under the limit, so that the state does not flap.
func (c *consumer) checkCaughtUp(out *notices) {
	if oldest := c.queue.oldest(); !c.isBehind || !oldest.IsZero() && time.Since(oldest) > source.MaxLag/2 {
		return
	}
	c.isBehind = false
	c.checkDelaysAt(time.Now().Add(source.MaxLag / 2))
	for sub := range c.owned {
		if live := sub.state; live.Fault == source.Behind && c.unwatchedSince.IsZero() {
			live.Fault = source.Fault{}
			out.add(sub.revive(live))
		}
	}
}
