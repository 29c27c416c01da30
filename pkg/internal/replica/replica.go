// Package replica decides when this process writes the stores, and who answers reads when it does not.
//
// The aggregator may send each request to another replica, and consumers record resource versions, so
// replicas must agree. One holds a Lease, watches the remotes and serves. The others authenticate and
// authorize each request, forward it, and keep a copy of the stores through an ordinary watch. A new
// leader carries on from its copy, so a failover changes no mirror. The price is that one process does
// all the work.
package replica

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.io/inputmirror/pkg/internal/controller"
	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/remote"
	"example.io/inputmirror/pkg/internal/status"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

// leaderWaitTimeout is how long a read waits for someone to answer it, before the client is told to retry.
const leaderWaitTimeout = time.Second

// Stores hold what is served.
type Stores struct {
	Mirrors, Clusters *store.Store
}

// Options apply to each term in which a Replica leads.
type Options struct {
	Remote remote.Options
	// DenialGrace is how long data is kept once its cluster answers Forbidden or KindNotServed.
	DenialGrace time.Duration
	// MemoryBudget bounds the plan, the remotes' objects and their mirrors.
	MemoryBudget int64
	// OnProblem is told which declarations of a unit are left out, and why.
	OnProblem func(unit plan.Unit, problems string)
}

// Replica is the registry.Gate of one process.
type Replica struct {
	stores  Stores
	inputs  controller.Inputs
	options Options
	// controller is set while one runs, even before it serves.
	controller atomic.Pointer[controller.Controller]

	// mu guards role and changed, which is closed when the role is replaced.
	mu      sync.Mutex
	role    role
	changed chan struct{}
}

// role is who answers reads. In the zero role nobody does.
type role struct {
	// writer is set while this process answers them.
	writer *writer
	// leader is set while another process is known to answer them.
	leader *leader
}

// New returns a Replica that does not serve yet.
func New(stores Stores, inputs controller.Inputs, options Options) *Replica {
	return &Replica{stores: stores, inputs: inputs, options: options, changed: make(chan struct{})}
}

// RunAlone writes and serves until ctx ends, as the only replica there is.
func (r *Replica) RunAlone(ctx context.Context) {
	r.write(ctx, store.NextTerm(0, time.Now()), controller.ColdStart, func() bool { return true })
}

func (r *Replica) setRole(next role) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.role, r.changed = next, make(chan struct{})
}

func (r *Replica) currentRole() (role, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.role, r.changed
}

// awaitRole returns the role once it is acceptable, or as it is after leaderWaitTimeout.
func (r *Replica) awaitRole(ctx context.Context, acceptable func(role) bool) role {
	var timeout <-chan time.Time
	for {
		current, changed := r.currentRole()
		if acceptable(current) {
			return current
		}
		if timeout == nil {
			timeout = time.After(leaderWaitTimeout)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return current
		case <-timeout:
			return current
		}
	}
}

// Stats returns the writer's counts, or false if this process is not the writer.
func (r *Replica) Stats() (status.Stats, bool) {
	if current, _ := r.currentRole(); current.writer != nil {
		return current.writer.Stats(), true
	}
	return status.Stats{}, false
}

// CheckLive fails if the controller is stuck. Its mirrors would say Synced for ever, and only a restart helps.
func (r *Replica) CheckLive(*http.Request) error {
	if c := r.controller.Load(); c != nil && c.Stuck() {
		return errors.New("the writer of the mirrors is stuck")
	}
	return nil
}

// Enter implements registry.Gate.
func (r *Replica) Enter(context.Context) (registry.Writer, error) {
	current, _ := r.currentRole()
	if current.writer == nil || !current.writer.holdsLease() {
		return nil, errNotServing
	}
	return current.writer, nil
}

var errNotServing = apierrors.NewTooManyRequests("no replica is serving the mirrors at the moment; try again", 1)
