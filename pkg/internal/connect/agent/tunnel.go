// Package agent reads a cluster that the host cannot dial.
//
// An agent in that cluster opens a WebSocket to the server, through the host's own API server. HTTP/2 then runs over
// it the other way: the server's Hub sends requests, and the agent passes the reads on with its own credential.
package agent

import (
	"context"
	"net"
	"time"

	"github.com/coder/websocket"
)

const (
	// protocol is the WebSocket subprotocol. It changes when an older agent would no longer do.
	protocol = "v1.tunnel.mirror.example.io"
	// fingerprintHeader tells the agents of one cluster from one that was given its name by mistake.
	fingerprintHeader = "Mirror-Cluster-Fingerprint"
	// uidHeader has the UID of the cluster's namespace kube-system, if the agent may read that.
	uidHeader = "Mirror-Cluster-UID"
	// idHeader is the same for all tunnels of one agent's process, and roleHeader has that process's role.
	// The server tells a standby its role in the same header.
	idHeader, roleHeader = "Mirror-Agent-ID", "Mirror-Agent-Role"
	// tokenHeader has the Unix times of issue and expiry of the agent's token for the host, if it renews that.
	tokenHeader = "Mirror-Agent-Token"
	// causeHeader has the cause when the agent answers in place of its cluster.
	causeHeader = "Mirror-Agent-Cause"

	// pingInterval is how long a tunnel may be silent before it is tested, and how long the test may take.
	// It also keeps a NAT from forgetting the connection.
	pingInterval = 5 * time.Second
	// streamBufferBytes bounds what each response may send ahead of its reader.
	streamBufferBytes = 1 << 20
)

// role is an agent's past, which tells a new leader whom the last one had chosen.
type role string

const (
	// roleNew has had no tunnel, and roleStandby only ones that it was not asked to watch on.
	roleNew, roleStandby role = "new", "standby"
	// roleCopy was told that its cluster differs from that of the agent that served.
	roleCopy role = "copy"
	// roleServing is also that of an agent which does not say.
	roleServing role = ""
)

// socket is a WebSocket as a stream of bytes.
type socket struct {
	net.Conn
	websocket *websocket.Conn
	onClose   context.CancelFunc
}

// newSocket returns a socket that is closed when ctx ends, and a context that ends when it is closed.
func newSocket(ctx context.Context, conn *websocket.Conn) (*socket, context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	// Without a context of their own, reads and writes need no timer.
	s := &socket{websocket.NetConn(context.Background(), conn, websocket.MessageBinary), conn, cancel}
	context.AfterFunc(ctx, func() { _ = s.Close() })
	return s, ctx
}

// Close does not wait for the other end to agree, since it may be gone.
func (s *socket) Close() error {
	s.onClose()
	return s.websocket.CloseNow()
}
