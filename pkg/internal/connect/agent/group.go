package agent

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

// attachWait is how long a request waits for an agent, so that one which reconnects causes no event.
const attachWait = 6 * time.Second

var (
	errNoAgent   = source.Unreachable("no agent is connected")
	errTakenOver = source.Unreachable("another agent has taken over")
	errCopies    = source.Misconfigured("its agents are in clusters that differ, as when one was restored from a " +
		"snapshot of the other; stop the wrong agent, and restart the right one")
)

// group is the agents of one cluster, of which one serves. It is the cluster's Tunnel. standby.go chooses who serves.
type group struct {
	name  string
	owner nameOwner

	// mu guards the fields below, and every member.
	mu sync.Mutex
	// members has those that are attached, the one that serves, and a few that may be reconnecting.
	members []*member
	serving *member
	// changed is sent when a tunnel opens or ends, when another member serves, and when the one that serves fails.
	changed notify.Broadcast
	// takeover is set if the member that serves has taken over with no proof that it is in the same cluster.
	takeover *cluster.Takeover
}

// member is one process of an agent, across its tunnels.
type member struct {
	id string
	// tunnel is nil while it is not attached. changedAt is when that last began or ended.
	tunnel    *tunnel
	changedAt time.Time
	token     cluster.Validity
	// isFailing is set if its last request got no answer from the cluster.
	isFailing bool
	// relation is to the cluster of the member that serves.
	relation relation
}

type tunnel struct {
	http.RoundTripper
	close context.CancelFunc
	// hasVersions is set if the agent may make the request that compare needs.
	hasVersions bool
}

// run has the agent in the group until its tunnel ends.
func (g *group) run(ctx context.Context, header http.Header, sender http.RoundTripper) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	own := &tunnel{RoundTripper: sender, close: cancel, hasVersions: header.Get(uidHeader) != ""}
	m := g.attach(header, own)
	g.standBy(ctx, m)

	g.mu.Lock()
	defer g.mu.Unlock()
	if m.tunnel == own {
		m.tunnel, m.changedAt = nil, time.Now()
		g.changed.Send()
	}
}

func (g *group) attach(header http.Header, own *tunnel) *member {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		return m.tunnel == nil && m != g.serving && (time.Since(m.changedAt) > nameHold || len(g.members) > 4*maxTunnels)
	})
	id := header.Get(idHeader)
	// An agent that has no ID is taken for the one without that has left last, as that is how it reconnects.
	var m *member
	for _, other := range g.members {
		if other.id == id && (id != "" || other.tunnel == nil) && (m == nil || other.changedAt.After(m.changedAt)) {
			m = other
		}
	}
	past, isNew := role(header.Get(roleHeader)), m == nil
	if isNew {
		m = &member{id: id}
		g.members = append(g.members, m)
	}
	if m.tunnel != nil {
		m.tunnel.close() // It has died unnoticed.
	}
	m.tunnel, m.changedAt, m.token, m.isFailing = own, time.Now(), parseToken(header.Get(tokenHeader)), false
	switch {
	case m.relation == differs, isNew && past == roleCopy:
		g.markAsCopy(m)
	case g.serving == nil && past != roleStandby:
		g.serve(m)
	}
	g.changed.Send()
	return m
}

func parseToken(text string) cluster.Validity {
	var issued, expires uint32
	if _, err := fmt.Sscan(text, &issued, &expires); err != nil || issued >= expires {
		return cluster.Validity{}
	}
	return cluster.Validity{Issued: time.Unix(int64(issued), 0), Expires: time.Unix(int64(expires), 0)}
}

// Validity implements cluster.Tunnel.
func (g *group) Validity() cluster.Validity {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.serving == nil {
		return cluster.Validity{}
	}
	return g.serving.token
}

// Takeover implements cluster.Tunnel.
func (g *group) Takeover() *cluster.Takeover {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.takeover
}

func (g *group) RoundTrip(request *http.Request) (*http.Response, error) {
	m, through, err := g.await(request.Context())
	if err != nil {
		return nil, err
	}
	response, err := through.RoundTrip(request)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil && !m.isFailing {
		g.changed.Send()
	}
	m.isFailing = err != nil
	return response, err
}

// await returns the member that serves, and its tunnel.
func (g *group) await(ctx context.Context) (*member, *tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, attachWait)
	defer cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.isDisputed() && (g.serving == nil || g.serving.tunnel == nil) {
		if ctx.Err() != nil {
			return nil, nil, errNoAgent
		}
		changed := g.changed.Next()
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	switch known, isAware := cluster.TakeoverOf(ctx); {
	case g.isDisputed():
		return nil, nil, errCopies
	case g.takeover != nil && isAware && known != g.takeover:
		return nil, nil, errTakenOver
	}
	return g.serving, g.serving.tunnel, nil
}

// isDisputed reports whether an agent whose cluster differs is attached, or may be reconnecting. Nothing says which
// cluster is meant then: the copy's agent may have come first, while the original's was restarting.
func (g *group) isDisputed() bool {
	return slices.ContainsFunc(g.members, func(m *member) bool {
		return m.relation == differs && (m.tunnel != nil || time.Since(m.changedAt) < reconnectWait)
	})
}
