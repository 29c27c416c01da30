package apiserver

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/server/routes"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/read/host"
	"example.io/inputmirror/pkg/internal/read/inputs"
	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/serve/replica"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

const serverName = "mirror-apiserver"

// Run serves until ctx ends and the requests in flight have drained.
func Run(ctx context.Context, o *Options) error {
	go tuneGC(ctx)
	// Mirrors must stay live for as long as requests are answered, which is a while after ctx ends.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBackground()

	client, err := newClient(o.hostKubeconfig(), o.authorization.ClientTimeout)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	definitions, err := o.newDefinitionsClient()
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	watched := host.Connect(background, cluster.Resolver(o.kubeconfig), o.remote)
	targets, err := o.targetOptions(client, watched)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	reloads, hub := newReloadReporter(), agent.NewHub()
	budget, historyBytes := o.splitMemoryBudget()
	processor := share.NewProcessor()
	loader, err := inputs.NewLoader(inputs.Options{
		Path: o.configPath, Namespace: o.configNamespace, MaxBytes: o.maxConfigBytes,
		Host: watched, Reloaded: reloads.report, DefinitionBytes: budget / definitionsFraction, Processor: processor,
		Issuer: &token.Issuer{Host: client}, TunnelTo: hub.TunnelTo, OwnNamespaces: targets.OwnNamespaces,
	})
	if err != nil {
		return err
	}
	if o.configNamespace != "" {
		reloads.sendEventsTo(background, client)
	}
	stores := replica.Stores{Mirrors: store.New(historyBytes), Clusters: store.New(historyBytes / 8)}
	leader := term.NewLeader(term.Options{
		Mirrors: stores.Mirrors, Clusters: stores.Clusters, Inputs: loader,
		Remote: o.remote, MemoryBudget: budget, Processor: processor, OnProblem: reloads.reportProblems,
		Roster: o.rosterOptions(client), Definitions: definitions, Targets: targets,
	})
	self := replica.New(stores, leader)
	go stores.Mirrors.ExpireHistory(background)
	go stores.Clusters.ExpireHistory(background)
	go loader.Run(background)
	go token.KeepClustersCurrent(background, client, loader.Latest)
	go reportClashes(background, client)
	limiter := o.newLimiter(stores.Mirrors, leader, processor, budget)
	go limiter.Run(background)
	if !o.election.LeaderElect {
		go self.RunAlone(background)
	}

	scheme := newScheme()
	codecs := serializer.NewCodecFactory(scheme)
	config, err := o.serverConfig(background, scheme, codecs, self, limiter, agentEndpoint{hub, leader, self})
	if err != nil {
		return err
	}
	var election *replica.Election
	if o.election.LeaderElect {
		if election, err = o.newElection(self, config); err != nil {
			return err
		}
		defer campaign(ctx, background, election)()
	}
	(&collector{
		loader: loader, leader: leader, mirrors: stores.Mirrors, election: election, processor: processor, budget: budget,
	}).register()
	config.AddLivezChecks(healthz.NamedCheck("writer", leader.CheckLive))

	server, err := config.Complete(nil).New(serverName, genericserver.NewEmptyDelegate())
	if err != nil {
		return err
	}
	if o.profiling {
		routes.Profiling{}.Install(server.Handler.NonGoRestfulMux)
	}
	group := genericserver.NewDefaultAPIGroupInfo(v1alpha1.GroupName, scheme, metav1.ParameterCodec, codecs)
	group.NegotiatedSerializer = registry.Serializer(codecs)
	group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] = map[string]rest.Storage{
		registry.InputMirrors.Resource:   registry.New(registry.InputMirrors, stores.Mirrors, self),
		registry.MirrorClusters.Resource: registry.New(registry.MirrorClusters, stores.Clusters, self),
	}
	if err := server.InstallAPIGroup(&group); err != nil {
		return err
	}
	return server.PrepareRun().RunWithContext(ctx)
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	utilruntime.Must(registry.InputMirrors.AddFieldSelectors(scheme))
	utilruntime.Must(registry.MirrorClusters.AddFieldSelectors(scheme))
	// The generic server's own types: options, Status and discovery.
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme
}

func (o *Options) serverConfig(
	ctx context.Context, scheme *runtime.Scheme, codecs serializer.CodecFactory, self *replica.Replica,
	limiter *readers.Limiter, agents agentEndpoint,
) (*genericserver.Config, error) {
	config := genericserver.NewConfig(codecs)
	config.EnableProfiling = false // It comes with a way to raise the log level to where tokens are logged.
	config.OpenAPIConfig, config.OpenAPIV3Config = openAPIConfigs(scheme)
	allowAttach(config)
	reviewer, err := o.newWatchReviewer()
	if err != nil {
		return nil, err
	}
	replicaUsername, formats := o.ownUsername(ctx), registry.Serializer(codecs)
	config.BuildHandlerChainFunc = func(api http.Handler, config *genericserver.Config) http.Handler {
		handler := self.WithRouting(registry.WithFormat(withoutWrites(api, formats), formats), formats)
		handler = withFairShares(handler, limiter, formats)
		config.MaxRequestsInFlight = 0
		handler = agents.before(handler, formats)
		handler = replica.Peers{
			Username: replicaUsername, Authorizer: config.Authorization.Authorizer,
			Lease: types.NamespacedName{Namespace: o.election.ResourceNamespace, Name: o.election.ResourceName},
		}.Guard(handler, formats)
		handler = withWatchTimeoutLimit(handler, config.MinRequestTimeout)
		handler = reviewer.BuildHandlerChain(handler, config)
		handler = withStreamControl(handler, o.stallTimeout)
		if !o.compressResponses {
			handler = withoutCompression(handler)
		}
		return handler
	}
	for _, apply := range []func() error{
		func() error { return o.run.ApplyTo(config) },
		func() error { return o.provideCertificate(ctx) },
		func() error { return o.serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig) },
		func() error { return o.applyAuthentication(ctx, config) },
		func() error { return o.applyAuthorization(config, replicaUsername) },
		func() error { return o.applyAudit(config) },
	} {
		if err := apply(); err != nil {
			return nil, err
		}
	}
	return config, nil
}
