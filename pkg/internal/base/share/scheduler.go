package share

import (
	"cmp"
	"container/heap"
	"container/list"
	"context"
	"sync"
	"time"
)

// quantum is how long a turn goes on before Wait offers it to others.
const quantum = 2 * time.Millisecond

// Limits say how many turns may be under way at once.
type Limits struct {
	// Slots is for all parties together, and PerParty for each.
	Slots, PerParty int
	// Platform is for that party, which takes no slot and so waits for no other.
	Platform int
	// Slice, if it is set, is how long a turn may keep others from its slot. It then goes on without one.
	Slice time.Duration
}

// Scheduler gives each free slot to the waiting party whose turns have taken the least time. A party that has been
// idle starts level with the last one served, so it waits for one turn of each other party at most. Within a party it
// is first come, first served. This is start-time fair queuing.
type Scheduler struct {
	limits Limits

	// mu guards the fields below, every queue, and every Turn that has begun or is waiting.
	mu     sync.Mutex
	queues map[Party]*queue
	// ready has the queues whose first Turn needs only a slot, and holders the turns that have one, oldest first.
	ready   readyQueues
	holders list.List
	// idle has the queues that are kept only for their usage, until nobody waits.
	idle []*queue
	// level is the usage of the queue that was served last, and arrivals orders those with the same.
	level    time.Duration
	arrivals uint64
	// sliceEnds is set while the oldest holder is being timed.
	sliceEnds *time.Timer
}

// queue is the state of one party.
type queue struct {
	party   Party
	waiting list.List
	// begun counts the turns that have had a slot, and have not ended.
	begun   int
	used    time.Duration
	arrival uint64
	// index is its place in Scheduler.ready, or -1.
	index  int
	isIdle bool
}

// NewScheduler returns one that is safe for concurrent use.
func NewScheduler(limits Limits) *Scheduler {
	return &Scheduler{limits: limits, queues: map[Party]*queue{}}
}

// Turn is one piece of work of a party. It is for one goroutine.
type Turn struct {
	scheduler *Scheduler
	party     Party
	// queue is set from the first Wait until End.
	queue *queue
	// place is the Turn's in queue.waiting, and slot that in Scheduler.holders.
	place, slot         *list.Element
	granted             chan struct{}
	hasBegun, isRunning bool
	since               time.Time
	used                time.Duration
}

// Turn returns one that has not begun. The caller must End it.
func (s *Scheduler) Turn(party Party) *Turn { return &Turn{scheduler: s, party: party} }

// Do runs work in a turn of the party.
func (s *Scheduler) Do(ctx context.Context, party Party, work func() error) error {
	turn := s.Turn(party)
	defer turn.End()
	if err := turn.Wait(ctx); err != nil {
		return err
	}
	return work()
}

// Wait returns when the turn may begin. Later calls let others go first, if they are due.
func (t *Turn) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil || t.isRunning && time.Since(t.since) < quantum {
		return err
	}
	granted := t.join()
	if granted == nil {
		return nil
	}
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		t.End()
		return ctx.Err()
	}
}

// Try begins the turn only if that needs no waiting.
func (t *Turn) Try() bool {
	if t.isRunning || t.join() == nil {
		return true
	}
	t.End()
	return false
}

// join returns nil if the turn may go on at once.
func (t *Turn) join() <-chan struct{} {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.queue == nil {
		t.queue = s.queueOf(t.party)
	}
	s.stop(t)
	if t.hasBegun {
		t.place = t.queue.waiting.PushFront(t)
	} else {
		t.place = t.queue.waiting.PushBack(t)
	}
	if s.serve(t.queue); !t.isRunning {
		t.granted = make(chan struct{})
	}
	return t.granted
}

// End may be called at any time, and the Turn may begin again afterwards.
func (t *Turn) End() {
	if t.queue == nil {
		return
	}
	s, q := t.scheduler, t.queue
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop(t); t.place != nil {
		q.waiting.Remove(t.place)
	}
	if t.hasBegun {
		q.begun--
	}
	t.queue, t.place, t.granted, t.hasBegun = nil, nil, nil, false
	if !q.isIdle && q.isEmpty() {
		q.isIdle, s.idle = true, append(s.idle, q)
	}
	s.serve(q)
}

// The rest of this file needs the lock.

func (q *queue) isEmpty() bool { return q.begun == 0 && q.waiting.Len() == 0 }

func (s *Scheduler) queueOf(party Party) *queue {
	q := s.queues[party]
	if q == nil {
		q = &queue{party: party, index: -1}
		s.queues[party] = q
	}
	return q
}

// stop charges a turn that is running, and frees its slot.
func (s *Scheduler) stop(t *Turn) {
	if t.isRunning {
		took := time.Since(t.since)
		t.isRunning, t.used, t.queue.used = false, t.used+took, t.queue.used+took
	}
	if t.slot != nil {
		s.holders.Remove(t.slot)
		t.slot = nil
	}
}

// serve begins all turns that may begin, now that a queue has changed.
func (s *Scheduler) serve(changed *queue) {
	for changed.party == Platform && changed.mayRun(s.limits.Platform) {
		changed.runNext()
	}
	s.rank(changed)
	for len(s.ready) > 0 && s.hasFreeSlot() {
		q := heap.Pop(&s.ready).(*queue)
		t := q.runNext()
		s.level, t.slot = q.used, s.holders.PushBack(t)
		q.used++ // So that turns count even if they take no time, or have not ended.
		s.rank(q)
	}
	if len(s.ready) > 0 {
		return
	}
	for _, q := range s.idle {
		if q.isIdle = false; q.isEmpty() {
			delete(s.queues, q.party)
		}
	}
	clear(s.idle)
	s.idle = s.idle[:0]
}

func (q *queue) mayRun(limit int) bool {
	return q.waiting.Len() > 0 && (q.begun < limit || q.waiting.Front().Value.(*Turn).hasBegun)
}

func (q *queue) runNext() *Turn {
	t := q.waiting.Remove(q.waiting.Front()).(*Turn)
	if !t.hasBegun {
		q.begun++
	}
	t.place, t.hasBegun, t.isRunning, t.since = nil, true, true, time.Now()
	if t.granted != nil {
		close(t.granted)
		t.granted = nil
	}
	return t
}

// rank gives a queue its place among the ready ones, or takes that away.
func (s *Scheduler) rank(q *queue) {
	switch isReady := q.party != Platform && q.mayRun(s.limits.PerParty); {
	case isReady && q.index < 0:
		s.arrivals++
		q.used, q.arrival = max(q.used, s.level), s.arrivals
		heap.Push(&s.ready, q)
	case isReady:
		heap.Fix(&s.ready, q.index)
	case q.index >= 0:
		heap.Remove(&s.ready, q.index)
	}
}

// hasFreeSlot takes the oldest holder's if its slice is over, and otherwise has the queues served when it is.
func (s *Scheduler) hasFreeSlot() bool {
	if s.holders.Len() < s.limits.Slots || s.limits.Slice == 0 {
		return s.holders.Len() < s.limits.Slots
	}
	oldest := s.holders.Front().Value.(*Turn)
	left := s.limits.Slice - time.Since(oldest.since)
	if left <= 0 {
		s.holders.Remove(oldest.slot)
		oldest.slot = nil
		return true
	}
	if s.sliceEnds == nil {
		s.sliceEnds = time.AfterFunc(left, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.sliceEnds = nil; len(s.ready) > 0 {
				s.serve(s.ready[0])
			}
		})
	}
	return false
}

// readyQueues is a heap.Interface.
type readyQueues []*queue

func (r readyQueues) Len() int { return len(r) }

func (r readyQueues) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(r[i].used, r[j].used), cmp.Compare(r[i].arrival, r[j].arrival)) < 0
}

func (r readyQueues) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].index, r[j].index = i, j
}

func (r *readyQueues) Push(element any) {
	q := element.(*queue)
	q.index, *r = len(*r), append(*r, q)
}

func (r *readyQueues) Pop() any {
	last := len(*r) - 1
	q := (*r)[last]
	q.index, (*r)[last], *r = -1, nil, (*r)[:last]
	return q
}
