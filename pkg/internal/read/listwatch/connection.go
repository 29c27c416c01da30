// Package listwatch makes single requests to one cluster: discovery, a list, a watch, an access review.
//
// It reads any kind as raw JSON, one object at a time, and turns every failure into a source.Fault whose text is safe
// to show. It retries nothing but a short Retry-After. Package feed has the loops.
package listwatch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

// Options are the intervals and limits of a Connection.
type Options struct {
	// WatchTimeout is the longest that a watch lasts. Each renewal shows that the stream is not frozen,
	// and has the remote check the credential and its permissions again.
	WatchTimeout time.Duration
	// PingInterval is how long a socket may be silent before it is tested.
	PingInterval time.Duration
	// MaxObjectBytes is the size of the largest object that is read whole.
	MaxObjectBytes int64
	// Begin, unless it is nil, holds all requests back until it is closed.
	Begin <-chan struct{}
}

// DefaultOptions are the defaults of the flags.
var DefaultOptions = Options{WatchTimeout: time.Minute, PingInterval: 10 * time.Second, MaxObjectBytes: 8 << 20}

// Connection is the way to one cluster, through all changes of its credential. It is safe for concurrent use.
type Connection struct {
	Options
	// LastContact is the time of any answer.
	LastContact Instant

	lifetime   context.Context
	schedulers Schedulers
	// id tells the Connection from the others that have those.
	id          string
	openWatches atomic.Int64
	// holdsHeaders is set once a proxy has been seen to hold a watch's headers until its first event.
	holdsHeaders atomic.Bool

	// mu guards session.
	mu      sync.Mutex
	session *Session
}

// Connect returns a Connection that lasts until ctx ends. It does not wait for the network.
func Connect(ctx context.Context, access cluster.Access, options Options, schedulers Schedulers) *Connection {
	c := &Connection{Options: options, lifetime: ctx, schedulers: schedulers}
	c.id = fmt.Sprintf("%p", c)
	c.session = c.newSession(access)
	return c
}

// SetAccess ends the Session and begins another, if access has changed.
func (c *Connection) SetAccess(access cluster.Access) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !access.Equal(&c.session.access) {
		c.session.end()
		c.session = c.newSession(access)
	}
}

// Session returns the current one.
func (c *Connection) Session() *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

// OpenWatches counts those of all Sessions.
func (c *Connection) OpenWatches() int64 { return c.openWatches.Load() }

// Instant is a time that is set often, from many goroutines. It keeps the monotonic clock.
type Instant struct{ sinceStart atomic.Int64 }

var processStart = time.Now()

// Touch sets it to now.
func (i *Instant) Touch() { i.sinceStart.Store(int64(time.Since(processStart))) }

// Get returns the zero time until the first Touch.
func (i *Instant) Get() time.Time {
	if since := i.sinceStart.Load(); since != 0 {
		return processStart.Add(time.Duration(since))
	}
	return time.Time{}
}
