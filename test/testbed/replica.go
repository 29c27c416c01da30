package testbed

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// Replica is one server of a ReplicaSet. Launch, Kill, Terminate and Log are those of its MirrorServer.
type Replica struct {
	*MirrorServer

	// Name is like "replica-0".
	Name string

	sharedArgs    []string
	client        kubernetes.Interface
	ready, paused atomic.Bool
	requests      atomic.Int64
	// gateway and toPeers are set if the set is partitionable.
	gateway *Gateway
	toPeers []*Relay
}

// Address is the host and port that the replica advertises.
func (r *Replica) Address() string { return r.port.address() }

// SetArgs sets the flags that follow the shared ones, from the next start.
func (r *Replica) SetArgs(args ...string) { r.options.Args = slices.Concat(r.sharedArgs, args) }

// Start runs the replica, and waits until the balancer sends it requests.
func (r *Replica) Start(ctx context.Context) error {
	r.paused.Store(false)
	if err := r.MirrorServer.Start(ctx); err != nil {
		return err
	}
	return r.await(ctx, func(context.Context) error {
		if !r.Ready() {
			return errors.New("it is not in rotation")
		}
		return nil
	})
}

// Kill ends the replica as a crash would, even if it is paused.
func (r *Replica) Kill() {
	r.Process.Kill()
	r.paused.Store(false)
}

// Pause freezes the process. Its connections stay open.
func (r *Replica) Pause() error {
	r.paused.Store(true)
	return r.cmd.Process.Signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (r *Replica) Resume() error {
	r.paused.Store(false)
	return r.cmd.Process.Signal(syscall.SIGCONT)
}

// Ready reports whether the balancer has the replica in rotation.
func (r *Replica) Ready() bool { return r.ready.Load() }

// IsLive reports whether /livez passes.
func (r *Replica) IsLive(ctx context.Context) bool { return getOK(r.client, "/livez")(ctx) == nil }

// Requests counts what the balancer has sent it.
func (r *Replica) Requests() int64 { return r.requests.Load() }

// Leads reports whether the replica says that it is the serving leader.
func (r *Replica) Leads(ctx context.Context) bool { return r.reports(ctx, "mirror_leader") }

// Follows reports whether the replica says that it has a complete copy, which it is keeping current.
func (r *Replica) Follows(ctx context.Context) bool { return r.reports(ctx, "mirror_standby_current") }

// CutOff silently drops what the replica sends to its peers. It still reaches the host, and others still reach it.
func (r *Replica) CutOff() error { return r.eachRelay((*Relay).Hang) }

// Heal undoes CutOff.
func (r *Replica) Heal() error { return r.eachRelay((*Relay).Pass) }

func (r *Replica) eachRelay(set func(*Relay) error) (err error) {
	if r.gateway == nil {
		return errors.New("the replica set is not partitionable")
	}
	for _, relay := range r.toPeers {
		err = errors.Join(err, set(relay))
	}
	return err
}

func (r *Replica) up() bool { return r.Process != nil && r.Running() && !r.paused.Load() }

func (r *Replica) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	r.ready.Store(getOK(r.client, "/readyz")(ctx) == nil)
}

func (r *Replica) reports(ctx context.Context, gauge string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	metrics, err := r.client.Discovery().RESTClient().Get().AbsPath("/metrics").MaxRetries(0).DoRaw(ctx)
	return err == nil && strings.Contains(string(metrics), "\n"+gauge+" 1\n")
}

// reachPeersByRelay shows the replica a relay's address wherever a Lease has a peer's.
func (r *Replica) reachPeersByRelay(replicas []*Replica) (err error) {
	if r.gateway, err = StartGateway(r.options.Host); err != nil {
		return err
	}
	var addresses []string
	for _, peer := range replicas {
		if peer == r {
			continue
		}
		relay, err := StartRelay(peer.Address())
		if err != nil {
			return err
		}
		r.toPeers, addresses = append(r.toPeers, relay), append(addresses, peer.Address(), relay.Address())
	}
	r.gateway.replaceInLeases(addresses...)
	config, err := clientcmd.BuildConfigFromFlags("", r.path("host.kubeconfig"))
	if err != nil {
		return err
	}
	// Peers are verified by the APIService's bundle, so this one need only cover the gateway.
	config.Host, config.CAData = r.gateway.URL(), r.gateway.CAData()
	return WriteKubeconfig(r.path("host.kubeconfig"), config)
}

func (r *Replica) stop() {
	r.Stop()
	for _, relay := range r.toPeers {
		relay.Stop()
	}
	if r.gateway != nil {
		r.gateway.Stop()
	}
}
