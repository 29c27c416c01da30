package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
)

const (
	// A dial gets little time, since it may be to a leader that has died. It gets more on a link that has proved slow.
	minDialTimeout, maxDialTimeout = 5 * time.Second, 40 * time.Second
	// An agent tries often for as long as a failover can take, and then less often.
	quickRetry, quickRetriesFor, slowRetry = 200 * time.Millisecond, 30 * time.Second, 2 * time.Second
	// displacedRetry is slower still, so that after a failover the agent that had the name gets it again.
	displacedRetry = 10 * time.Second
	// maxStreams is more than the server has watches on one cluster.
	maxStreams = 100000
)

// Agent serves one cluster to a host.
type Agent struct {
	// Name is the cluster's in the host's configuration.
	Name string
	// Host and Cluster return the current credentials.
	Host, Cluster func() cluster.Access
	// RenewsToken is set if the token for the host is one that the agent renews.
	RenewsToken bool

	attached, hasWatched, isCopy atomic.Bool
	// These belong to the goroutine in Run.
	id          string
	role        role
	dialTimeout time.Duration
}

// Attached reports whether the Agent has a tunnel.
func (a *Agent) Attached() bool { return a.attached.Load() }

// Run keeps a tunnel open until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	own := &upstream{lifetime: ctx, resolve: a.Cluster}
	a.id, a.role, a.dialTimeout = rand.Text(), roleNew, minDialTimeout
	lastAttached, lastError, isDisplaced := time.Now(), "", false
	for {
		err := a.serve(ctx, own)
		refused, _ := errors.AsType[refusal](err)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			lastAttached, lastError, isDisplaced = time.Now(), "", false
		case err.Error() != lastError:
			lastError = err.Error()
			klog.ErrorS(err, "Cannot attach to the host", "cluster", a.Name)
		}
		pause := quickRetry
		if isDisplaced = isDisplaced || refused.code == http.StatusConflict; isDisplaced {
			pause = displacedRetry
		} else if time.Since(lastAttached) > quickRetriesFor {
			pause = slowRetry
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}

// serve returns nil once a tunnel that it has opened ends.
func (a *Agent) serve(ctx context.Context, own *upstream) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	header, err := own.identify(ctx)
	if err != nil {
		return fmt.Errorf("the agent's own cluster: %w", err)
	}
	conn, err := a.dial(ctx, header)
	if err != nil {
		return err
	}
	klog.InfoS("Attached to the host", "cluster", a.Name)
	defer klog.InfoS("The tunnel has ended", "cluster", a.Name)
	a.attached.Store(true)
	defer a.attached.Store(false)
	proxy := newProxy(own, cancel)
	serveTunnel(ctx, conn, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if in.URL.Query().Has("watch") {
			a.hasWatched.Store(true)
			a.isCopy.Store(false)
		} else if told := role(in.Header.Get(roleHeader)); told != "" {
			a.isCopy.Store(told == roleCopy)
		}
		proxy.ServeHTTP(w, in)
	}))
	switch {
	case a.isCopy.Load():
		a.role = roleCopy
	case a.hasWatched.Load():
		a.role = roleServing
	default:
		a.role = roleStandby
	}
	return nil
}

// serveTunnel answers the server's requests until the tunnel or ctx ends.
func serveTunnel(ctx context.Context, conn *websocket.Conn, handler http.Handler) {
	socket, open := newSocket(ctx, conn)
	server := &http2.Server{MaxConcurrentStreams: maxStreams, ReadIdleTimeout: pingInterval, PingTimeout: pingInterval}
	server.ServeConn(newPacer(open, socket), &http2.ServeConnOpts{Context: open, Handler: handler})
}

func (a *Agent) dial(ctx context.Context, header http.Header) (*websocket.Conn, error) {
	access := a.Host()
	host, err := cluster.Connect(ctx, &access, cluster.SocketOptions{PingInterval: a.dialTimeout})
	if err != nil {
		return nil, err
	}
	header.Set(idHeader, a.id)
	header.Set(roleHeader, string(a.role))
	if token := access.Validity(); a.RenewsToken && token.Subject != "" {
		header.Set(tokenHeader, fmt.Sprint(token.Issued.Unix(), token.Expires.Unix()))
	}
	dialing, cancel := context.WithTimeout(ctx, a.dialTimeout)
	defer cancel()
	defer func(began time.Time) {
		a.dialTimeout = min(max(2*time.Since(began), minDialTimeout), maxDialTimeout)
	}(time.Now())
	url := fmt.Sprintf("%s/apis/%s/%s/%s/%s",
		access.Server(), v1alpha1.SchemeGroupVersion, v1alpha1.ResourceMirrorClusters, a.Name, v1alpha1.SubresourceAttach)
	conn, response, err := websocket.Dial(dialing, url, &websocket.DialOptions{ //nolint:bodyclose // Dial closes it.
		HTTPClient: &http.Client{
			Transport: host, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		HTTPHeader: header, Subprotocols: []string{protocol},
	})
	switch {
	case err == nil:
		return conn, nil
	case response == nil:
		return nil, cluster.Classify(err)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, access.Unauthorized()
	}
	var status metav1.Status
	_ = json.NewDecoder(response.Body).Decode(&status) // The code alone will do.
	return nil, refusal{response.StatusCode, status.Message}
}

type refusal struct {
	code    int
	message string
}

func (r refusal) Error() string {
	return fmt.Sprintf("the host answered HTTP %d: %s", r.code, r.message)
}
