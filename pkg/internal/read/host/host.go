// Package host watches the cluster that the server runs in, with the engine that reads remotes.
//
// A process has one connection to it. Each part that reads from it has a Cache of its own, so that thousands of
// watches of targets hold up no list of the configuration.
package host

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
	"example.io/inputmirror/pkg/internal/read/remote"
)

// credentialPoll is how often the server's own credential is read.
const credentialPoll = 500 * time.Millisecond

// Host is safe for concurrent use.
type Host struct {
	access     atomic.Pointer[cluster.Access]
	options    remote.Options
	connection *listwatch.Connection
}

// Connect returns a Host that follows its credential until ctx ends.
func Connect(ctx context.Context, resolve func() cluster.Access, options remote.Options) *Host {
	options.MaxObjectBytes = remote.ObjectBytesCeiling // The host has its own limit on each object.
	h := &Host{options: options}
	h.access.Store(new(resolve()))
	h.connection = listwatch.Connect(ctx, h.Access(), options.Options, listwatch.NewSchedulers())
	go wait.Until(func() {
		h.access.Store(new(resolve()))
		h.connection.SetAccess(h.Access())
	}, credentialPoll, ctx.Done())
	return h
}

// Access returns the current way to reach the host.
func (h *Host) Access() cluster.Access { return *h.access.Load() }

// Read calls found with the query's one object, if that exists. It is for what is too large to be kept in a Cache.
func (h *Host) Read(ctx context.Context, query source.Query, found func(*payload.Object)) error {
	session := h.connection.Session()
	return session.Run(ctx, func(ctx context.Context) error {
		reader, err := session.NewReader(ctx, query)
		if err != nil {
			return err
		}
		_, err = reader.List(ctx, func(object *payload.Object) error {
			if reader.Selects(object) {
				found(object)
			}
			return nil
		})
		return err
	})
}

// Listener is remote.Listener's QueryChanged.
type Listener func(query source.Query, objects []types.NamespacedName, stateChanged bool)

// QueryChanged implements remote.Listener.
func (l Listener) QueryChanged(query source.Query, objects []types.NamespacedName, stateChanged bool) {
	l(query, objects, stateChanged)
}

// HealthChanged implements remote.Listener.
func (Listener) HealthChanged() {}

// Cache holds one view of the objects of some queries.
type Cache struct {
	cluster *remote.Cluster
}

// NewCache returns a Cache that works until ctx ends. It has no queries yet.
func (h *Host) NewCache(ctx context.Context, listener Listener) *Cache {
	return &Cache{remote.NewHostCluster(ctx, h.connection, h.options, listener)}
}

// SetQueries starts and stops watches, so that the Cache has these views of these queries and no others.
func (c *Cache) SetQueries(viewers map[source.Query]source.Viewer) {
	queries := make(map[source.Query][]source.Subscriber, len(viewers))
	for query, viewer := range viewers {
		queries[query] = []source.Subscriber{{Viewer: viewer}}
	}
	c.cluster.SetQueries(queries)
}

// State returns how far the objects of a query can be trusted.
func (c *Cache) State(query source.Query) source.State {
	return c.Get(query, types.NamespacedName{}).State
}

// Get returns what is known of one object.
func (c *Cache) Get(query source.Query, name types.NamespacedName) source.Observation {
	return c.cluster.Observe(query, "", name)
}

// Names returns the objects as they were last seen, in no order.
func (c *Cache) Names(query source.Query) []types.NamespacedName { return c.cluster.Names(query, "") }

// List returns the objects as they were last seen, and their State at that moment.
func (c *Cache) List(query source.Query) ([]source.Observation, source.State) {
	return c.cluster.List(query, "")
}
