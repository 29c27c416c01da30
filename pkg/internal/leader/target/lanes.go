package target

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/share"
)

const (
	// A namespace has at most requestsPerNamespace under way, and as many again for withdrawals. So one whose admission
	// webhook hangs holds up only itself.
	requestsPerNamespace, maxRequests = 4, 64
	// One target's changes are written at once up to the burst, and beyond that gathered.
	writesPerTarget, burstPerTarget = 2, 10
	// hotFor is how long a target counts as hot after a write.
	hotFor = 10 * time.Second

	// DefaultBytesPerSecond is that of all writes together. burstSeconds of it may be written at once.
	DefaultBytesPerSecond, burstSeconds = 1 << 20, 32
	// A write waits for largeBytes at a time, and one that is larger keeps no smaller one waiting.
	largeBytes = 64 << 10
	// A withdrawal of up to smallBytes waits for no other's bytes. Later writes wait for its.
	smallBytes = 4 << 10
	// objectBytes is what the host stores for a target without keys and annotations.
	objectBytes = 1 << 10

	firstBackoff, maxBackoff = 250 * time.Millisecond, 30 * time.Second
)

// fairRate is a rate limit at which parties take turns.
type fairRate struct {
	*rate.Limiter
	turns *share.Scheduler
}

func newFairRate(perSecond, burst int) *fairRate {
	oneAtATime := share.Limits{Slots: 1, PerParty: 1}
	return &fairRate{rate.NewLimiter(rate.Limit(perSecond), burst), share.NewScheduler(oneAtATime)}
}

func (r *fairRate) take(ctx context.Context, party share.Party, amount int) (err error) {
	turn := r.turns.Turn(party)
	defer turn.End()
	for piece := min(largeBytes, r.Burst()); amount > 0 && err == nil; amount -= piece {
		if err = turn.Wait(ctx); err == nil {
			err = r.WaitN(ctx, min(amount, piece))
		}
	}
	return err
}

// lane is the requests of one kind, for one party, in one namespace. The zero lane is none.
type lane struct {
	// rate is that of the kind, so that one kind never waits for another.
	rate      *fairRate
	party     share.Party
	namespace string
}

// lanes is safe for concurrent use.
type lanes struct {
	// quiet and hot are for updates, and bulk for creations and deletions.
	withdrawals, quiet, hot, bulk, retries *fairRate
	bytes                                  *fairRate
	requests                               *share.Scheduler

	// mu guards due, which has only the lanes that are being worked off.
	mu  sync.Mutex
	due map[lane]*dueKeys
}

type dueKeys struct {
	keys    []key
	queued  sets.Set[key]
	workers int
}

func newLanes(bytesPerSecond int) *lanes {
	return &lanes{
		withdrawals: newFairRate(100, 100), quiet: newFairRate(100, 100), hot: newFairRate(50, 50),
		bulk: newFairRate(100, 100), retries: newFairRate(20, 20),
		bytes:    newFairRate(bytesPerSecond, burstSeconds*bytesPerSecond),
		requests: share.NewScheduler(share.Limits{Slots: maxRequests, PerParty: requestsPerNamespace}),
		due:      map[lane]*dueKeys{},
	}
}

func (l *lanes) choose(t *target, f *facts, d *decision) lane {
	chosen, small := lane{l.quiet, share.Platform.Lane("targets"), f.key.namespace}, largeBytes
	if f.owner.DeclaredBy != "" || f.owner.Mirror == "" && (len(f.claims) == 0 || f.claims[0].DeclaredBy != "") {
		chosen.party = share.Party(f.key.namespace)
	}
	switch {
	case d.isWithdrawal && !t.failedToWithdraw && (t.refused == leave || d.action != t.refused):
		chosen.rate, chosen.party, small = l.withdrawals, chosen.party.Lane("withdrawals"), smallBytes
	case t.failures > 0:
		chosen.rate = l.retries
	case f.seen == nil || d.action == remove:
		chosen.rate = l.bulk
	case time.Since(t.lastWrite) < hotFor:
		chosen.rate = l.hot
	}
	if f.bytesFor(d) > small {
		chosen.party = chosen.party.Lane("large")
	}
	return chosen
}

// add has attempt called with the key, after the others of the lane.
func (l *lanes) add(to lane, k key, attempt func(lane, key)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.due[to] == nil {
		l.due[to] = &dueKeys{queued: sets.New[key]()}
	}
	due := l.due[to]
	if !due.queued.Has(k) {
		due.keys, due.queued = append(due.keys, k), due.queued.Insert(k)
	}
	if due.workers < requestsPerNamespace {
		due.workers++
		go func() {
			for next, found := l.next(to); found; next, found = l.next(to) {
				attempt(to, next)
			}
		}()
	}
}

// next reports false if the worker is to end.
func (l *lanes) next(from lane) (k key, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.due[from]
	if len(due.keys) > 0 {
		k, due.keys = due.keys[0], due.keys[1:]
		due.queued.Delete(k)
		return k, true
	}
	if due.workers--; due.workers == 0 {
		delete(l.due, from)
	}
	return k, false
}

// inTurn calls request once the rates allow it, and the namespace has few others under way.
func (l *lanes) inTurn(ctx context.Context, in lane, bytes int, request func()) error {
	sender := share.Party(in.namespace)
	if in.rate == l.withdrawals {
		if sender = sender.Lane("withdrawals"); bytes <= smallBytes {
			l.charge(bytes)
			bytes = 0
		}
	}
	if err := cmp.Or(in.rate.take(ctx, in.party, 1), l.bytes.take(ctx, in.party, bytes)); err != nil {
		return err
	}
	return l.requests.Do(ctx, sender, func() error {
		request()
		return nil
	})
}

// charge is for a write that has turned out larger than what it waited for. Later writes wait for the difference.
func (l *lanes) charge(bytes int) {
	if bytes > 0 {
		l.bytes.ReserveN(time.Now(), min(bytes, l.bytes.Burst()))
	}
}

// bytesFor estimates what an action adds to the host's etcd, which keeps each version whole for minutes.
func (f *facts) bytesFor(d *decision) int {
	bytes := objectBytes
	for _, value := range d.next.Annotations {
		bytes += len(value)
	}
	switch {
	case d.action == write, d.action == replace:
		return bytes + d.holder.measure().Bytes
	case d.action == amend && len(d.hidden) < len(f.seen.Keys):
		return bytes + f.seen.Bytes
	case d.action == amend:
		return bytes
	case d.action == poll && f.seen.IsAbridged: // Reading it is no write, and yet the host pays for it.
		return f.seen.Bytes
	default:
		return 0
	}
}

func backoff(failures int) time.Duration {
	const doublings = 7
	return min(firstBackoff<<min(failures-1, doublings), maxBackoff)
}
