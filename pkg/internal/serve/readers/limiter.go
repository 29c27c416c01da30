// Package readers shares the server's concurrency and memory fairly between the users who read from it.
//
// The library's priority and fairness does not fit: it needs FlowSchemas and RBAC on the host, makes readiness
// depend on them, and knows nothing of memory. The one rule here is that a user may have at most twice what is
// left for the others. So a lone user gets two thirds, and a newcomer always finds room.
package readers

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/share"
)

// Options are the limits that a Limiter shares out.
type Options struct {
	// MaxRequests bounds the gets and lists in flight.
	MaxRequests int64
	// MaxBytes returns the memory that requests may take now.
	MaxBytes func() int64
	// Replaced returns the size of all objects that have ever been replaced or deleted.
	Replaced func() int64
	// Processor has the turns for searches. It may be nil.
	Processor *share.Processor
}

// Limiter is safe for concurrent use.
type Limiter struct {
	options Options

	// mu guards users and total, every user, and the usage of every Request.
	mu    sync.Mutex
	users map[string]*user
	total usage
}

type usage struct{ seats, bytes int64 }

type user struct {
	name     string
	requests sets.Set[*Request]
	usage
}

// Request is one admitted request. The methods of a nil Request do nothing, and refuse nothing.
type Request struct {
	limiter *Limiter
	user    *user
	abort   func()
	usage
	// held is the size of the objects that the response has yet to send.
	// heldSince is Options.Replaced when it took them.
	held, heldSince atomic.Int64
}

// NewLimiter returns a Limiter. It ends no request unless Run runs.
func NewLimiter(options Options) *Limiter {
	return &Limiter{options: options, users: map[string]*user{}}
}

// What a request takes before its response is known: goroutines, headers and the connection's buffers.
const (
	requestBytes = 32 << 10
	watchBytes   = 48 << 10
	// Each byte of a query or a header beyond usualHeadBytes takes bytesPerHeadByte, once it is a parsed selector.
	usualHeadBytes, bytesPerHeadByte = 8 << 10, 32
)

// Admit returns nil if the user is over their share. headBytes is the length of the request's query and headers.
// abort must end the request even while it is blocked in a write. The caller must call Done.
func (l *Limiter) Admit(username string, isWatch bool, headBytes int, abort func()) *Request {
	wanted := usage{seats: 1, bytes: requestBytes}
	if isWatch {
		wanted = usage{bytes: watchBytes}
	}
	unusualBytes := bytesPerHeadByte * int64(max(headBytes-usualHeadBytes, 0))
	wanted.bytes += unusualBytes
	maxBytes := l.options.MaxBytes()
	l.mu.Lock()
	defer l.mu.Unlock()
	u := l.users[username]
	if u == nil {
		u = &user{name: username, requests: sets.New[*Request]()}
	}
	isFirst := u.requests.Len() == 0
	if !isFirst && !isFair(u.seats, l.total.seats, wanted.seats, l.options.MaxRequests) ||
		(!isFirst || unusualBytes > 0) && !isFair(u.bytes, l.total.bytes, wanted.bytes, maxBytes) {
		return nil
	}
	l.users[username] = u
	r := &Request{limiter: l, user: u, abort: abort}
	u.requests.Insert(r)
	r.add(wanted)
	return r
}

func isFair(own, total, more, limit int64) bool {
	return more == 0 || (own+more)/2 <= limit-total-more
}

// add does nothing after Done, which a watch's goroutine may outlive.
func (r *Request) add(more usage) {
	if !r.user.requests.Has(r) {
		return
	}
	for _, sum := range []*usage{&r.usage, &r.user.usage, &r.limiter.total} {
		sum.seats += more.seats
		sum.bytes += more.bytes
	}
}

// Reserve charges more bytes to the request, and reports whether they were within the user's share.
// A user's only request always gets them, so that no list is too large to be served at all.
func (r *Request) Reserve(bytes int64) bool {
	if r == nil {
		return true
	}
	l := r.limiter
	maxBytes := l.options.MaxBytes()
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.user.requests.Len() > 1 && !isFair(r.user.bytes, l.total.bytes, bytes, maxBytes) {
		return false
	}
	r.add(usage{bytes: bytes})
	return true
}

// NewJob returns one for the request's search. It ends with ctx.
func (r *Request) NewJob(ctx context.Context) *share.Job {
	if r == nil {
		return nil
	}
	return r.limiter.options.Processor.NewJob(ctx, share.Reader(r.user.name))
}

// Release gives back bytes that were reserved.
func (r *Request) Release(bytes int64) {
	if r == nil {
		return
	}
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	r.add(usage{bytes: -bytes})
}

// Hold says that the request keeps objects of this size from being freed, in place of those that it held before.
// They cost nothing until they are replaced in the store.
func (r *Request) Hold(bytes int64) {
	if r == nil {
		return
	}
	r.heldSince.Store(r.limiter.options.Replaced())
	r.held.Store(bytes)
}

// Done gives back all that the request took.
func (r *Request) Done() {
	l := r.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	r.add(usage{-r.seats, -r.bytes})
	r.user.requests.Delete(r)
	if r.user.requests.Len() == 0 {
		delete(l.users, r.user.name)
	}
}

type requestKey struct{}

// WithRequest returns a context that carries the Request.
func WithRequest(ctx context.Context, r *Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// From returns the context's Request, or nil.
func From(ctx context.Context) *Request {
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}
