package testbed

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Gateway ends TLS in front of a cluster, as a load balancer would, so it can fail one kind of request alone.
// It passes tokens on, but not client certificates.
type Gateway struct {
	port    *port
	proxy   *httputil.ReverseProxy
	server  *http.Server
	ca      *Authority
	watches atomic.Int64

	mu       sync.Mutex
	thawed   chan struct{} // closed unless watches are frozen
	requests []*url.URL
	inLeases *strings.Replacer
	filter   Filter
}

// Filter stands between a Gateway's clients and its cluster. It calls next to pass a request on.
type Filter func(w http.ResponseWriter, r *http.Request, next http.Handler)

// SetFilter applies to the requests that come from now on. Open ones go on as they were.
func (g *Gateway) SetFilter(filter Filter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.filter = filter
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	filter := g.filter
	g.mu.Unlock()
	if filter == nil {
		g.proxy.ServeHTTP(w, r)
		return
	}
	filter(w, r, g.proxy)
}

// StartGateway starts a gateway to the cluster. The caller must Stop it.
func StartGateway(cluster *Cluster) (*Gateway, error) {
	transport, err := rest.TransportFor(cluster.AnonymousConfig())
	if err != nil {
		return nil, err
	}
	g := &Gateway{thawed: make(chan struct{})}
	close(g.thawed)
	g.proxy = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: cluster.Address()})
			g.mu.Lock()
			defer g.mu.Unlock()
			g.requests = append(g.requests, r.In.URL)
		},
		ModifyResponse: g.intercept,
		Transport:      transport,
		FlushInterval:  -1,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	if g.port, err = reservePort(); err != nil {
		return nil, err
	}
	if err := g.ReplaceAuthority(); err != nil {
		g.port.release()
		return nil, err
	}
	return g, nil
}

// ReplaceAuthority cuts every connection, and serves again with a certificate from a new authority.
func (g *Gateway) ReplaceAuthority() (err error) {
	if g.ca, err = NewAuthority("gateway-ca"); err != nil {
		return err
	}
	pair, err := g.ca.IssueServing(loopback)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return err
	}
	if g.server != nil {
		g.server.Close()
	}
	listener, err := net.Listen("tcp", g.port.address())
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:   http.HandlerFunc(g.serve),
		ErrorLog:  g.proxy.ErrorLog,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}},
	}
	g.server = server
	go func() { _ = server.ServeTLS(listener, "", "") }() // returns when it is closed
	return nil
}

// URL is the gateway's address.
func (g *Gateway) URL() string { return "https://" + g.port.address() }

// CAData verifies the gateway until the next ReplaceAuthority.
func (g *Gateway) CAData() []byte { return g.ca.CertPEM }

// Watches counts the watches that have been answered.
func (g *Gateway) Watches() int64 { return g.watches.Load() }

// Requests returns what has been asked for so far.
func (g *Gateway) Requests() []*url.URL {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

// FreezeWatches holds back the body of every watch, open or new, and its end. All else still answers.
func (g *Gateway) FreezeWatches() (thaw func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	thawed := make(chan struct{})
	g.thawed = thawed
	return func() { close(thawed) }
}

// Stop closes every connection and gives up the port.
func (g *Gateway) Stop() {
	g.server.Close()
	g.port.release()
}

// replaceInLeases edits every Lease that is read. Each pair must be of one length, to keep protobuf valid.
func (g *Gateway) replaceInLeases(oldNew ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inLeases = strings.NewReplacer(oldNew...)
}

func (g *Gateway) intercept(response *http.Response) error {
	g.mu.Lock()
	inLeases := g.inLeases
	g.mu.Unlock()
	if inLeases != nil && strings.Contains(response.Request.URL.Path, "/leases/") {
		defer response.Body.Close()
		lease, err := io.ReadAll(response.Body)
		response.Body = io.NopCloser(strings.NewReader(inLeases.Replace(string(lease))))
		return err
	}
	if response.Request.URL.Query().Has("watch") {
		g.watches.Add(1)
		response.Body = watchBody{response.Body, g, response.Request.Context()}
	}
	return nil
}

type watchBody struct {
	io.ReadCloser
	gateway *Gateway
	request context.Context
}

func (b watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gateway.mu.Lock()
	thawed := b.gateway.thawed
	b.gateway.mu.Unlock()
	select {
	case <-thawed:
		return n, err
	case <-b.request.Done():
		return 0, b.request.Err()
	}
}
