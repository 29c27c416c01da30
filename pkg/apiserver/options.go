// Package apiserver assembles mirror-apiserver: the stock generic API server, with no etcd and no
// admission, in front of stores that a controller fills from the remotes.
package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"
	componentconfig "k8s.io/component-base/config"
	componentoptions "k8s.io/component-base/config/options"

	"example.io/inputmirror/pkg/internal/leader/target"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/read/remote"
)

// Options are the server's flags.
type Options struct {
	configPath, configNamespace string
	kubeconfig                  string
	maxConfigBytes              int64
	historyBytes                int64
	targetBytesPerSecond        int
	memoryBudget                resource.QuantityValue
	remote                      remote.Options

	exactAuthorization bool
	compressResponses  bool
	stallTimeout       time.Duration
	profiling          bool

	certificateSecret   string
	certificateLifetime time.Duration

	election       componentconfig.LeaderElectionConfiguration
	run            *genericoptions.ServerRunOptions
	serving        *genericoptions.SecureServingOptionsWithLoopback
	authentication *genericoptions.DelegatingAuthenticationOptions
	authorization  *genericoptions.DelegatingAuthorizationOptions
	audit          *genericoptions.AuditOptions
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	o := &Options{
		maxConfigBytes:       config.DefaultMaxBytes,
		historyBytes:         32 << 20,
		targetBytesPerSecond: target.DefaultBytesPerSecond,
		remote:               remote.DefaultOptions,
		stallTimeout:         30 * time.Second,
		certificateLifetime:  365 * 24 * time.Hour,
		election:             defaultElection,
		run:                  genericoptions.NewServerRunOptions(),
		serving:              genericoptions.NewSecureServingOptions().WithLoopback(),
		authentication:       genericoptions.NewDelegatingAuthenticationOptions(),
		authorization:        genericoptions.NewDelegatingAuthorizationOptions(),
		audit:                genericoptions.NewAuditOptions(),
	}
	// Without these, open watches hold the exit for a minute.
	o.run.ShutdownDelayDuration, o.run.ShutdownWatchTerminationGracePeriod = time.Second, 3*time.Second
	o.run.ShutdownSendRetryAfter = true
	o.serving.ServerCert.CertDirectory = "" // A self-signed certificate stays in memory.
	return o
}

// Flags returns the flags that set the options, by section.
func (o *Options) Flags() cliflag.NamedFlagSets {
	var sections cliflag.NamedFlagSets
	flags := sections.FlagSet("mirror")
	flags.StringVar(&o.configPath, "config", "",
		"The configuration: a file, or a directory of *.yaml, *.yml and *.json files.")
	flags.StringVar(&o.configNamespace, "config-namespace", "",
		"Read the configuration instead from the host's ConfigMaps in this namespace "+
			"that are labelled mirror.example.io/config=true.")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "",
		"The kubeconfig of the host, and the default of the two delegation kubeconfigs. "+
			"In a Pod, the ServiceAccount is the default.")
	flags.DurationVar(&o.remote.WatchTimeout, "remote-watch-timeout", o.remote.WatchTimeout,
		"How often each watch of a remote is renewed. "+
			"This bounds the time to notice a frozen watch, revoked access or a dead token.")
	flags.DurationVar(&o.remote.PingInterval, "remote-ping-interval", o.remote.PingInterval,
		"How long a connection to a remote may be silent before it is tested, and how long the test may take.")
	flags.DurationVar(&o.remote.DenialGrace, "denial-grace-period", o.remote.DenialGrace,
		"How long data is kept once its cluster answers Forbidden or KindNotServed, which a starting API server "+
			"does wrongly, and how long a source or a cluster must be gone before a target follows.")

	flags = sections.FlagSet("limits")
	flags.Var(&o.memoryBudget, "memory-budget",
		"The most that mirrors, their sources and the history may take, in bytes or as in 600Mi. "+
			"The default is 60% of GOMEMLIMIT, and no limit if that is not set.")
	flags.Int64Var(&o.maxConfigBytes, "max-config-bytes", o.maxConfigBytes,
		"The most that all configuration files may hold.")
	flags.Int64Var(&o.remote.MaxObjectBytes, "max-object-bytes", o.remote.MaxObjectBytes,
		"The most that the JSON of a source object may hold.")
	flags.Int64Var(&o.remote.MaxCacheBytes, "max-cluster-cache-bytes", o.remote.MaxCacheBytes,
		"The most that is held from one cluster.")
	flags.Int64Var(&o.historyBytes, "watch-history-bytes", o.historyBytes,
		"The room for replaced objects, from which watches resume and lists are paged, "+
			"beside one change of status of every mirror.")
	flags.IntVar(&o.targetBytesPerSecond, "target-bytes-per-second", o.targetBytesPerSecond,
		"The most that all targets together may add to the host's etcd, after a burst of 32 times as much.")
	flags.DurationVar(&o.stallTimeout, "client-stall-timeout", o.stallTimeout,
		"How long a client may take in nothing before its request is closed.")

	componentoptions.BindLeaderElectionFlags(&o.election, sections.FlagSet("replicas"))

	flags = sections.FlagSet("serving")
	o.run.AddUniversalFlags(flags)
	o.serving.AddFlags(flags)
	flags.StringVar(&o.certificateSecret, "serving-cert-secret", "",
		"Issue and rotate the serving certificate in this Secret, given as NAMESPACE/NAME, "+
			"and keep the APIService's caBundle right. "+
			"The certificate is for the Service "+serverName+" in that namespace.")
	flags.DurationVar(&o.certificateLifetime, "serving-cert-lifetime", o.certificateLifetime,
		"How long a certificate in --serving-cert-secret is valid. It is replaced after half of that.")
	flags.BoolVar(&o.compressResponses, "compress-responses", false,
		"Compress large lists for clients that accept it. "+
			"This is slower on a cluster network, and faster for a distant kubectl.")
	flags.BoolVar(&o.profiling, "profiling", false, "Serve /debug/pprof to those whom the host's RBAC allows.")

	o.authentication.AddFlags(sections.FlagSet("authentication"))
	flags = sections.FlagSet("authorization")
	o.authorization.AddFlags(flags)
	flags.BoolVar(&o.exactAuthorization, "authorization-exact-only", false,
		"Ask the host about exactly each request, even one that it has just authorized and proxied. "+
			"This is slower for gets of many names.")
	o.audit.AddFlags(sections.FlagSet("audit"))
	return sections
}

// Complete derives the options that depend on others, and returns all that is wrong.
func (o *Options) Complete() error {
	o.authentication.RemoteKubeConfigFile = cmp.Or(o.authentication.RemoteKubeConfigFile, o.kubeconfig)
	o.authorization.RemoteKubeConfigFile = cmp.Or(o.authorization.RemoteKubeConfigFile, o.kubeconfig)
	errs := slices.Concat([]error{o.run.Complete(), o.checkElection(), o.checkCertificate()},
		o.run.Validate(), o.serving.Validate(), o.authentication.Validate(), o.authorization.Validate(), o.audit.Validate())
	if (o.configPath == "") == (o.configNamespace == "") {
		errs = append(errs, errors.New("give exactly one of --config and --config-namespace"))
	}
	if o.configNamespace != "" && len(validation.IsDNS1123Label(o.configNamespace)) > 0 {
		errs = append(errs, fmt.Errorf("--config-namespace %q is not the name of a namespace", o.configNamespace))
	}
	if o.remote.MaxObjectBytes > remote.ObjectBytesCeiling {
		errs = append(errs, fmt.Errorf("--max-object-bytes must be at most %d", remote.ObjectBytesCeiling))
	}
	return errors.Join(append(errs,
		atLeast("remote-watch-timeout", o.remote.WatchTimeout, time.Second),
		atLeast("remote-ping-interval", o.remote.PingInterval, time.Second),
		atLeast("denial-grace-period", o.remote.DenialGrace, 0),
		atLeast("client-stall-timeout", o.stallTimeout, time.Second),
		atLeast("serving-cert-lifetime", o.certificateLifetime, 10*time.Second),
		atLeast("max-config-bytes", o.maxConfigBytes, 1),
		atLeast("max-object-bytes", o.remote.MaxObjectBytes, 1),
		atLeast("max-cluster-cache-bytes", o.remote.MaxCacheBytes, 1),
		atLeast("target-bytes-per-second", o.targetBytesPerSecond, 64<<10),
		atLeast("memory-budget", o.memoryBudget.Value(), 0),
		atLeast("watch-history-bytes", o.historyBytes, 0),
	)...)
}

func atLeast[T cmp.Ordered](flag string, value, least T) error {
	if value < least {
		return fmt.Errorf("--%s must be at least %v", flag, least)
	}
	return nil
}
