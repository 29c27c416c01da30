package remote

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// concurrentLists and deniedRetriesPerSecond keep thousands of feeds from flooding one API server.
	concurrentLists        = 16
	deniedRetriesPerSecond = 100
)

// Cluster reads from one cluster. It is safe for concurrent use, and no method waits for the network.
type Cluster struct {
	lifetime context.Context
	options  Options
	budget   *Budget
	listener Listener
	isHost   bool
	// fullCheckInterval is the constant of that name, except in tests.
	fullCheckInterval time.Duration

	listSlots, verifySlots             chan struct{}
	gates                              *gates
	deniedRetries, deniedSharedRetries *rate.Limiter
	checkHealth                        notify.Signal
	openWatches, relists               atomic.Int64
	lastContact, lastProgress          instant
	// holdsHeaders is set once a proxy has been seen to hold a watch's headers until its first event.
	holdsHeaders atomic.Bool

	// planning is held by whoever starts and stops feeds. They take mu for one step at a time, so that edits go on.
	planning sync.Mutex

	// mu guards the fields below, every subscription, and the fields of a feed that say so.
	mu      sync.Mutex
	session *session
	health  source.Health
	// subscriptions and namespaces change only under both locks, so either is enough to read the maps.
	subscriptions map[source.Query]*subscription
	namespaces    map[source.Query]*namedObjects // by the Query for all objects of the kind and namespace
	nameFeedLimit int                            // for each of the namespaces
	// cachedBytes leaves out what tenants hold.
	cachedBytes int64
}

// NewCluster returns a Cluster that works until ctx ends.
func NewCluster(
	ctx context.Context, access cluster.Access, options Options, budget *Budget, listener Listener,
) *Cluster {
	c := &Cluster{
		lifetime: ctx, options: options, budget: budget, listener: listener, fullCheckInterval: fullCheckInterval,
		listSlots:           make(chan struct{}, concurrentLists),
		verifySlots:         make(chan struct{}, concurrentLists),
		gates:               budget.gates.forCluster(),
		deniedRetries:       rate.NewLimiter(deniedRetriesPerSecond, deniedRetriesPerSecond),
		deniedSharedRetries: rate.NewLimiter(deniedRetriesPerSecond, deniedRetriesPerSecond),
		checkHealth:         notify.NewSignal(),
		health:              source.Health{Fault: source.NoAnswerYet},
		subscriptions:       map[source.Query]*subscription{},
		namespaces:          map[source.Query]*namedObjects{},
	}
	c.session = c.newSession(access)
	budget.join(c)
	return c
}

func (c *Cluster) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// SetAccess connects again if access has changed. If the new one works, nothing else changes.
func (c *Cluster) SetAccess(access cluster.Access) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !access.Equal(&c.session.access) {
		c.session.end()
		c.session = c.newSession(access)
	}
}

func (c *Cluster) currentSession() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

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
		observation.Fault = c.faultOf(held.Limit)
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
	c.mu.Lock()
	defer c.mu.Unlock()
	return source.Usage{
		Watches: c.openWatches.Load(), CachedBytes: c.cachedBytes, Relists: c.relists.Load(),
		LastContact: c.lastContact.get(), LastProgress: c.lastProgress.get(),
	}
}

// instant is a time that is set often, from many goroutines. It keeps the monotonic clock.
type instant struct{ sinceStart atomic.Int64 }

var processStart = time.Now()

func (i *instant) touch() { i.sinceStart.Store(int64(time.Since(processStart))) }

func (i *instant) get() time.Time {
	if since := i.sinceStart.Load(); since != 0 {
		return processStart.Add(time.Duration(since))
	}
	return time.Time{}
}

// NewHostCluster returns a Cluster without the limits that are meant for remotes. The host's own are on each object.
func NewHostCluster(ctx context.Context, access cluster.Access, options Options, listener Listener) *Cluster {
	options.MaxObjectBytes, options.MaxCacheBytes = ObjectBytesCeiling, math.MaxInt64
	c := NewCluster(ctx, access, options, NewBudget(math.MaxInt64), listener)
	c.isHost = true
	return c
}
