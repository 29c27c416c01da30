package apiserver

import (
	"k8s.io/component-base/metrics"

	"example.io/inputmirror/pkg/internal/inputs"
)

var (
	expiryGauge = describe("mirror_cluster_credential_expiry_timestamp_seconds",
		"When the cluster's token or client certificate expires. Absent if that is not known.", "cluster")
	// The lifetime lets an alert tell a credential that is nearly used up from one that is short-lived.
	lifetimeGauge = describe("mirror_cluster_credential_lifetime_seconds",
		"The time from that credential's issue to its expiry. Absent if either is not known.", "cluster")
)

// expiryCollector reports on every replica, since each reads the credentials for itself.
type expiryCollector struct {
	metrics.BaseStableCollector
	loader *inputs.Loader
}

func (c *expiryCollector) DescribeWithStability(out chan<- *metrics.Desc) {
	out <- expiryGauge
	out <- lifetimeGauge
}

func (c *expiryCollector) CollectWithStability(out chan<- metrics.Metric) {
	snapshot, _ := c.loader.Latest()
	for _, cluster := range snapshot.Clusters {
		validity := cluster.Access.Validity()
		if validity.Expires.IsZero() {
			continue
		}
		expires := validity.Expires.Unix()
		out <- metrics.NewLazyConstMetric(expiryGauge, metrics.GaugeValue, float64(expires), cluster.Name)
		if !validity.Issued.IsZero() {
			lifetime := expires - validity.Issued.Unix()
			out <- metrics.NewLazyConstMetric(lifetimeGauge, metrics.GaugeValue, float64(lifetime), cluster.Name)
		}
	}
}
