package remote

import (
	"context"
	"math"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// Cluster holds the objects that are asked for from one cluster.
// It is safe for concurrent use, and no method waits for the network.
type Cluster struct {
	lifetime   context.Context
	options    Options
	budget     *Budget
	listener   Listener
	isHost     bool
	connection *listwatch.Connection
	client     *feed.Client

	// planning is held by whoever starts and stops consumers. They take mu for one step at a time, so that edits go on.
	planning sync.Mutex

	// mu guards the fields below, and every subscription, consumer and feed.
	mu sync.Mutex
	// subscriptions and namespaces change only under both locks, so either is enough to read the maps.
	subscriptions map[source.Query]*subscription
	namespaces    map[source.Query]*namedObjects // by the Query for all objects of the kind and namespace
	nameLimit     int                            // for each of the namespaces
	feeds         map[source.Query][]*sharedFeed // by request
	// consumers counts those of each party.
	consumers map[share.Party]int
	// cachedBytes leaves out what tenants hold.
	cachedBytes int64
}

// NewCluster returns a Cluster that works until ctx ends.
func NewCluster(
	ctx context.Context, access cluster.Access, options Options, budget *Budget, listener Listener,
) *Cluster {
	return newCluster(ctx, listwatch.Connect(ctx, access, options.Options, budget.schedulers), options, budget, listener)
}

// NewHostCluster returns a Cluster without the limits that are meant for remotes. See package host.
func NewHostCluster(
	ctx context.Context, connection *listwatch.Connection, options Options, listener Listener,
) *Cluster {
	options.MaxCacheBytes = math.MaxInt64
	c := newCluster(ctx, connection, options, NewBudget(share.NewLedger(math.MaxInt64), nil), listener)
	c.isHost = true
	return c
}

func newCluster(
	ctx context.Context, connection *listwatch.Connection, options Options, budget *Budget, listener Listener,
) *Cluster {
	c := &Cluster{
		lifetime: ctx, options: options, budget: budget, listener: listener,
		connection: connection, client: feed.NewClient(connection, listener.HealthChanged),
		subscriptions: map[source.Query]*subscription{},
		namespaces:    map[source.Query]*namedObjects{},
		feeds:         map[source.Query][]*sharedFeed{},
		consumers:     map[share.Party]int{},
	}
	budget.join(c)
	return c
}

func (c *Cluster) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// change does work under the lock, and tells the Listener of it afterwards.
func (c *Cluster) change(work func(*notices)) {
	var out notices
	c.locked(func() { work(&out) })
	c.announce(out)
}

func (c *Cluster) announce(out notices) {
	for _, n := range out {
		c.listener.QueryChanged(n.query, n.objects, n.stateChanged)
	}
}

// SetAccess connects again if access has changed. If the new one works, nothing else changes.
func (c *Cluster) SetAccess(access cluster.Access) { c.connection.SetAccess(access) }

// MonitorHealth keeps Health current for as long as the Cluster works.
func (c *Cluster) MonitorHealth() { go c.client.MonitorHealth(c.lifetime) }

// Health returns the result of the last check.
func (c *Cluster) Health() source.Health { return c.client.Health() }

// Observe returns what a subscriber knows of one object of a Query. For the zero name, that is only the State.
func (c *Cluster) Observe(query source.Query, subscriber string, name types.NamespacedName) source.Observation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.observe(c.subscriptions[query], subscriber, name)
}

func (c *Cluster) observe(sub *subscription, id string, name types.NamespacedName) source.Observation {
	if sub == nil || sub.subscribers[id] == nil {
		return source.Observation{State: source.State{Fault: source.NoAnswerYet}}
	}
	who := sub.subscribers[id]
	observation := source.Observation{State: c.stateFor(sub, who)}
	held := sub.objects[keyOf(name)]
	switch {
	case !observation.EverListed(), held == nil && !sub.mayExist(name):
		return observation
	case held == nil:
		return source.Observed(observation.State, name, source.Unlisted, source.View{})
	case observation.Live():
		observation.Fault = held.Limit.Fault(c.options.MaxObjectBytes)
	}
	return source.Observed(observation.State, name, &held.Object, held.view(who.Viewer.ViewID()))
}

// Names returns the objects that a subscriber has seen, in no order.
func (c *Cluster) Names(query source.Query, subscriber string) []types.NamespacedName {
	c.mu.Lock()
	defer c.mu.Unlock()
	sub := c.subscriptions[query]
	if !c.observe(sub, subscriber, types.NamespacedName{}).EverListed() {
		return nil
	}
	return sub.objects.names()
}

// List returns a subscriber's objects as they were last seen, and its State, as of one moment.
// Given names, it returns only those.
func (c *Cluster) List(
	query source.Query, subscriber string, only ...types.NamespacedName,
) ([]source.Observation, source.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sub := c.subscriptions[query]
	state := c.observe(sub, subscriber, types.NamespacedName{}).State
	if !state.EverListed() {
		return nil, state
	}
	names := only
	if only == nil {
		names = sub.objects.names()
	}
	objects := make([]source.Observation, 0, len(names))
	for _, name := range names {
		if sub.objects[keyOf(name)] != nil || sub.mayExist(name) {
			objects = append(objects, c.observe(sub, subscriber, name))
		}
	}
	return objects, state
}

// Usage returns the current Usage.
func (c *Cluster) Usage() source.Usage {
	usage := c.client.Usage()
	c.locked(func() { usage.CachedBytes = c.cachedBytes })
	return usage
}
