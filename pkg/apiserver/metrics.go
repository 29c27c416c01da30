package apiserver

import (
	"k8s.io/component-base/metrics"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/replica"
)

func describe(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

var (
	leaderGauge      = describe("mirror_leader", "1 on the replica that watches the remotes and serves.")
	standbyGauge     = describe("mirror_standby_current", "1 on a follower that has a complete copy of the mirrors and is keeping it current.")
	mirrorsGauge     = describe("mirror_mirrors", "Mirrors, by the reason of their Synced condition.", "reason")
	unmatchedGauge   = describe("mirror_unmatched_entries", "Configuration entries that match no cluster.")
	connectedGauge   = describe("mirror_cluster_connected", "1 if the cluster answers and accepts the credential.", "cluster")
	lastContactGauge = describe("mirror_cluster_last_contact_timestamp_seconds", "When the cluster last answered, or 0 if it never has.", "cluster")
	watchesGauge     = describe("mirror_cluster_watches", "Open watches of the cluster.", "cluster")
	cachedBytesGauge = describe("mirror_cluster_cached_bytes", "What is held from the cluster, as counted against --max-cluster-cache-bytes.", "cluster")
	relistsCounter   = describe("mirror_cluster_relists_total", "Full lists of the cluster that replaced a watch.", "cluster")
)

var allReasons = []string{
	v1alpha1.ReasonSynced, v1alpha1.ReasonPending, v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonFieldMissing,
	v1alpha1.ReasonScopeMismatch, v1alpha1.ReasonKindNotServed, v1alpha1.ReasonForbidden, v1alpha1.ReasonUnauthorized,
	v1alpha1.ReasonClusterUnreachable, v1alpha1.ReasonClusterMisconfigured, v1alpha1.ReasonLimitExceeded, v1alpha1.ReasonNameClash,
}

// collector reads the counts at each scrape, so a cluster that is removed leaves no series behind.
type collector struct {
	metrics.BaseStableCollector
	replica  *replica.Replica
	election *replica.Election // nil without --leader-elect
}

func (c *collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{leaderGauge, standbyGauge, mirrorsGauge, unmatchedGauge, connectedGauge, lastContactGauge, watchesGauge, cachedBytesGauge, relistsCounter} {
		out <- desc
	}
}

func (c *collector) CollectWithStability(out chan<- metrics.Metric) {
	set := func(desc *metrics.Desc, value int64, labels ...string) {
		out <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...)
	}
	set(standbyGauge, oneIf(c.election != nil && c.election.Following()))
	stats, leading := c.replica.Stats()
	if set(leaderGauge, oneIf(leading)); !leading {
		return
	}
	for _, reason := range allReasons {
		set(mirrorsGauge, int64(stats.MirrorsByReason[reason]), reason)
	}
	set(unmatchedGauge, int64(stats.UnmatchedEntries))
	for name, cluster := range stats.Clusters {
		set(connectedGauge, oneIf(cluster.Connected), name)
		set(lastContactGauge, max(cluster.LastContact.Unix(), 0), name)
		set(watchesGauge, cluster.Watches, name)
		set(cachedBytesGauge, cluster.CachedBytes, name)
		out <- metrics.NewLazyConstMetric(relistsCounter, metrics.CounterValue, float64(cluster.Relists), name)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
