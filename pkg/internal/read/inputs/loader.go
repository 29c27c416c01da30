// Package inputs follows all that the operator has declared: the configuration, and the clusters
// and credentials that it refers to.
//
// Every replica runs one Loader, leader or not, so that it can take over at once. The Loader reads the
// host's ConfigMaps and Secrets with the same engine that reads remotes, and publishes immutable plan.Inputs.
package inputs

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/host"
)

const (
	// credentialPoll is how often kubeconfigs, and the files that they name, are read.
	credentialPoll = 500 * time.Millisecond
	// pollPerCluster stretches that in a fleet of over a hundred, so that polling takes the same share of a core.
	pollPerCluster = 5 * time.Millisecond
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
	Host            *host.Host
	// OwnNamespaces are the server's, which no namespaceSelector of an entry selects.
	OwnNamespaces []string
	// DefinitionBytes bounds the memory of all compiled MirrorDefinitions, and Processor has the turns to compile them.
	DefinitionBytes int64
	Processor       *share.Processor
	// Issuer is for the identity provider ServiceAccountToken, and TunnelTo for a cluster with an agent.
	Issuer   cluster.TokenIssuer
	TunnelTo func(cluster string) cluster.Tunnel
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
	tenants    *tenantSource
	namespaces memo[payload.Payload, namespace]
	// platform is the part of the next Input that is not the tenants'. It is nil until it has been read.
	platform *plan.Input

	// mu guards latest and changed.
	mu      sync.Mutex
	latest  *plan.Input
	changed notify.Broadcast
}

// NewLoader fails if there is a Path and what it holds is not a good configuration.
func NewLoader(options Options) (*Loader, error) {
	l := &Loader{options: options, units: newUnitSet(options.MaxBytes, options.Reloaded)}
	tokens := cluster.NewTokens(options.Issuer)
	l.clusters = clusterResolver{tokens: tokens, tunnelTo: options.TunnelTo, discovery: discoverer{tokens: tokens}}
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
	return l.latest, l.changed.Next()
}

// Run works until ctx ends.
func (l *Loader) Run(ctx context.Context) {
	l.host = newHostCache(ctx, l.options.Host)
	tenantsChanged := notify.NewSignal()
	l.tenants = newTenantSource(ctx, l.options, tenantsChanged)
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
	for platformMayDiffer := true; ; {
		if platformMayDiffer {
			l.refreshPlatform()
		}
		l.publish()
		platformMayDiffer = true
		select {
		case <-tenantsChanged:
			platformMayDiffer = false
		case <-ctx.Done():
			return
		case <-poll.C:
			poll.Reset(max(credentialPoll, pollPerCluster*time.Duration(len(cmp.Or(l.platform, &plan.Input{}).Clusters))))
		case <-l.host.changed:
			time.Sleep(burstWindow)
		case current := <-fromFiles:
			l.units.update(current)
		case compiled := <-l.units.compiled:
			l.units.finish(compiled)
		}
	}
}

func (l *Loader) refreshPlatform() {
	l.host.begin()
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
		l.clusters.resolve(next, l.host, l.options.Host.Access())
		next.Credentials = l.host.secretQueries()
		l.describeNamespaces(next)
	}
	unansweredFor, waiting := l.host.end()
	if !decided || waiting && unansweredFor < hostTimeout {
		return
	}
	if l.platform == nil || !isSamePlatform(next, l.platform) {
		next.PlatformVersion = cmp.Or(l.platform, &plan.Input{}).PlatformVersion + 1
		l.platform = next
		l.tenants.setGrants(next.Quotas())
	}
}

func (l *Loader) publish() {
	if l.platform == nil {
		return
	}
	next := new(*l.platform)
	if !l.tenants.describe(next) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil || next.PlatformVersion != l.latest.PlatformVersion ||
		next.TenantsUnknown != l.latest.TenantsUnknown || !slices.Equal(next.Tenants, l.latest.Tenants) {
		l.latest = next
		l.changed.Send()
	}
}

func isSamePlatform(a, b *plan.Input) bool {
	return slices.Equal(a.Units, b.Units) && a.Unconfigured == b.Unconfigured && a.Credentials.Equal(b.Credentials) &&
		reflect.DeepEqual(a.Clusters, b.Clusters) && slices.Equal(a.DiscoveryGaps, b.DiscoveryGaps) &&
		a.ClosedNamespaces.Equal(b.ClosedNamespaces) && (a.NamespaceLabels == nil) == (b.NamespaceLabels == nil) &&
		maps.EqualFunc(a.NamespaceLabels, b.NamespaceLabels, maps.Equal)
}
