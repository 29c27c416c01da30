package remote

import (
	"context"
	"iter"
	"maps"
	"time"

	"example.io/inputmirror/pkg/internal/cluster"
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

// SetQueries starts and stops feeds so as to cover these queries. Those that stay keep their objects and State.
func (c *Cluster) SetQueries(queries iter.Seq[Query]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	unwanted, touched := maps.Clone(c.subscriptions), map[Query]bool{}
	for query := range queries {
		if c.subscriptions[query] == nil {
			c.subscribe(query, touched)
		}
		delete(unwanted, query)
	}
	for _, sub := range unwanted {
		c.unsubscribe(sub, touched)
	}
	// A limit that rises parts no shared feed by itself, since all their objects would have to be listed at once.
	limit := c.chooseNameFeedLimit()
	if limit < c.nameFeedLimit {
		for namespace := range c.namespaces {
			touched[namespace] = true
		}
	}
	c.nameFeedLimit = limit
	for namespace := range touched {
		c.rebalance(namespace)
	}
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

func (q Query) wholeNamespace() (namespace Query, isNamedObject bool) {
	return Query{Kind: q.Kind, Namespace: q.Namespace}, q.Name != "" && q.Namespace != AllNamespaces
}

func (c *Cluster) subscribe(query Query, touched map[Query]bool) {
	sub := &subscription{query: query, state: State{Fault: cluster.NoAnswerYet}}
	c.subscriptions[query] = sub
	namespace, isNamedObject := query.wholeNamespace()
	if !isNamedObject {
		c.startOwnFeed(sub)
		return
	}
	if c.namespaces[namespace] == nil {
		c.namespaces[namespace] = &namedObjects{byName: map[string]*subscription{}}
	}
	c.namespaces[namespace].byName[query.Name], touched[namespace] = sub, true
}

func (c *Cluster) unsubscribe(sub *subscription, touched map[Query]bool) {
	delete(c.subscriptions, sub.query)
	c.handOver(sub, nil)
	c.charge(sub, 0, 0)
	if namespace, isNamedObject := sub.query.wholeNamespace(); isNamedObject {
		named := c.namespaces[namespace]
		delete(named.byName, sub.query.Name)
		if named.shared != nil {
			delete(named.shared.subscriptions, sub.query.Name)
		}
		touched[namespace] = true
	}
}

// rebalance gives each named object a feed. A shared feed has dropped the objects that nobody wanted,
// so a few more names get feeds of their own instead of making it list again.
func (c *Cluster) rebalance(namespace Query) {
	named := c.namespaces[namespace]
	unshared := len(named.byName)
	if named.shared != nil {
		unshared -= len(named.shared.subscriptions)
	}
	if old := named.shared; unshared > c.nameFeedLimit || len(named.byName) <= c.nameFeedLimit {
		if named.shared = nil; unshared > c.nameFeedLimit {
			named.shared = c.startFeed(namespace, maps.Clone(named.byName), true)
		}
		for _, sub := range named.byName {
			if sub.feed == old || sub.feed == nil {
				c.handOver(sub, named.shared)
			}
		}
		if old != nil {
			old.stop()
		}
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

func (c *Cluster) startOwnFeed(sub *subscription) {
	c.handOver(sub, c.startFeed(sub.query, map[string]*subscription{sub.query.Name: sub}, false))
}

func (c *Cluster) startFeed(query Query, subscriptions map[string]*subscription, shared bool) *feed {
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
	sub.feed, sub.staged = next, nil
	c.charge(sub, sub.heldBytes, 0)
}
