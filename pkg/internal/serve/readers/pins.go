package readers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const sweepInterval = 250 * time.Millisecond

// Run ends the slowest requests of the user who keeps the most replaced objects in memory, whenever those
// do not fit. It returns when ctx ends.
func (l *Limiter) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { l.sweep() }, sweepInterval)
}

// pin is an upper bound on the replaced objects that one request holds.
type pin struct {
	request *Request
	// age is the size of all that has been replaced since the request took its objects.
	age, bytes int64
}

// pinnedBytes counts what several requests share once, as far as that can be known. The pins are oldest first.
func pinnedBytes(pins []pin) (total int64) {
	for _, p := range pins {
		total += p.bytes
	}
	if len(pins) == 0 {
		return 0
	}
	return min(total, pins[0].age)
}

func (l *Limiter) sweep() {
	maxBytes, replaced := l.options.MaxBytes(), l.options.Replaced()
	l.mu.Lock()
	defer l.mu.Unlock()
	var pins []pin
	for _, u := range l.users {
		for r := range u.requests {
			held := r.held.Load()
			if age := replaced - r.heldSince.Load(); held > 0 && age > 0 {
				pins = append(pins, pin{r, age, min(held, age)})
			}
		}
	}
	slices.SortFunc(pins, func(a, b pin) int { return cmp.Compare(b.age, a.age) })
	for room := max(maxBytes-l.total.bytes, maxBytes/4); pinnedBytes(pins) > room; {
		pins = abortOlderHalfOfLargestUser(pins)
	}
}

// abortOlderHalfOfLargestUser returns the pins that are left.
func abortOlderHalfOfLargestUser(pins []pin) []pin {
	byUser := map[*user][]pin{}
	for _, p := range pins {
		byUser[p.request.user] = append(byUser[p.request.user], p)
	}
	var largest []pin
	for _, own := range byUser {
		if pinnedBytes(own) > pinnedBytes(largest) {
			largest = own
		}
	}
	aborted := largest[:(len(largest)+1)/2]
	klog.InfoS("Ending slow requests that hold too much memory",
		"user", largest[0].request.user.name, "requests", len(aborted))
	for _, p := range aborted {
		p.request.held.Store(0)
		p.request.abort()
	}
	return slices.DeleteFunc(pins, func(p pin) bool { return p.request.held.Load() == 0 })
}
