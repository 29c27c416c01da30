package simulation

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	internalscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	componentconfig "k8s.io/component-base/config"

	typedconfig "example.io/inputmirror/pkg/client/clientset/versioned/typed/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/leader/roster"
	"example.io/inputmirror/pkg/internal/leader/target"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/host"
	"example.io/inputmirror/pkg/internal/read/inputs"
	"example.io/inputmirror/pkg/internal/read/remote"
	"example.io/inputmirror/pkg/internal/serve/replica"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

// These are shorter than the defaults, since a history takes as long to run as it has timers to fire.
const (
	grace         = 10 * time.Second
	watchTimeout  = 20 * time.Second
	leaseDuration = 4 * time.Second
)

// process is one replica, put together as package apiserver does it.
type process struct {
	*replica.Replica
	*term.Leader
	address   string
	handler   http.Handler
	processor *share.Processor
	hub       *agent.Hub
	// agents has the first of each remote.
	agents map[string]*standIn
	// alive ends when the process dies.
	alive context.Context
	kill  context.CancelFunc
	// resign has it hand the Lease over, and returns when it has.
	resign func()
	// peers is the process's link to other replicas.
	peers atomic.Pointer[link]
}

type link struct {
	context.Context
	cut context.CancelFunc
}

func (p *process) connectPeers() {
	if current := p.peers.Load(); current == nil || current.Err() != nil {
		next := &link{}
		next.Context, next.cut = context.WithCancel(p.alive)
		p.peers.Store(next)
	}
}

func (p *process) isServing() bool {
	_, err := p.Enter(p.alive)
	return err == nil && p.alive.Err() == nil
}

// through returns a transport that dies with the process.
func (p *process) through(next http.RoundTripper) http.RoundTripper {
	return new(transport(func(in *http.Request) (*http.Response, error) {
		if p.alive.Err() != nil {
			return nil, errRefused
		}
		return next.RoundTrip(in)
	}))
}

func (s *simulation) startProcess(address string) *process {
	p := &process{address: address}
	p.alive, p.kill = context.WithCancel(s.ctx)
	p.connectPeers()
	config := &rest.Config{Host: "http://host", Transport: p.through(s.host), QPS: -1}
	config.ContentType = runtime.ContentTypeJSON
	client := &hostClient{
		config: config, core: typedcore.NewForConfigOrDie(config), leases: leaseClient{host: s.host, link: p.alive},
	}
	p.hub, p.agents = agent.NewHub(), map[string]*standIn{}
	for name, server := range s.remotes {
		p.agents[name] = p.attach(name, &standIn{id: "first", cluster: server})
	}
	reading := remote.DefaultOptions
	reading.WatchTimeout, reading.DenialGrace = watchTimeout, grace

	ownHost := host.Connect(p.alive,
		func() cluster.Access { return cluster.ThroughClient("http://cluster", config.Transport) }, reading)
	processor := share.NewProcessor()
	p.processor = processor
	loader := must(inputs.NewLoader(inputs.Options{
		Namespace: serverNamespace, MaxBytes: 1 << 20, Host: ownHost, Reloaded: s.checkReload,
		DefinitionBytes: s.budget / 6, Processor: processor, OwnNamespaces: []string{serverNamespace},
		TunnelTo: p.hub.TunnelTo,
	}))
	stores := replica.Stores{Mirrors: store.New(1 << 20), Clusters: store.New(1 << 20)}
	p.Leader = term.NewLeader(term.Options{
		SmallCopy: 3, // So histories have both kinds of handover.
		Mirrors:   stores.Mirrors, Clusters: stores.Clusters, Inputs: loader,
		Remote: reading, MemoryBudget: s.budget, Processor: processor, OnProblem: func(plan.Unit, string) {},
		Roster:      roster.Options{Client: client.core.ConfigMaps(serverNamespace), Name: "server", OnError: func(error) {}},
		Definitions: typedconfig.NewForConfigOrDie(config),
		Targets: target.Options{
			Client: client, Metadata: metadata.NewForConfigOrDie(config), Host: ownHost, GracePeriod: grace,
			OwnNamespaces: []string{serverNamespace}, IndexName: "server-targets",
			BytesPerSecond: target.DefaultBytesPerSecond, OnRequest: func(error) {},
		},
	})
	p.Replica = replica.New(stores, p.Leader)
	p.handler = newHandler(p.Replica, stores)
	peers := cluster.ThroughClient("http://cluster", new(transport(func(in *http.Request) (*http.Response, error) {
		return s.callLeader(p, in)
	})))
	election := must(replica.NewElection(p.Replica, replica.ElectionOptions{
		Address: address, Host: client, Identity: func() cluster.Access { return peers },
		LeaderElectionConfiguration: componentconfig.LeaderElectionConfiguration{
			ResourceNamespace: serverNamespace, ResourceName: "server",
			LeaseDuration: metav1.Duration{Duration: leaseDuration},
			RenewDeadline: metav1.Duration{Duration: leaseDuration - time.Second},
			RetryPeriod:   metav1.Duration{Duration: time.Second},
		},
	}))
	go loader.Run(p.alive)
	campaigning, stop := context.WithCancel(p.alive)
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		election.Campaign(campaigning, p.alive)
	}()
	p.resign = func() {
		stop()
		<-resigned
	}
	return p
}

// callLeader sends a replica's request to the other one, if that has the address in the Lease.
func (s *simulation) callLeader(from *process, in *http.Request) (*http.Response, error) {
	var address string
	s.host.locked(func() { address = s.host.lease.Annotations["mirror.example.io/address"] })
	for i := range s.processes {
		if to := s.processes[i].Load(); to != nil && to != from && to.address == address && to.alive.Err() == nil {
			in.Header.Set(cluster.PeerHeader, "true")
			return call(from.peers.Load(), http.HandlerFunc(to.serveWhileAlive), in)
		}
	}
	return nil, errRefused
}

func (p *process) serveWhileAlive(w http.ResponseWriter, in *http.Request) {
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	defer context.AfterFunc(p.alive, cancel)()
	p.handler.ServeHTTP(w, in.WithContext(ctx))
}

var formats = registry.Serializer(scheme.Codecs)

// newHandler stands in for the generic API server, which takes too long to start.
func newHandler(self *replica.Replica, stores replica.Stores) http.Handler {
	resources := map[string]*registry.REST{
		registry.InputMirrors.Resource:   registry.New(registry.InputMirrors, stores.Mirrors, self),
		registry.MirrorClusters.Resource: registry.New(registry.MirrorClusters, stores.Clusters, self),
	}
	routed := self.WithRouting(registry.WithFormat(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info, _ := request.RequestInfoFrom(in.Context())
		if err := serve(resources[info.Resource], w, in); err != nil {
			status := responsewriters.ErrorToAPIStatus(err)
			w.WriteHeader(int(status.Code))
			_, _ = w.Write(toJSON(status))
		}
	}), formats), formats)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info := must(requestParser.NewRequestInfo(in))
		ctx := request.WithNamespace(request.WithRequestInfo(in.Context(), info), info.Namespace)
		ctx = warning.WithWarningRecorder(request.WithUser(ctx, &user.DefaultInfo{Name: "reader"}), warnings(w.Header()))
		routed.ServeHTTP(w, in.WithContext(ctx))
	})
}

type warnings http.Header

func (w warnings) AddWarning(_, text string) {
	if text != "" {
		http.Header(w).Add("Warning", fmt.Sprintf("299 - %q", text))
	}
}

func serve(storage *registry.REST, w http.ResponseWriter, in *http.Request) error {
	var options internalversion.ListOptions
	err := internalscheme.ParameterCodec.DecodeParameters(in.URL.Query(), metav1.SchemeGroupVersion, &options)
	if err != nil {
		return err
	}
	if !options.Watch {
		list, err := storage.List(in.Context(), &options)
		if err == nil {
			_, _ = w.Write(toJSON(list))
		}
		return err
	}
	watch, err := storage.Watch(in.Context(), &options)
	if err != nil {
		return err
	}
	defer watch.Stop()
	w.WriteHeader(http.StatusOK)
	for event := range watch.ResultChan() {
		if batch, isBatch := event.Object.(runtime.CacheableObject); isBatch {
			_ = batch.CacheEncode("", nil, w) // A stream takes every write.
		} else {
			_, _ = io.WriteString(w, `{"type":"`+string(event.Type)+`","object":`+string(toJSON(event.Object))+"}\n")
		}
	}
	return nil
}
