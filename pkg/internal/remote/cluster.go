package remote

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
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
	listener Listener
	// pageInterval is the constant of that name, except in tests.
	pageInterval time.Duration

	listSlots, verifySlots             chan struct{}
	deniedRetries, deniedSharedRetries *rate.Limiter
	checkHealth                        chan struct{}
	openWatches, relists               atomic.Int64
	// lastContact is of any answer, and lastProgress of those that bring a feed closer to being live.
	lastContact, lastProgress instant

	mu            sync.Mutex
	session       *session
	health        Health
	subscriptions map[Query]*subscription
	namespaces    map[Query]*namedObjects // by the Query for all objects of the kind and namespace
	nameFeedLimit int                     // for each of the namespaces
	cachedBytes   int64
}

// NewCluster returns a Cluster that works until ctx ends.
func NewCluster(ctx context.Context, access cluster.Access, options Options, listener Listener) *Cluster {
	c := &Cluster{
		lifetime: ctx, options: options, listener: listener, pageInterval: pageInterval,
		listSlots:           make(chan struct{}, concurrentLists),
		verifySlots:         make(chan struct{}, concurrentLists),
		deniedRetries:       rate.NewLimiter(deniedRetriesPerSecond, deniedRetriesPerSecond),
		deniedSharedRetries: rate.NewLimiter(deniedRetriesPerSecond, deniedRetriesPerSecond),
		checkHealth:         make(chan struct{}, 1),
		health:              Health{Fault: cluster.NoAnswerYet},
		subscriptions:       map[Query]*subscription{},
		namespaces:          map[Query]*namedObjects{},
	}
	c.session = c.newSession(access)
	return c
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

// Observe returns what is known of one object of a Query.
func (c *Cluster) Observe(query Query, object types.NamespacedName) Observation {
	c.mu.Lock()
	defer c.mu.Unlock()
	sub := c.subscriptions[query]
	if sub == nil {
		return Observation{State: State{Fault: cluster.NoAnswerYet}}
	}
	observation := Observation{sub.state, sub.objects[object]}
	if observation.Live() && observation.Source != nil && observation.Source.Document.IsZero() {
		observation.Fault = c.objectTooLarge()
	}
	return observation
}

// State returns the State of a Query.
func (c *Cluster) State(query Query) State {
	return c.Observe(query, types.NamespacedName{}).State
}

// List returns the objects of a Query as they were last seen, and its State.
func (c *Cluster) List(query Query) (map[types.NamespacedName]*payload.Source, State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sub := c.subscriptions[query]; sub != nil {
		return maps.Clone(sub.objects), sub.state
	}
	return nil, State{Fault: cluster.NoAnswerYet}
}

// Usage is what a Cluster is doing and holding.
type Usage struct {
	Watches, CachedBytes int64
	// Relists counts the lists that a feed made after its first.
	Relists                   int64
	LastContact, LastProgress time.Time
}

// Usage returns the current Usage.
func (c *Cluster) Usage() Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Usage{c.openWatches.Load(), c.cachedBytes, c.relists.Load(), c.lastContact.get(), c.lastProgress.get()}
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
