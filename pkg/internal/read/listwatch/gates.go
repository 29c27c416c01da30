package listwatch

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// An object is large from this size on. Reading one takes a few times its size, which the memory budget does not count.
	largeObjectBytes       = 128 << 10
	concurrentLargeObjects = 4
	// largeObjectTurn is how long one object may keep other clusters waiting.
	largeObjectTurn = time.Second

	// A list needs a turn from longListBytes on, and another for each streamBufferBytes. If a thousand were
	// decoded at once, each request and each renewal of the Lease would wait for all of them.
	longListBytes = 32 << 10
	longListTurn  = 25 * time.Millisecond
)

// turns lets a few readers work at a time. One that is slow loses its turn, and goes on without.
type turns struct {
	slots  chan struct{}
	length time.Duration
}

func (t turns) take(ctx context.Context) (end func(), err error) {
	if err := acquire(ctx, t.slots); err != nil {
		return nil, err
	}
	free := sync.OnceFunc(func() { <-t.slots })
	timer := time.AfterFunc(t.length, free)
	return func() {
		timer.Stop()
		free()
	}, nil
}

// Gates limit what is being read at once, from all clusters.
type Gates struct {
	largeObjects, longLists turns
	// Each cluster may read one large object, and have one list waiting for a turn.
	ownLargeObject, ownWaitingList chan struct{}
}

// NewGates returns those for all the clusters of a server.
func NewGates() Gates {
	return Gates{
		largeObjects: turns{make(chan struct{}, concurrentLargeObjects), largeObjectTurn},
		longLists:    turns{make(chan struct{}, runtime.GOMAXPROCS(0)), longListTurn},
	}
}

func (g Gates) forCluster() *Gates {
	g.ownLargeObject, g.ownWaitingList = make(chan struct{}, 1), make(chan struct{}, 1)
	return &g
}

func (g *Gates) takeListTurn(ctx context.Context) (end func(), err error) {
	if err := acquire(ctx, g.ownWaitingList); err != nil {
		return nil, err
	}
	defer func() { <-g.ownWaitingList }()
	return g.longLists.take(ctx)
}

func (g *Gates) enterLargeObject(ctx context.Context) (leave func(), err error) {
	if err := acquire(ctx, g.ownLargeObject); err != nil {
		return nil, err
	}
	endTurn, err := g.largeObjects.take(ctx)
	if err != nil {
		<-g.ownLargeObject
		return nil, err
	}
	return func() {
		endTurn()
		<-g.ownLargeObject
	}, nil
}

func acquire(ctx context.Context, slots chan<- struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
