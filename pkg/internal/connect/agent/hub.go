package agent

import (
	"context"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/coder/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

var (
	// errCannotRead is the start of each fault that an agent reports.
	errCannotRead = source.Unreachable("the agent cannot read its cluster")
	plainCause    = regexp.MustCompile(`^[\w ',.:;/()"-]{1,200}$`)
)

// Hub holds the tunnels of the agents that are attached to this process.
type Hub struct {
	// mu guards byName.
	mu     sync.Mutex
	byName map[string]*group
}

// NewHub returns a Hub with no agents.
func NewHub() *Hub { return &Hub{byName: map[string]*group{}} }

// TunnelTo returns the way to a cluster, through whichever of its agents serves at the time.
func (h *Hub) TunnelTo(name string) cluster.Tunnel { return h.group(name) }

func (h *Hub) group(name string) *group {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName[name] == nil {
		h.byName[name] = &group{name: name, owner: nameOwner{rivals: map[string]time.Time{}}}
	}
	return h.byName[name]
}

// ClusterUID returns what an agent's request says of its cluster, or "".
func ClusterUID(in *http.Request) string { return in.Header.Get(uidHeader) }

// Attach serves an agent's request until its tunnel or its context ends. The caller has authorized it.
// isPinned says that it has also checked the ClusterUID. Attach returns an error only if it has written nothing.
func (h *Hub) Attach(w http.ResponseWriter, in *http.Request, name string, isPinned bool) *apierrors.StatusError {
	if in.Header.Get("Sec-WebSocket-Protocol") != protocol {
		return apierrors.NewBadRequest("this is for `mirror-apiserver agent`, which speaks " + protocol)
	}
	owner := &h.group(name).owner
	if refusal := owner.claim(name, in.Header.Get(fingerprintHeader), isPinned); refusal != nil {
		return refusal
	}
	defer owner.release()

	conn, err := websocket.Accept(w, in, &websocket.AcceptOptions{Subprotocols: []string{protocol}})
	if err != nil {
		return nil // It has answered.
	}
	socket, open := newSocket(in.Context(), conn)
	defer socket.Close()
	if tunnel, err := newTunnel(open, socket); err == nil {
		h.Use(open, name, in.Header, tunnel)
	}
	return nil
}

// Use takes the open tunnel of an agent that has sent the header. It returns when ctx ends, or the tunnel is to be
// closed.
func (h *Hub) Use(ctx context.Context, name string, header http.Header, tunnel http.RoundTripper) {
	klog.InfoS("An agent has attached", "cluster", name)
	defer klog.InfoS("An agent has detached", "cluster", name)
	h.group(name).run(ctx, header, reportingTunnel{tunnel})
}

func newTunnel(ctx context.Context, socket net.Conn) (*http.ClientConn, error) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		Protocols:   &http.Protocols{},
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: pingInterval, PingTimeout: pingInterval, MaxReceiveBufferPerStream: streamBufferBytes,
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true) // The WebSocket is encrypted.
	return transport.NewClientConn(ctx, "http", "agent:80")
}

// reportingTunnel returns an error where the agent has answered in place of its cluster.
type reportingTunnel struct{ http.RoundTripper }

func (t reportingTunnel) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil || response.Header.Get(causeHeader) == "" {
		return response, err
	}
	response.Body.Close()
	if cause := response.Header.Get(causeHeader); plainCause.MatchString(cause) {
		return nil, source.Unreachable("%s: %s", errCannotRead.Cause, cause)
	}
	return nil, errCannotRead
}
