package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/util/connrotation"

	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	dialTimeout         = 5 * time.Second
	minHandshakeTimeout = 2500 * time.Millisecond
	keepAliveProbes     = 3
)

// SocketOptions govern the sockets of a Connection.
type SocketOptions struct {
	// A socket that has been silent for PingInterval is pinged, and closed if the answer takes as long again.
	// PingInterval also sets the timeouts of the dial and the TLS handshake.
	PingInterval time.Duration
	// MaxSocketAge, if it is set, is how long a socket gets new requests. An open socket goes on reaching the old
	// server after a load balancer or DNS has moved the address to another.
	MaxSocketAge time.Duration
	// StreamBufferBytes, if it is set, bounds what each response may send ahead of its reader.
	StreamBufferBytes int
}

// rotatingTransport sends each request through its newest pool of sockets, and closes older pools once they are idle.
type rotatingTransport struct {
	lifetime           context.Context
	options            SocketOptions
	proxy              func(*http.Request) (*url.URL, error)
	tlsConfig          *tls.Config
	disableCompression bool

	// mu guards current, and the requests of every pool.
	mu      sync.Mutex
	current *socketPool
}

type socketPool struct {
	*http.Transport
	close    context.CancelFunc
	created  time.Time
	requests int
}

func (t *rotatingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	pool := t.acquire()
	release := sync.OnceFunc(func() { t.release(pool) })
	response, err := pool.RoundTrip(request)
	if err != nil {
		release()
		return nil, err
	}
	// The body of an upgrade is the socket itself, which stays open until the transport's lifetime ends.
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = releasingBody{response.Body, release}
	}
	return response, nil
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (t *rotatingTransport) acquire() *socketPool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if maxAge := t.options.MaxSocketAge; t.current != nil && maxAge > 0 && time.Since(t.current.created) > maxAge {
		t.retire()
	}
	if t.current == nil {
		t.current = t.newPool()
	}
	t.current.requests++
	return t.current
}

func (t *rotatingTransport) release(pool *socketPool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pool.requests--
	if pool.requests == 0 && pool != t.current {
		pool.close()
	}
}

// rotate has later requests use new sockets.
func (t *rotatingTransport) rotate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retire()
}

func (t *rotatingTransport) retire() {
	if t.current != nil && t.current.requests == 0 {
		t.current.close()
	}
	t.current = nil
}

func (t *rotatingTransport) newPool() *socketPool {
	ping := t.options.PingInterval
	ctx, cancel := context.WithCancel(t.lifetime)
	sockets := connrotation.NewDialer((&net.Dialer{
		Timeout: min(dialTimeout, max(ping, minHandshakeTimeout)),
		// HTTP/1.1 has no pings.
		KeepAliveConfig: net.KeepAliveConfig{
			Enable: true, Idle: ping, Interval: ping / keepAliveProbes, Count: keepAliveProbes,
		},
	}).DialContext)
	// There is no IdleConnTimeout, since its timer would hold a closed connection's buffers.
	transport := &http.Transport{
		Proxy:                  t.proxy,
		OnProxyConnectResponse: checkTunnel,
		DialContext: func(dialing context.Context, network, address string) (net.Conn, error) {
			socket, err := sockets.DialContext(dialing, network, address)
			if err == nil && ctx.Err() != nil { // A dial outlives its request, and so can end after CloseAll.
				return nil, errors.Join(ctx.Err(), socket.Close())
			}
			return socket, err
		},
		TLSClientConfig:     t.tlsConfig.Clone(),
		TLSHandshakeTimeout: max(ping, minHandshakeTimeout),
		DisableCompression:  t.disableCompression,
		ForceAttemptHTTP2:   true,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: ping, PingTimeout: ping, MaxReceiveBufferPerStream: t.options.StreamBufferBytes,
		},
	}
	context.AfterFunc(ctx, func() {
		transport.CloseIdleConnections() // This also ends the dials in progress.
		sockets.CloseAll()
	})
	return &socketPool{Transport: transport, close: cancel, created: time.Now()}
}

// checkTunnel names a proxy's refusal, which net/http reports only in the proxy's own words.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return source.Misconfigured("the proxy asks for a user and password that it accepts")
	default:
		return source.Unreachable("the proxy answered HTTP %d", response.StatusCode)
	}
}
