package replica

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

func (r role) leads() bool { return r.starting || r.writer != nil }

// RouteAgent gives an agent's request to attach while this replica leads, and otherwise relays it to the leader.
// The tunnel ends when the leader changes, so that the agent finds the next.
func (r *Replica) RouteAgent(
	w http.ResponseWriter, in *http.Request, attach func(*http.Request) *apierrors.StatusError,
) *apierrors.StatusError {
	isRelayed := in.Header.Get(cluster.PeerHeader) != ""
	canServe := func(next role) bool { return next.leads() || next.leader != nil && !isRelayed }
	current := r.awaitRole(in.Context(), time.Now().Add(leaderWaitTimeout), canServe)
	if !canServe(current) {
		return errNotServing
	}
	// The host authenticates an agent only when it connects.
	const maxTunnelAge = time.Hour
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	go func() {
		defer cancel()
		r.awaitRole(ctx, time.Now().Add(maxTunnelAge), func(next role) bool {
			return next.leads() != current.leads() || next.leader != current.leader
		})
	}()
	if current.leads() {
		return attach(in.WithContext(ctx))
	}
	return current.leader.forward(w, in.WithContext(ctx), false)
}
