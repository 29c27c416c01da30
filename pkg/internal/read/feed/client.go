// Package feed lists and watches for as long as it is asked to, and knows whether what it has reported is live.
//
// A feed is one loop: discovery, a list, and then watches, of which each renewal is verified. It is not a client-go
// Reflector, because a Reflector hides the very failures that must be reported here, and resumes a watch without
// verifying it. A feed keeps no objects. It reports them to its Handler.
package feed

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

const (
	// ConcurrentLists, for the platform, and deniedRetryTime keep thousands of feeds from flooding one API server.
	ConcurrentLists = 16
	deniedRetryTime = 10 * time.Millisecond
)

// requestLimits is for lists, and again for verifications.
var requestLimits = share.Limits{Slots: 2 * ConcurrentLists, PerParty: ConcurrentLists / 4, Platform: ConcurrentLists}

// Client runs the feeds of one cluster. It is safe for concurrent use.
type Client struct {
	connection *listwatch.Connection
	// healthChanged is called with no lock held.
	healthChanged func()

	lists, verifications, deniedRetries *share.Scheduler
	checkHealth                         notify.Signal
	relists                             atomic.Int64
	lastProgress                        listwatch.Instant

	// mu guards health.
	mu     sync.Mutex
	health source.Health
}

// NewClient returns a Client that has no feeds yet.
func NewClient(connection *listwatch.Connection, healthChanged func()) *Client {
	return &Client{
		connection: connection, healthChanged: healthChanged,
		lists: share.NewScheduler(requestLimits), verifications: share.NewScheduler(requestLimits),
		deniedRetries: share.NewScheduler(share.Limits{Slots: 1, PerParty: 1, Platform: 1}),
		checkHealth:   notify.NewSignal(),
		health:        source.Health{Fault: source.NoAnswerYet},
	}
}

// Run reports the objects of a query to the handler, until ctx ends.
func (c *Client) Run(ctx context.Context, query source.Query, handler Handler) {
	c.keepTrying(ctx, &feed{client: c, query: query, handler: handler}, nil)
}

// Usage returns all but the CachedBytes.
func (c *Client) Usage() source.Usage {
	return source.Usage{
		Watches: c.connection.OpenWatches(), Relists: c.relists.Load(),
		LastContact: c.connection.LastContact.Get(), LastProgress: c.lastProgress.Get(),
	}
}

// inTurn runs a list in its party's turn. Waiting behind requests that get nowhere counts as getting no answer.
func (c *Client) inTurn(ctx context.Context, party share.Party, list func() error) error {
	turn := c.lists.Turn(party)
	defer turn.End()
	if !turn.Try() {
		waiting, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		go c.reportSilence(waiting, stop)
		if turn.Wait(waiting) != nil {
			return context.Cause(waiting)
		}
		stop(nil)
	}
	err := list()
	if err == nil {
		c.lastProgress.Touch()
	}
	return err
}

func (c *Client) reportSilence(ctx context.Context, report context.CancelCauseFunc) {
	for sleep(ctx, listwatch.RequestTimeout) {
		isSilent := time.Since(c.connection.LastContact.Get()) > listwatch.RequestTimeout/2
		if isSilent && c.Health().Fault != (source.Fault{}) {
			report(cluster.NoAnswer)
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
