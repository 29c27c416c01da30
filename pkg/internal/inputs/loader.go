// Package inputs follows all that the operator has declared: the configuration, and the clusters
// and credentials that it refers to.
//
// Every replica runs one Loader, leader or not, so that it can take over at once. The Loader reads the
// host's ConfigMaps and Secrets with the same engine that reads remotes, and publishes immutable plan.Inputs.
package inputs

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/remote"
)

const (
	// credentialPoll is how often kubeconfigs, and the files that they name, are read.
	credentialPoll = 500 * time.Millisecond
	// hostTimeout is how long an Input waits for the host's first answers, so that clusters do not come and go.
	hostTimeout = 1500 * time.Millisecond
	// burstWindow gathers the host's changes, since one `kubectl apply` often makes several.
	burstWindow = 50 * time.Millisecond
)

// Options say where the configuration is.
type Options struct {
	// Exactly one of Path and Namespace is set.
	Path, Namespace string
	MaxBytes        int64
	// Host returns the current way to reach the host.
	Host   func() cluster.Access
	Remote remote.Options
	// Issuer is for the identity provider ServiceAccountToken, and TunnelTo for a cluster with an agent.
	Issuer   cluster.TokenIssuer
	TunnelTo func(cluster string) http.RoundTripper
	// Reloaded is told the outcome of each new version of a unit. A Reload without a Unit is about all of them.
	Reloaded func(Reload)
}

// Loader keeps a plan.Input current.
type Loader struct {
	options Options

	// These belong to the goroutine in Run. Exactly one of files and configMaps is set.
	files      *fileSource
	configMaps *configMapSource
	units      *unitSet
	host       *hostCache
	clusters   clusterResolver

	// mu guards latest and changed.
	mu      sync.Mutex
	latest  *plan.Input
	changed chan struct{}
}

// NewLoader fails if there is a Path and what it holds is not a good configuration.
func NewLoader(options Options) (*Loader, error) {
	l := &Loader{options: options, units: newUnitSet(options.MaxBytes, options.Reloaded), changed: make(chan struct{})}
	l.clusters = clusterResolver{
		issuer: options.Issuer, tunnelTo: options.TunnelTo, discovery: discoverer{issuer: options.Issuer},
	}
	if options.Path == "" {
		l.configMaps = &configMapSource{namespace: options.Namespace, maxBytes: options.MaxBytes}
		return l, nil
	}
	l.files = &fileSource{path: config.Path{Name: options.Path, MaxBytes: options.MaxBytes}}
	first, err := l.files.start()
	if err != nil {
		return nil, err
	}
	l.units.update(first)
	return l, nil
}

// Latest returns the current Input, and a channel that is closed when there is a newer one.
// The Input is nil until the configuration has been read.
func (l *Loader) Latest() (*plan.Input, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest, l.changed
}

// Run works until ctx ends.
func (l *Loader) Run(ctx context.Context) {
	l.host = newHostCache(ctx, l.options.Host(), l.options.Remote)
	fromFiles := make(chan listing)
	if l.files != nil {
		go l.files.watch(ctx, func(current listing) {
			select {
			case fromFiles <- current:
			case <-ctx.Done():
			}
		})
	}
	poll := time.NewTicker(credentialPoll)
	defer poll.Stop()
	for {
		l.refresh()
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
		case <-l.host.changed:
			time.Sleep(burstWindow)
		case current := <-fromFiles:
			l.units.update(current)
		case compiled := <-l.units.compiled:
			l.units.finish(compiled)
		}
	}
}

func (l *Loader) refresh() {
	hostAccess := l.options.Host()
	l.host.begin(hostAccess)
	if l.configMaps != nil {
		current, answered := l.configMaps.read(l.host)
		if answered {
			l.units.update(current)
		}
	}
	next := &plan.Input{}
	decided := l.units.decide()
	if decided {
		l.units.describe(next)
		l.clusters.resolve(next, l.host, hostAccess)
	}
	unansweredFor, waiting := l.host.end()
	if !decided || waiting && unansweredFor < hostTimeout {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil || !isSameInput(next, l.latest) {
		close(l.changed)
		l.latest, l.changed = next, make(chan struct{})
	}
}

func isSameInput(a, b *plan.Input) bool {
	return slices.Equal(a.Units, b.Units) && a.Unconfigured == b.Unconfigured &&
		reflect.DeepEqual(a.Clusters, b.Clusters) && slices.Equal(a.DiscoveryGaps, b.DiscoveryGaps)
}
