package listwatch

import (
	"errors"
	"math"
	"runtime"
	"time"

	"example.io/inputmirror/pkg/internal/base/share"
)

const (
	// An object is large from this size on. Reading one takes a few times its size, which no budget counts.
	largeObjectBytes       = 128 << 10
	concurrentLargeObjects = 4
	// largeObjectSlice is how long one object may keep others waiting.
	largeObjectSlice = 250 * time.Millisecond

	// A list needs a turn from longListBytes on, and another for each streamBufferBytes. If a thousand were
	// decoded at once, each request and each renewal of the Lease would wait for all of them.
	longListBytes = 32 << 10
	longListSlice = 25 * time.Millisecond

	// A watch that waits fills a buffer of streamBufferBytes, and a tenant may have a thousand that get the same object.
	// So only longEventsPerTenant of its watches may be past longEventBytes of an event.
	longEventBytes, longEventsPerTenant = 16 << 10, 16
)

// ErrCrowded ends a tenant's watch that has no turn for a long event. It can be resumed with WatchRequest.Turn.
var ErrCrowded = errors.New("too many of the tenant's watches are reading long events")

// Schedulers limit what is being read at once, from all clusters of a server.
type Schedulers struct{ largeObjects, longLists, longEvents *share.Scheduler }

// NewSchedulers returns those of a server.
func NewSchedulers() Schedulers {
	const unlimited = math.MaxInt
	return Schedulers{
		share.NewScheduler(share.Limits{Slots: concurrentLargeObjects, PerParty: 1, Slice: largeObjectSlice}),
		share.NewScheduler(share.Limits{Slots: runtime.GOMAXPROCS(0), PerParty: unlimited, Slice: longListSlice}),
		share.NewScheduler(share.Limits{Slots: unlimited, PerParty: longEventsPerTenant, Platform: unlimited}),
	}
}

// EventTurn returns one for WatchRequest.Turn.
func (c *Connection) EventTurn(party share.Party) *share.Turn {
	return c.schedulers.longEvents.Turn(party)
}

// streamTurns are those that a stream has. Each is nil unless it is held.
type streamTurns struct{ largeObject, longList, longEvent *share.Turn }

func endTurn(turn **share.Turn) {
	if *turn != nil {
		(*turn).End()
		*turn = nil
	}
}

// takeTurns is called before each read.
func (s *stream) takeTurns() error {
	valueBytes, all := s.received-s.valueStart, &s.connection.schedulers
	isList := s.nextTurnAt > 0
	if !isList && valueBytes > longEventBytes && s.longEvent == nil {
		if s.longEvent = s.connection.EventTurn(s.party()); !s.longEvent.Try() {
			return ErrCrowded
		}
	}
	// Each party has a lane on each cluster, so that one which stalls keeps no other waiting.
	switch {
	case s.largeObject != nil:
	case valueBytes > largeObjectBytes:
		s.largeObject = all.largeObjects.Turn(s.party().Lane(s.connection.id))
		return s.largeObject.Wait(s.ctx)
	case isList && s.received >= s.nextTurnAt:
		if s.longList == nil {
			s.longList = all.longLists.Turn(s.party().Lane(s.connection.id))
		}
		s.nextTurnAt = s.received + streamBufferBytes
		return s.longList.Wait(s.ctx)
	}
	return nil
}
