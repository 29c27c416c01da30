package testbed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// probeTimeout is how long a paused replica stays in rotation. A busy one must not drop out.
const probeTimeout = 3 * time.Second

// balancer stands for a Service and its Endpoints, but picks a replica for each request, not each connection.
// For that it ends the aggregator's TLS, so it has to be a front proxy itself.
type balancer struct {
	port      *port
	server    *http.Server
	transport http.RoundTripper
	replicas  []*Replica
	turn      atomic.Uint32
	stopProbe context.CancelFunc
}

func (b *balancer) start(host *Cluster, replicas []*Replica) (err error) {
	b.replicas = replicas
	identity, err := host.FrontProxyCA.IssueClient(FrontProxyUser)
	if err != nil {
		return err
	}
	config := host.AnonymousConfig()
	config.ServerName, config.DisableCompression = serviceDNSName, true
	config.CertData, config.KeyData = identity.Cert, identity.Key
	if b.transport, err = rest.TransportFor(config); err != nil {
		return err
	}
	serving, err := aggregatorOnly(host)
	if err != nil {
		return err
	}
	if b.port, err = reservePort(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", b.port.address())
	if err != nil {
		return err
	}
	silent := log.New(io.Discard, "", 0)
	b.server = &http.Server{TLSConfig: serving, ErrorLog: silent, Handler: &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: b, FlushInterval: -1, ErrorLog: silent,
		// A Service has no answer of its own: the aggregator sees a reset.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	go func() { _ = b.server.ServeTLS(listener, "", "") }() // returns when it is closed

	var probing context.Context
	probing, b.stopProbe = context.WithCancel(context.Background())
	for _, r := range replicas {
		go wait.UntilWithContext(probing, r.probe, pollInterval)
	}
	return nil
}

func aggregatorOnly(host *Cluster) (*tls.Config, error) {
	pair, err := host.CA.IssueServing(serviceDNSName)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	proxies := x509.NewCertPool()
	proxies.AddCert(host.FrontProxyCA.cert)
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: proxies, ClientAuth: tls.RequireAndVerifyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if state.PeerCertificates[0].Subject.CommonName != FrontProxyUser {
				return errors.New("the client is not the aggregator")
			}
			return nil
		},
	}, nil
}

// RoundTrip takes the ready replicas in turn. It moves on to another only if nothing was sent.
func (b *balancer) RoundTrip(in *http.Request) (*http.Response, error) {
	for range b.replicas {
		r := b.pick()
		if r == nil {
			break
		}
		var sent atomic.Bool
		out := in.Clone(
			httptrace.WithClientTrace(in.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}),
		)
		out.URL.Scheme, out.URL.Host = "https", r.Address()
		response, err := b.transport.RoundTrip(out)
		if err == nil || sent.Load() || in.Context().Err() != nil {
			r.requests.Add(1)
			return response, err
		}
		r.ready.Store(false)
	}
	return nil, errors.New("no replica is ready")
}

func (b *balancer) pick() *Replica {
	for range b.replicas {
		if r := b.replicas[int(b.turn.Add(1))%len(b.replicas)]; r.Ready() {
			return r
		}
	}
	// Concurrent requests may have taken every turn of a ready one.
	for _, r := range b.replicas {
		if r.Ready() {
			return r
		}
	}
	return nil
}

func (b *balancer) stop() {
	if b.server != nil {
		b.stopProbe()
		b.server.Close()
	}
	b.port.release()
}
