package agent

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// attachWait is how long a request waits for an agent, so that one which reconnects causes no event.
	attachWait = 6 * time.Second
	// nameHold is how long a name stays with its cluster after that cluster's last tunnel has ended.
	nameHold = 30 * time.Second
	// maxTunnels is for one name. It leaves room for replicas of an agent, and for tunnels that have died unnoticed.
	maxTunnels = 8
)

var (
	errNoAgent = source.Unreachable("no agent is connected")
	plainCause = regexp.MustCompile(`^[\w ',.:;/()"-]{1,200}$`)
)

// Hub holds the tunnels of the agents that are attached to this process.
type Hub struct {
	// mu guards byName and its values.
	mu     sync.Mutex
	byName map[string]*attachment
}

// attachment is the agents of one cluster.
type attachment struct {
	// tunnels has the newest last. That one is used, since an older one may be what it replaces.
	tunnels []*http.ClientConn
	// attached is closed when a tunnel is added.
	attached chan struct{}
	// claims counts the tunnels that are open or being opened, all with this fingerprint.
	claims      int
	fingerprint string
	releasedAt  time.Time
	// rivals has when each other fingerprint was last refused, if that began while this one was attached.
	rivals map[string]time.Time
}

// NewHub returns a Hub with no agents.
func NewHub() *Hub { return &Hub{byName: map[string]*attachment{}} }

func (h *Hub) with(name string, use func(*attachment)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName[name] == nil {
		h.byName[name] = &attachment{attached: make(chan struct{}), rivals: map[string]time.Time{}}
	}
	use(h.byName[name])
}

// ClusterUID returns what an agent's request says of its cluster, or "".
func ClusterUID(in *http.Request) string { return in.Header.Get(uidHeader) }

// Attach serves an agent's request until its tunnel or its context ends. The caller has authorized it.
// isPinned says that it has also checked the ClusterUID. Attach returns an error only if it has written nothing.
func (h *Hub) Attach(
	w http.ResponseWriter, in *http.Request, name string, isPinned bool,
) (refusal *apierrors.StatusError) {
	if in.Header.Get("Sec-WebSocket-Protocol") != protocol {
		return apierrors.NewBadRequest("this is for `mirror-apiserver agent`, which speaks " + protocol)
	}
	h.with(name, func(a *attachment) { refusal = a.claim(name, in.Header.Get(fingerprintHeader), isPinned) })
	if refusal != nil {
		return refusal
	}
	defer h.with(name, func(a *attachment) { a.claims, a.releasedAt = a.claims-1, time.Now() })

	conn, err := websocket.Accept(w, in, &websocket.AcceptOptions{Subprotocols: []string{protocol}})
	if err != nil {
		return nil // It has answered.
	}
	socket, open := newSocket(in.Context(), conn)
	defer socket.Close()
	tunnel, err := newTunnel(open, socket)
	if err != nil {
		return nil
	}
	h.with(name, func(a *attachment) {
		close(a.attached)
		a.tunnels, a.attached = append(a.tunnels, tunnel), make(chan struct{})
	})
	klog.InfoS("An agent has attached", "cluster", name)
	<-open.Done()
	klog.InfoS("An agent has detached", "cluster", name)
	h.with(name, func(a *attachment) {
		a.tunnels = slices.DeleteFunc(a.tunnels, func(other *http.ClientConn) bool { return other == tunnel })
	})
	return nil
}

// claim refuses the agent of another cluster, whose answers would delete this one's mirrors. One that has been waiting
// does not get the name in this one's outage either: it is a duplicate, and no replacement.
func (a *attachment) claim(name, fingerprint string, isPinned bool) *apierrors.StatusError {
	maps.DeleteFunc(a.rivals, func(_ string, refused time.Time) bool { return time.Since(refused) > nameHold })
	_, isRival := a.rivals[fingerprint]
	switch {
	case !isPinned && fingerprint != a.fingerprint && (a.claims > 0 || isRival || time.Since(a.releasedAt) < nameHold):
		if isRival || a.claims > 0 && len(a.rivals) < maxTunnels {
			a.rivals[fingerprint] = time.Now()
		}
		return apierrors.NewConflict(v1alpha1.Resource(v1alpha1.ResourceMirrorClusters), name, errors.New(
			"the agent of another cluster has this name; to move the name here, set the cluster's uid"))
	case a.claims >= maxTunnels:
		return apierrors.NewTooManyRequests("this cluster has too many agents attached", int(pingInterval.Seconds()))
	}
	a.claims++
	a.fingerprint = fingerprint
	return nil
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

// TunnelTo returns the way to a cluster, through whichever of its agents is attached at the time.
func (h *Hub) TunnelTo(name string) http.RoundTripper { return route{h, name} }

type route struct {
	hub  *Hub
	name string
}

func (r route) RoundTrip(request *http.Request) (*http.Response, error) {
	tunnel, err := r.await(request.Context())
	if err != nil {
		return nil, err
	}
	response, err := tunnel.RoundTrip(request)
	if err != nil || response.Header.Get(causeHeader) == "" {
		return response, err
	}
	response.Body.Close()
	if cause := response.Header.Get(causeHeader); plainCause.MatchString(cause) {
		return nil, source.Unreachable("the agent cannot read its cluster: %s", cause)
	}
	return nil, source.Unreachable("the agent cannot read its cluster")
}

func (r route) await(ctx context.Context) (tunnel *http.ClientConn, err error) {
	ctx, cancel := context.WithTimeout(ctx, attachWait)
	defer cancel()
	for {
		var attached <-chan struct{}
		r.hub.with(r.name, func(a *attachment) {
			if attached = a.attached; len(a.tunnels) > 0 {
				tunnel = a.tunnels[len(a.tunnels)-1]
			}
		})
		if tunnel != nil {
			return tunnel, nil
		}
		select {
		case <-attached:
		case <-ctx.Done():
			return nil, errNoAgent
		}
	}
}
