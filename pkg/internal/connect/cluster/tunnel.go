package cluster

import (
	"context"
	"net/http"
)

// Tunnel is the way to a cluster through its agents, which have the address and the credentials.
type Tunnel interface {
	http.RoundTripper
	// Takeover returns the latest, or nil. RoundTrip fails for a context that was given an earlier one.
	Takeover() *Takeover
	// Validity is that of the agent's token for the host, if the agent renews one.
	Validity() Validity
}

// Takeover is a change to an agent that may be in a copy of the cluster. Whoever holds objects from before must
// compare them first.
type Takeover struct {
	// Refuse undoes the Takeover, and returns the fault to show.
	Refuse func() Fault
}

// ThroughAgent returns the Access of a cluster that has agents.
func ThroughAgent(tunnel Tunnel) Access { return Access{tunnel: tunnel} }

// HasAgent reports whether the Access came from ThroughAgent.
func (a Access) HasAgent() bool { return a.tunnel != nil }

type takeoverKey struct{}

// WithTakeover is for the start of a series of requests, whose sender asks TakeoverOf.
func (a *Access) WithTakeover(ctx context.Context) context.Context {
	if a.tunnel == nil {
		return ctx
	}
	return context.WithValue(ctx, takeoverKey{}, a.tunnel.Takeover())
}

// TakeoverOf returns what WithTakeover has found, which may be nil.
func TakeoverOf(ctx context.Context) (takeover *Takeover, wasAsked bool) {
	takeover, wasAsked = ctx.Value(takeoverKey{}).(*Takeover)
	return takeover, wasAsked
}
