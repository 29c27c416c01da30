package remote

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// More than maxNameWatches named objects of one kind and namespace share a watch of it, if that is allowed.
	maxNameWatches = 16
	// If that would leave a cluster with more than crowdedAbove watches by name, even two objects share one.
	crowdedAbove = 1000
)

// namedObjects are the subscriptions to single objects of one kind and namespace.
type namedObjects struct {
	byName map[string]*subscription
	// common reads the whole namespace for them, or is nil.
	common *consumer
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

// ChangeQueries starts and stops consumers so that these queries have these subscribers. One with none is dropped.
// Those that stay keep their objects and State.
// It returns the queries that were live and are being listed again, for a view that their objects do not have.
func (c *Cluster) ChangeQueries(queries map[source.Query][]source.Subscriber) (relisted []source.Query) {
	var out notices
	defer func() { c.announce(out) }()
	c.planning.Lock()
	defer c.planning.Unlock()
	touched, tenants := sets.New[source.Query](), sets.New[share.Party]()
	for query, subscribers := range queries {
		if query.Party() != share.Platform {
			tenants.Insert(query.Party())
		}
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
			if sub.hasSubscribers(subscribers) || !c.setSubscribers(sub, subscribers, &out) {
				return
			}
			c.listAgain(sub, touched)
			if sub.state.Live() {
				relisted = append(relisted, query)
			}
		})
	}
	// A limit that rises parts no common consumer by itself, since all their objects would have to be listed at once.
	limit := c.chooseNameLimit()
	if limit < c.nameLimit {
		touched = sets.KeySet(c.namespaces)
	}
	c.nameLimit = limit
	c.rebalanceAll(touched)
	if tenants.Len() > 0 {
		c.locked(func() { c.reviewPayers(tenants) })
	}
	return relisted
}

// awaitPlanning returns once the change of queries that is under way, if any, has ended.
func (c *Cluster) awaitPlanning() {
	c.planning.Lock()
	defer c.planning.Unlock()
}

func (c *Cluster) chooseNameLimit() int {
	watches := 0
	for _, named := range c.namespaces {
		if len(named.byName) <= maxNameWatches {
			watches += len(named.byName)
		}
	}
	if watches > crowdedAbove {
		return 1
	}
	return maxNameWatches
}

func (c *Cluster) rebalanceAll(namespaces sets.Set[source.Query]) {
	for namespace := range namespaces {
		c.locked(func() { c.rebalance(namespace) })
	}
}

// The rest of this file needs both of the Cluster's locks, except that handOver and startOwnConsumer need only mu.

func wholeNamespace(q source.Query) source.Query {
	q.Name = ""
	return q
}

// subscribe returns the query's subscription. A new one has no consumer yet.
func (c *Cluster) subscribe(query source.Query) *subscription {
	if sub := c.subscriptions[query]; sub != nil {
		return sub
	}
	sub := &subscription{
		query: query, state: source.State{Fault: source.NoAnswerYet},
		account: account{allowance: noAllowance, charge: share.Charge{Account: c.budget.Account(query.Party())}},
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

// listAgain gives a subscription a new consumer. A named object gets it when its namespace is rebalanced.
func (c *Cluster) listAgain(sub *subscription, touched sets.Set[source.Query]) {
	c.detach(sub, touched)
	if !sub.query.IsOneObject() {
		c.startOwnConsumer(sub)
	}
}

// detach leaves a subscription without a consumer.
func (c *Cluster) detach(sub *subscription, touched sets.Set[source.Query]) {
	c.handOver(sub, nil)
	if !sub.query.IsOneObject() {
		return
	}
	namespace := wholeNamespace(sub.query)
	touched.Insert(namespace)
	if common := c.namespaces[namespace].common; common != nil {
		delete(common.subscriptions, sub.query.Name)
	}
}

// rebalance gives each named object a consumer. A common consumer has dropped the objects that nobody wanted,
// so a few more names get consumers of their own instead of making it list again.
func (c *Cluster) rebalance(namespace source.Query) {
	named := c.namespaces[namespace]
	unshared := len(named.byName)
	if named.common != nil {
		unshared -= len(named.common.subscriptions)
	}
	switch {
	case unshared > c.nameLimit:
		c.startNewcomer(named)
		c.replaceCommonConsumer(named, c.startConsumer(namespace, maps.Clone(named.byName), true))
	case len(named.byName) <= c.nameLimit, unshared == len(named.byName):
		c.replaceCommonConsumer(named, nil)
	}
	for _, sub := range named.byName {
		if sub.consumer == nil {
			c.startOwnConsumer(sub)
		}
	}
	if len(named.byName) == 0 {
		delete(c.namespaces, namespace)
	}
}

// startNewcomer gives a single new name a consumer of its own, as others have. A common consumer takes a second to
// prove that it can watch before it takes over from those, and the name should not wait for that.
func (c *Cluster) startNewcomer(named *namedObjects) {
	newcomers := slices.DeleteFunc(slices.Collect(maps.Values(named.byName)),
		func(sub *subscription) bool { return sub.consumer != nil })
	if len(newcomers) == 1 {
		c.startOwnConsumer(newcomers[0])
	}
}

func (c *Cluster) replaceCommonConsumer(named *namedObjects, next *consumer) {
	old := named.common
	named.common = next
	for _, sub := range named.byName {
		if sub.consumer == old || sub.consumer == nil {
			c.handOver(sub, next)
		}
	}
	if old != nil {
		old.stop()
	}
}

func (c *Cluster) startOwnConsumer(sub *subscription) {
	c.handOver(sub, c.startConsumer(sub.query, map[string]*subscription{sub.query.Name: sub}, false))
}

// handOver makes next the only consumer that may write to sub. It has yet to list, so the objects cannot step back.
func (c *Cluster) handOver(sub *subscription, next *consumer) {
	if sub.consumer == next {
		return
	}
	if last := sub.consumer; last != nil {
		sub.noteUnwatched(time.Now(), last.unwatchedSince, last.queue.oldest())
	}
	if sub.consumer != nil && !sub.consumer.isForNames {
		sub.consumer.stop()
	}
	if sub.consumer = next; next != nil {
		next.inheritUnwatched(sub)
	}
	c.dropStaged(sub)
}
