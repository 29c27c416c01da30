package apiserver

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/leader/status"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/inputs"
	"example.io/inputmirror/pkg/internal/serve/replica"
	"example.io/inputmirror/pkg/internal/store"
)

// metric describes one family of series.
type metric struct {
	name, help string
	valueType  metrics.ValueType
	labels     []string
}

func gauge(name, help string, labels ...string) *metric {
	return &metric{name, help, metrics.GaugeValue, labels}
}

// remoteLabel names a cluster. Scrapers often set the label "cluster" themselves.
const remoteLabel = "remote"

// Every replica has these.
var (
	leaderGauge   = gauge("mirror_leader", "1 on the replica that watches the remotes.")
	standbyGauge  = gauge("mirror_standby_current", "1 on a follower that has a complete copy and is keeping it current.")
	acceptedGauge = gauge("mirror_config_last_reload_successful", "0 while any part of the configuration is not in use.")
	rejectedGauge = gauge("mirror_config_unit_rejected", "1 for a file or ConfigMap that is not wholly in use.", "unit")
	expiryGauge   = gauge("mirror_cluster_credential_expiry_timestamp_seconds",
		"When the cluster's token or client certificate expires. Absent if that is not known.", remoteLabel)
	// The lifetime lets an alert tell a credential that is nearly used up from one that is short-lived.
	lifetimeGauge = gauge("mirror_cluster_credential_lifetime_seconds",
		"The time from that credential's issue to its expiry. Absent if either is not known.", remoteLabel)
	budgetGauge = gauge("mirror_memory_budget_bytes", "The budget less the history's share. Absent if there is none.")
)

// Only the leader has these.
var (
	mirrorsGauge     = gauge("mirror_mirrors", "Mirrors, by the reason of their Synced condition.", "reason")
	definitionsGauge = gauge("mirror_definitions", "MirrorDefinitions, by the reason of their Ready condition.", "reason")
	unmatchedGauge   = gauge("mirror_unmatched_entries", "Configuration entries that match no cluster.")
	usedGauge        = gauge("mirror_memory_used_bytes", "What is counted against the memory budget.")
	connectedGauge   = gauge("mirror_cluster_connected", "1 if the cluster answers and accepts the credential.",
		remoteLabel)
	lastContactGauge = gauge("mirror_cluster_last_contact_timestamp_seconds",
		"When the cluster last answered, or 0 if it never has.", remoteLabel)
	watchesGauge     = gauge("mirror_cluster_watches", "Open watches of the cluster.", remoteLabel)
	cachedBytesGauge = gauge("mirror_cluster_cached_bytes",
		"What is held from the cluster, as counted against --max-cluster-cache-bytes.", remoteLabel)
	tenantMemoryGauge = gauge("mirror_tenant_memory_bytes",
		"What is held for a tenant. Only the 50 largest have it.", "tenant")
	tenantTimeCounter = &metric{
		"mirror_tenant_processor_seconds_total", "The time of a tenant's turns. Only the 50 largest have it.",
		metrics.CounterValue, []string{"tenant"},
	}
	relistsCounter = &metric{
		"mirror_cluster_relists_total", "Full lists that replaced a watch.", metrics.CounterValue, []string{remoteLabel},
	}
)

var allReasons = []string{
	v1alpha1.ReasonSynced, v1alpha1.ReasonPending, v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonFieldMissing,
	v1alpha1.ReasonScopeMismatch, v1alpha1.ReasonKindNotServed, v1alpha1.ReasonForbidden, v1alpha1.ReasonUnauthorized,
	v1alpha1.ReasonClusterUnreachable, v1alpha1.ReasonClusterMisconfigured, v1alpha1.ReasonLimitExceeded,
	v1alpha1.ReasonDefinitionInvalid, v1alpha1.ReasonNameClash, v1alpha1.ReasonExpressionFailed,
	v1alpha1.ReasonSourceNotSynced,
}

// collector reads the counts at each scrape, so a cluster or unit that is removed leaves no series behind.
type collector struct {
	metrics.BaseStableCollector
	loader    *inputs.Loader
	leader    *term.Leader
	mirrors   *store.Store
	election  *replica.Election // nil without --leader-elect
	processor *share.Processor
	budget    int64

	descriptions map[*metric]*metrics.Desc
}

func (c *collector) register() {
	c.descriptions = map[*metric]*metrics.Desc{}
	for _, m := range []*metric{
		leaderGauge, standbyGauge, acceptedGauge, rejectedGauge, expiryGauge, lifetimeGauge, budgetGauge, mirrorsGauge,
		definitionsGauge, tenantMemoryGauge, tenantTimeCounter,
		targetsGauge, healthGauge, syncedGauge, healthyGauge, fieldGauge, droppedGauge,
		unmatchedGauge, usedGauge, connectedGauge, lastContactGauge, watchesGauge, cachedBytesGauge, relistsCounter,
	} {
		c.descriptions[m] = metrics.NewDesc(m.name, m.help, m.labels, nil, metrics.ALPHA, "")
	}
	legacyregistry.CustomMustRegister(c)
}

func (c *collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, description := range c.descriptions {
		out <- description
	}
}

type setFunc func(m *metric, value int64, labels ...string)

func (c *collector) CollectWithStability(out chan<- metrics.Metric) {
	setFloat := func(m *metric, value float64, labels ...string) {
		out <- metrics.NewLazyConstMetric(c.descriptions[m], m.valueType, value, labels...)
	}
	set := func(m *metric, value int64, labels ...string) { setFloat(m, float64(value), labels...) }
	stats, leading := c.leader.Stats()
	set(leaderGauge, oneIf(leading))
	set(standbyGauge, oneIf(c.election != nil && c.election.Following()))
	if c.budget != noMemoryBudget {
		set(budgetGauge, c.budget)
	}
	if declared, _ := c.loader.Latest(); declared != nil {
		collectUnits(set, declared.Units, stats.UnitsWithProblems)
		planned, _ := c.leader.Plan()
		collectCredentials(set, nameOwners(declared.Clusters, planned))
	}
	if leading {
		collectStats(set, stats)
	}
	if planned, _ := c.leader.Plan(); leading && planned != nil {
		collectMirrors(setFloat, c.mirrors.Current(), planned)
	}
	if ledger := c.leader.Ledger(); leading && ledger != nil {
		set(usedGauge, ledger.Usage().Memory)
		c.collectTenants(out, ledger)
	}
}

func (c *collector) collectTenants(out chan<- metrics.Metric, ledger *share.Ledger) {
	const maxSeries = 50
	setLargest := func(m *metric, values map[string]float64) {
		tenants := slices.SortedFunc(maps.Keys(values), func(a, b string) int {
			return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(a, b))
		})
		for _, tenant := range tenants[:min(len(tenants), maxSeries)] {
			out <- metrics.NewLazyConstMetric(c.descriptions[m], m.valueType, values[tenant], tenant)
		}
	}
	memory, seconds := map[string]float64{}, map[string]float64{}
	for party, account := range ledger.Accounts() {
		if usage := account.Usage(); party != share.Platform {
			memory[party.Tenant()] = float64(usage.Memory + usage.Queued)
		}
	}
	for tenant, used := range c.processor.Used(func(tenant string) bool { return memory[tenant] > 0 }) {
		seconds[tenant] = used.Seconds()
	}
	setLargest(tenantMemoryGauge, memory)
	setLargest(tenantTimeCounter, seconds)
}

func collectUnits(set setFunc, units []plan.Unit, withProblems sets.Set[string]) {
	allInUse := true
	for _, unit := range units {
		rejected := unit.Rejected || withProblems.Has(unit.Name)
		set(rejectedGauge, oneIf(rejected), unit.Name)
		allInUse = allInUse && !rejected
	}
	set(acceptedGauge, oneIf(allInUse))
}

// nameOwners has one cluster for each name. Only a plan knows which of two declarations owns one, so a follower,
// whose plan is nil, leaves both out.
func nameOwners(declared []plan.Cluster, planned *plan.Plan) (owners []plan.Cluster) {
	if planned != nil {
		for _, c := range planned.Clusters {
			owners = append(owners, *c)
		}
		return owners
	}
	declarations := map[string]int{}
	for _, c := range declared {
		declarations[c.Name]++
	}
	return slices.DeleteFunc(slices.Clone(declared), func(c plan.Cluster) bool { return declarations[c.Name] > 1 })
}

func collectCredentials(set setFunc, clusters []plan.Cluster) {
	for _, c := range clusters {
		access := cluster.Of(&c)
		validity := access.Validity()
		if validity.Expires.IsZero() {
			continue
		}
		set(expiryGauge, validity.Expires.Unix(), c.Name)
		if !validity.Issued.IsZero() {
			set(lifetimeGauge, validity.Expires.Unix()-validity.Issued.Unix(), c.Name)
		}
	}
}

func collectStats(set setFunc, stats status.Stats) {
	for _, reason := range allReasons {
		set(mirrorsGauge, int64(stats.MirrorsByReason[reason]), reason)
	}
	for reason, count := range stats.DefinitionsByReason {
		set(definitionsGauge, int64(count), reason)
	}
	set(unmatchedGauge, int64(stats.UnmatchedEntries))
	for name, cluster := range stats.Clusters {
		set(connectedGauge, oneIf(cluster.Connected), name)
		set(lastContactGauge, max(cluster.LastContact.Unix(), 0), name)
		set(watchesGauge, cluster.Watches, name)
		set(cachedBytesGauge, cluster.CachedBytes, name)
		set(relistsCounter, cluster.Relists, name)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
