package agent

import (
	"context"
	"math"
	"net"
	"time"
)

const (
	// maxQueueing is about how long the bytes that are on their way may hold up an event.
	maxQueueing = time.Second
	// minBatchBytes is what may be sent while nothing is known of the link.
	minBatchBytes = 16 << 10
)

// pacer keeps a list from filling the buffers on the way to the server, where an event could not overtake it.
// What it holds back stays with HTTP/2, whose streams take turns. A fixed window cannot do that: one that is small
// enough for a slow link starves a fast one with a long round trip.
//
// It writes in batches with a ping after each, and has two on their way at most. Each pong shows how fast the link
// is at least, which gives the size of the next batch. It is for one writer at a time.
type pacer struct {
	net.Conn
	ping func() error

	// These describe the batch that is being written.
	began          time.Time
	written, limit int
	// previous gets the receipt of the batch before.
	previous chan receipt
	// roundTrip is the shortest that a ping has taken.
	roundTrip time.Duration
}

type receipt struct {
	bytesPerSecond float64
	roundTrip      time.Duration
}

func newPacer(ctx context.Context, s *socket) *pacer {
	p := &pacer{
		Conn: s, ping: func() error { return s.websocket.Ping(ctx) },
		limit: minBatchBytes, previous: make(chan receipt, 1), roundTrip: time.Minute,
	}
	go p.confirm(p.previous, 0, time.Now()) // This measures the round trip while the link is empty.
	return p
}

func (p *pacer) Write(content []byte) (int, error) {
	if p.written == 0 {
		p.began = time.Now()
	} else if time.Since(p.began) > 2*(p.roundTrip+maxQueueing) {
		p.limit = minBatchBytes // The link has been idle, and may have become slower.
	}
	n, err := p.Conn.Write(content)
	if p.written += n; p.written >= p.limit && err == nil {
		p.endBatch()
	}
	return n, err
}

func (p *pacer) endBatch() {
	previous := p.previous
	p.previous = make(chan receipt, 1)
	go p.confirm(p.previous, p.written, p.began)
	last := <-previous
	p.roundTrip = min(p.roundTrip, last.roundTrip)
	fits := last.bytesPerSecond * (p.roundTrip + maxQueueing).Seconds()
	p.written, p.limit = 0, int(min(max(fits, minBatchBytes), math.MaxInt32))
}

func (p *pacer) confirm(to chan<- receipt, bytes int, began time.Time) {
	sent := time.Now()
	_ = p.ping() // If the tunnel has ended, the next write says so.
	to <- receipt{float64(bytes) / max(time.Since(began), time.Millisecond).Seconds(), time.Since(sent)}
}
