package apiserver

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/leader/roster"
)

// rosterOptions puts the roster beside the Lease, whether or not there is an election.
func (o *Options) rosterOptions(host kubernetes.Interface) roster.Options {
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
	}
}
