package remote

import (
	"context"
	"sync"
	"time"
)

const (
	// An object is large from this size on. Reading one takes a few times its size, which the Budget does not count.
	largeObjectBytes       = 128 << 10
	concurrentLargeObjects = 4
	// largeObjectTurn is how long one object may keep other clusters waiting.
	largeObjectTurn = time.Second
)

// largeObjectGate limits how many large objects are being read: one from each cluster, and a few in all.
type largeObjectGate struct{ ownSlot, sharedSlots chan struct{} }

func newLargeObjectGate(budget *Budget) largeObjectGate {
	return largeObjectGate{make(chan struct{}, 1), budget.largeObjects}
}

func (g largeObjectGate) enter(ctx context.Context) (leave func(), err error) {
	select {
	case g.ownSlot <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case g.sharedSlots <- struct{}{}:
	case <-ctx.Done():
		<-g.ownSlot
		return nil, ctx.Err()
	}
	endTurn := sync.OnceFunc(func() { <-g.sharedSlots })
	timer := time.AfterFunc(largeObjectTurn, endTurn)
	return func() {
		timer.Stop()
		endTurn()
		<-g.ownSlot
	}, nil
}
