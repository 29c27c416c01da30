// Package notify wakes goroutines without ever blocking the one that has news.
package notify

// Signal wakes one goroutine, which receives from it. Sends that come before the receive count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send makes the next receive succeed.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Broadcast wakes all who wait for the next change of some state. The lock of that state guards it too.
// The zero value is ready to use.
type Broadcast struct{ next chan struct{} }

// Next returns a channel that the next Send closes.
func (b *Broadcast) Next() <-chan struct{} {
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Send costs nothing if nobody waits.
func (b *Broadcast) Send() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
