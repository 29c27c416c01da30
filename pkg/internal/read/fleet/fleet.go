// Package fleet runs the queries of a plan on all its clusters, and holds their views within one memory budget.
package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/remote"
)

// newViewWait is how long a changed definition waits for its new views, so that its mirrors stay Synced throughout.
// All other changes wait meanwhile, so a tenant's gets less.
const newViewWait, tenantViewWait = time.Second, 50 * time.Millisecond

// Listener is told of changes. It is called with no lock held, from several goroutines.
type Listener interface {
	// QueryChanged is remote.Listener's, for one of the clusters.
	QueryChanged(cluster string, query source.Query, objects []types.NamespacedName, stateChanged bool)
	HealthChanged(cluster string)
}

// Fleet is safe for concurrent use, except that Prepare and Release are for one goroutine.
type Fleet struct {
	lifetime context.Context
	options  remote.Options
	budget   *remote.Budget
	listener Listener
	// planned is what each party is charged for its part of the plan.
	planned map[share.Party]*share.Charge
	// connections is by cluster. The map is replaced and never changed.
	connections atomic.Pointer[map[string]*connection]
}

// connection is one cluster, and that cluster's remote.Listener.
type connection struct {
	*remote.Cluster
	name       string
	fleet      *Fleet
	disconnect context.CancelFunc
}

// New returns a Fleet that works until ctx ends. Call Listen before anything else.
func New(ctx context.Context, options remote.Options, ledger *share.Ledger, processor *share.Processor) *Fleet {
	f := &Fleet{
		lifetime: ctx, options: options, budget: remote.NewBudget(ledger, processor),
		planned: map[share.Party]*share.Charge{},
	}
	f.connections.Store(&map[string]*connection{})
	go f.budget.Run(ctx)
	return f
}

// Listen sets the Listener.
func (f *Fleet) Listen(listener Listener) { f.listener = listener }

// Prepare moves to the queries of the plan. The steps that it removes have no answer from then on,
// which leaves their mirrors as they are.
func (f *Fleet) Prepare(ctx context.Context, p *plan.Plan) {
	overQuota := f.openAccounts(p)
	connections := maps.Clone(*f.connections.Load())
	for name, declared := range p.Clusters {
		if connections[name] == nil {
			connections[name] = f.connect(declared)
		}
		connections[name].SetAccess(cluster.Of(declared))
	}
	f.connections.Store(&connections)

	var awaited []*plan.Step
	added, removed := stepsByCluster(p.Added), stepsByCluster(p.Removed)
	for name, changed := range stepsByCluster(slices.Concat(p.Added, p.Removed)) {
		wasLive := f.liveSources(removed[name])
		relisted := sets.New(connections[name].ChangeQueries(subscribers(changed, p.Steps[name]))...)
		isQuick := func(s *plan.Step) bool { return !relisted.Has(s.Query) && !wasLive.Has(sourcesOf(s)) }
		awaited = append(awaited, slices.DeleteFunc(added[name], isQuick)...)
	}
	for _, c := range connections {
		if overQuota.Len() > 0 {
			c.RecheckQuotas(overQuota)
		}
	}
	timeout := tenantViewWait
	if slices.ContainsFunc(awaited, func(s *plan.Step) bool { return s.Query.Tenant == "" }) {
		timeout = newViewWait
	}
	const pollInterval = 5 * time.Millisecond
	// After the timeout, the mirrors that are still waiting say Pending.
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		awaited = slices.DeleteFunc(awaited, func(s *plan.Step) bool { return f.State(s).Fault != source.NoAnswerYet })
		return len(awaited) == 0, nil
	})
}

// openAccounts charges each party for its part of the plan, and returns the tenants whose quotas have become too low.
func (f *Fleet) openAccounts(p *plan.Plan) (overQuota sets.Set[string]) {
	charge := func(party share.Party, bytes int64) *share.Account {
		if f.planned[party] == nil {
			f.planned[party] = &share.Charge{Account: f.budget.Account(party)}
		}
		f.planned[party].Set(share.Usage{Memory: bytes})
		return f.planned[party].Account
	}
	charge(share.Platform, p.Platform.Bytes())
	overQuota = sets.New[string]()
	for namespace, tenant := range p.Tenants {
		if charge(share.Party(namespace), tenant.Bytes()).SetQuota(tenant.Quota) {
			overQuota.Insert(namespace)
		}
	}
	return overQuota
}

// sourcesOf returns the step's Query without its selector and expressions. When those change, many mirrors stay.
func sourcesOf(step *plan.Step) source.Query {
	query := step.Query
	query.LabelSelector, query.Expressions = "", source.ViewID{}
	return query
}

func (f *Fleet) liveSources(steps []*plan.Step) sets.Set[source.Query] {
	live := sets.New[source.Query]()
	for _, step := range steps {
		if f.State(step).Live() {
			live.Insert(sourcesOf(step))
		}
	}
	return live
}

// Release disconnects the clusters, and closes the accounts, that the plan does not have.
func (f *Fleet) Release(p *plan.Plan) {
	for party, charge := range f.planned {
		if party != share.Platform && p.Tenants[party.Tenant()] == nil {
			charge.Set(share.Usage{})
			f.budget.Close(party)
			delete(f.planned, party)
		}
	}
	connections := maps.Clone(*f.connections.Load())
	for name, c := range connections {
		if p.Clusters[name] == nil {
			c.disconnect()
			delete(connections, name)
		}
	}
	f.connections.Store(&connections)
}

func (f *Fleet) connect(declared *plan.Cluster) *connection {
	ctx, disconnect := context.WithCancel(f.lifetime)
	c := &connection{name: declared.Name, fleet: f, disconnect: disconnect}
	c.Cluster = remote.NewCluster(ctx, cluster.Of(declared), f.options, f.budget, c)
	c.MonitorHealth()
	return c
}

func stepsByCluster(groups []*plan.Group) map[string][]*plan.Step {
	steps := map[string][]*plan.Step{}
	for _, g := range groups {
		for i := range g.Steps {
			steps[g.Steps[i].Cluster.Name] = append(steps[g.Steps[i].Cluster.Name], &g.Steps[i])
		}
	}
	return steps
}

// subscribers returns those of the changed steps' queries, among all the steps of a cluster.
func subscribers(changed, all []*plan.Step) map[source.Query][]source.Subscriber {
	queries, tenants := make(map[source.Query][]source.Subscriber, len(changed)), sets.New[string]()
	for _, step := range changed {
		queries[step.Query] = nil
		tenants.Insert(step.Query.Tenant)
	}
	for _, step := range all {
		if !tenants.Has(step.Query.Tenant) { // This is quicker than the next test.
			continue
		}
		if _, isChanged := queries[step.Query]; !isChanged {
			continue
		}
		who := source.Subscriber{ID: step.Group.Digest, Viewer: step.Viewer}
		if step.Group.SelectsMany() {
			who.MirrorBytes = step.Group.MirrorBytes * step.Group.Pattern.Copies()
		}
		queries[step.Query] = append(queries[step.Query], who)
	}
	return queries
}

func (f *Fleet) cluster(name string) *connection { return (*f.connections.Load())[name] }

// Observe returns what is known of one of a step's objects.
func (f *Fleet) Observe(step *plan.Step, name types.NamespacedName) source.Observation {
	if c := f.cluster(step.Cluster.Name); c != nil {
		return c.Observe(step.Query, step.Group.Digest, name)
	}
	return source.Observation{State: source.State{Fault: source.NoAnswerYet}}
}

// State returns how far a step's objects can be trusted.
func (f *Fleet) State(step *plan.Step) source.State {
	return f.Observe(step, types.NamespacedName{}).State
}

// Names returns a step's objects as they were last seen.
func (f *Fleet) Names(step *plan.Step) []types.NamespacedName {
	return f.cluster(step.Cluster.Name).Names(step.Query, step.Group.Digest)
}

// List returns a step's objects, or only the named ones, and its state at that moment.
func (f *Fleet) List(step *plan.Step, only ...types.NamespacedName) ([]source.Observation, source.State) {
	if c := f.cluster(step.Cluster.Name); c != nil {
		return c.List(step.Query, step.Group.Digest, only...)
	}
	return nil, source.State{Fault: source.NoAnswerYet}
}

// Status returns a cluster's health and usage.
func (f *Fleet) Status(cluster string) (source.Health, source.Usage) {
	if c := f.cluster(cluster); c != nil {
		return c.Health(), c.Usage()
	}
	return source.Health{Fault: source.NoAnswerYet}, source.Usage{}
}

// Selected is for plan.Limits.
func (f *Fleet) Selected(tenant string) int64 {
	return f.budget.Account(share.Party(tenant)).Usage().Mirrors
}

func (c *connection) QueryChanged(query source.Query, objects []types.NamespacedName, stateChanged bool) {
	c.fleet.listener.QueryChanged(c.name, query, objects, stateChanged)
}

func (c *connection) HealthChanged() {
	fault := c.Health().Fault
	klog.InfoS("A cluster changed its state",
		"cluster", c.name, "reason", cmp.Or(fault.Reason, v1alpha1.ReasonConnected), "cause", fault.Cause)
	c.fleet.listener.HealthChanged(c.name)
}
