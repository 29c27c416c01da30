package remote

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// More than maxNameFeeds named objects of one kind and namespace share a watch of it, if that is allowed.
	maxNameFeeds = 16
	// If that would leave a cluster with more than crowdedAbove watches by name, even two objects share one.
	crowdedAbove = 1000
)

// namedObjects are the subscriptions to single objects of one kind and namespace.
type namedObjects struct {
	byName map[string]*subscription
	shared *feed
}

// SetQueries is ChangeQueries, and also drops every query that is not given.
func (c *Cluster) SetQueries(queries map[source.Query][]source.Subscriber) (relisted []source.Query) {
	changes := map[source.Query][]source.Subscriber{}
	c.locked(func() {
		for query := range c.subscriptions {
			changes[query] = nil
		}
	})
	maps.Copy(changes, queries)
	return c.ChangeQueries(changes)
}

// ChangeQueries starts and stops feeds so that these queries have these subscribers, or are dropped if they have none.
// Those that stay keep their objects and State.
// It returns the queries that were live and are being listed again, for a view that their objects do not have.
func (c *Cluster) ChangeQueries(queries map[source.Query][]source.Subscriber) (relisted []source.Query) {
	c.planning.Lock()
	defer c.planning.Unlock()
	touched := sets.New[source.Query]()
	for query, subscribers := range queries {
		if sub := c.subscriptions[query]; sub != nil && subscribers == nil {
			c.locked(func() { c.unsubscribe(sub, touched) })
		}
	}
	for query, subscribers := range queries {
		if subscribers == nil {
			continue
		}
		c.locked(func() {
			sub := c.subscribe(query)
			if sub.hasSubscribers(subscribers) || !c.setSubscribers(sub, subscribers) {
				return
			}
			c.listAgain(sub, touched)
			if sub.state.Live() {
				relisted = append(relisted, query)
			}
		})
	}
	// A limit that rises parts no shared feed by itself, since all their objects would have to be listed at once.
	limit := c.chooseNameFeedLimit()
	if limit < c.nameFeedLimit {
		touched = sets.KeySet(c.namespaces)
	}
	c.nameFeedLimit = limit
	c.rebalanceAll(touched)
	return relisted
}

func (c *Cluster) chooseNameFeedLimit() int {
	feeds := 0
	for _, named := range c.namespaces {
		if len(named.byName) <= maxNameFeeds {
			feeds += len(named.byName)
		}
	}
	if feeds > crowdedAbove {
		return 1
	}
	return maxNameFeeds
}

func (c *Cluster) rebalanceAll(namespaces sets.Set[source.Query]) {
	for namespace := range namespaces {
		c.locked(func() { c.rebalance(namespace) })
	}
}

// The rest of this file needs both of the Cluster's locks, except that handOver and startOwnFeed need only mu.

func wholeNamespace(q source.Query) source.Query {
	q.Name = ""
	return q
}

// subscribe returns the query's subscription. A new one has no feed yet.
func (c *Cluster) subscribe(query source.Query) *subscription {
	if sub := c.subscriptions[query]; sub != nil {
		return sub
	}
	sub := &subscription{
		query: query, state: source.State{Fault: source.NoAnswerYet},
		account: account{allowance: noAllowance, quota: c.budget.quotaOf(query.Tenant)},
	}
	c.subscriptions[query] = sub
	if query.IsOneObject() {
		namespace := wholeNamespace(query)
		if c.namespaces[namespace] == nil {
			c.namespaces[namespace] = &namedObjects{byName: map[string]*subscription{}}
		}
		c.namespaces[namespace].byName[query.Name] = sub
	}
	return sub
}

func (c *Cluster) unsubscribe(sub *subscription, touched sets.Set[source.Query]) {
	delete(c.subscriptions, sub.query)
	sub.objects, sub.held = nil, usage{}
	c.detach(sub, touched)
	c.recharge(sub)
	if sub.query.IsOneObject() {
		delete(c.namespaces[wholeNamespace(sub.query)].byName, sub.query.Name)
	}
}

// listAgain gives a subscription a new feed. A named object gets it when its namespace is rebalanced.
func (c *Cluster) listAgain(sub *subscription, touched sets.Set[source.Query]) {
	c.detach(sub, touched)
	if !sub.query.IsOneObject() {
		c.startOwnFeed(sub)
	}
}

// detach leaves a subscription without a feed.
func (c *Cluster) detach(sub *subscription, touched sets.Set[source.Query]) {
	c.handOver(sub, nil)
	if !sub.query.IsOneObject() {
		return
	}
	namespace := wholeNamespace(sub.query)
	touched.Insert(namespace)
	if shared := c.namespaces[namespace].shared; shared != nil {
		delete(shared.subscriptions, sub.query.Name)
	}
}

// rebalance gives each named object a feed. A shared feed has dropped the objects that nobody wanted,
// so a few more names get feeds of their own instead of making it list again.
func (c *Cluster) rebalance(namespace source.Query) {
	named := c.namespaces[namespace]
	unshared := len(named.byName)
	if named.shared != nil {
		unshared -= len(named.shared.subscriptions)
	}
	switch {
	case unshared > c.nameFeedLimit:
		c.startNewcomer(named)
		c.replaceSharedFeed(named, c.startFeed(namespace, maps.Clone(named.byName), true))
	case len(named.byName) <= c.nameFeedLimit, unshared == len(named.byName):
		c.replaceSharedFeed(named, nil)
	}
	for _, sub := range named.byName {
		if sub.feed == nil {
			c.startOwnFeed(sub)
		}
	}
	if len(named.byName) == 0 {
		delete(c.namespaces, namespace)
	}
}

// startNewcomer gives a single new name a feed of its own, as others have. A shared feed takes a second to
// prove that it can watch before it takes over from those, and the name should not wait for that.
func (c *Cluster) startNewcomer(named *namedObjects) {
	newcomers := slices.DeleteFunc(slices.Collect(maps.Values(named.byName)),
		func(sub *subscription) bool { return sub.feed != nil })
	if len(newcomers) == 1 {
		c.startOwnFeed(newcomers[0])
	}
}

func (c *Cluster) replaceSharedFeed(named *namedObjects, next *feed) {
	old := named.shared
	named.shared = next
	for _, sub := range named.byName {
		if sub.feed == old || sub.feed == nil {
			c.handOver(sub, next)
		}
	}
	if old != nil {
		old.stop()
	}
}

func (c *Cluster) startOwnFeed(sub *subscription) {
	c.handOver(sub, c.startFeed(sub.query, map[string]*subscription{sub.query.Name: sub}, false))
}

func (c *Cluster) startFeed(query source.Query, subscriptions map[string]*subscription, shared bool) *feed {
	ctx, stop := context.WithCancel(c.lifetime)
	f := &feed{cluster: c, query: query, subscriptions: subscriptions, shared: shared, stop: stop}
	f.unwatched = time.AfterFunc(maxUnwatched, f.markOverdue)
	go c.keepTrying(ctx, f, nil)
	return f
}

// handOver makes next the only feed that may write to sub. It has yet to list, so the objects cannot step back.
func (c *Cluster) handOver(sub *subscription, next *feed) {
	if sub.feed == next {
		return
	}
	if sub.feed != nil && !sub.feed.shared {
		sub.feed.stop()
	}
	sub.feed = next
	c.dropStaged(sub)
}
