package apiserver

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/roster"
)

// rosterOptions puts the roster beside the Lease, whether or not there is an election.
func (o *Options) rosterOptions() (roster.Options, error) {
	host, err := newClient(cmp.Or(o.kubeconfig, o.authorization.RemoteKubeConfigFile), o.authorization.ClientTimeout)
	if err != nil {
		return roster.Options{}, fmt.Errorf("--kubeconfig: %w", err)
	}
	failures := metrics.NewCounter(&metrics.CounterOpts{
		Name: "mirror_roster_errors_total", Help: "Failures to read or write the roster.",
	})
	legacyregistry.MustRegister(failures)
	logging := &rate.Sometimes{Interval: time.Minute}
	return roster.Options{
		Client: host.CoreV1().ConfigMaps(o.election.ResourceNamespace), Name: o.election.ResourceName,
		OnError: func(err error) {
			failures.Inc()
			logging.Do(func() {
				klog.ErrorS(err, "Without the roster, a cold start cannot list the mirrors of a cluster that is down")
			})
		},
	}, nil
}
