// Package replica decides when this process writes the stores, and who answers reads when it does not.
//
// The aggregator may send each request to another replica, and consumers record resource versions, so
// replicas must agree. One holds a Lease, watches the remotes and writes. The others keep a copy of its stores
// through a watch. Before one answers from its copy, it asks the leader for the current version and waits to
// have reached it, so no client sees a step back. What a copy cannot answer is forwarded. A new leader carries
// on from its copy, so a failover changes no mirror.
package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

// leaderWaitTimeout is how long a read waits for someone to answer it, before the client is told to retry.
const leaderWaitTimeout = 2 * time.Second

// Stores hold what is served.
type Stores struct {
	Mirrors, Clusters *store.Store
}

func (s Stores) byResource() map[string]*store.Store {
	return map[string]*store.Store{v1alpha1.ResourceInputMirrors: s.Mirrors, v1alpha1.ResourceMirrorClusters: s.Clusters}
}

// Leader writes the stores while this replica leads. See package term.
type Leader interface {
	CanLead() bool
	HadPredecessor(ctx context.Context) bool
	Lead(ctx context.Context, held term.Term)
}

// Replica is the registry.Gate of one process.
type Replica struct {
	stores     Stores
	byResource map[string]*store.Store
	ownLeader  Leader
	// copyLifetime ends soon after the stores have stopped following a leader. It is nil until they first have.
	copyLifetime atomic.Pointer[context.Context]

	// mu guards role and changed.
	mu      sync.Mutex
	role    role
	changed notify.Broadcast
}

// role is who answers reads. In the zero role nobody does.
type role struct {
	// writer is set while this process answers them.
	writer *writer
	// leader is set while another process is known to answer them.
	leader *leader
	// starting is set while this process leads, and has not begun to answer.
	starting bool
}

// writer is the registry.Writer of one term.
type writer struct {
	term.Status
	holdsLease func() bool
	stopped    chan struct{}
}

func (w *writer) Stopped() <-chan struct{} { return w.stopped }

// New returns a Replica that does not serve yet.
func New(stores Stores, leader Leader) *Replica {
	return &Replica{stores: stores, byResource: stores.byResource(), ownLeader: leader}
}

// RunAlone writes and serves until ctx ends, as the only replica there is.
func (r *Replica) RunAlone(ctx context.Context) {
	r.lead(ctx, term.Term{FirstVersion: store.NextTerm(0, time.Now()), HoldsLease: func() bool { return true }})
}

// lead returns after the term's last change to the stores, and reports whether it got as far as serving them.
func (r *Replica) lead(ctx context.Context, held term.Term) (served bool) {
	stopped := make(chan struct{})
	defer close(stopped)
	held.Serve = func(status term.Status) {
		var next role
		if status != nil {
			served, next.writer = true, &writer{status, held.HoldsLease, stopped}
		}
		r.setRole(next)
	}
	r.setRole(role{starting: true})
	r.ownLeader.Lead(ctx, held)
	return served
}

func (r *Replica) setRole(next role) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.role = next
	r.changed.Send()
}

func (r *Replica) currentRole() (role, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.role, r.changed.Next()
}

// awaitRole returns the role once it is acceptable, or as it is at the deadline.
func (r *Replica) awaitRole(ctx context.Context, deadline time.Time, acceptable func(role) bool) role {
	for {
		current, changed := r.currentRole()
		if acceptable(current) {
			return current
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return current
		case <-time.After(time.Until(deadline)):
			return current
		}
	}
}

// Enter implements registry.Gate.
func (r *Replica) Enter(ctx context.Context) (registry.Writer, error) {
	if view, found := ctx.Value(copyViewKey{}).(*copyView); found {
		return view, nil
	}
	if writer := r.servingWriter(); writer != nil {
		return writer, nil
	}
	return nil, errNotServing
}

func (r *Replica) servingWriter() *writer {
	if current, _ := r.currentRole(); current.writer != nil && current.writer.holdsLease() {
		return current.writer
	}
	return nil
}

var errNotServing = apierrors.NewTooManyRequests("no replica is serving the mirrors at the moment; try again", 1)
