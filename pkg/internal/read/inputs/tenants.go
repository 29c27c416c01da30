package inputs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/host"
)

const (
	// A namespace's changes are applied in batches: a burst of them at once, and then this many a second.
	batchBurst, batchesPerSecond = 20, 4
	// batchTime is how long a batch compiles before it is published. The first of a process has startTime, since a
	// definition that is not compiled has no mirrors.
	batchTime, startTime = 100 * time.Millisecond, 3 * time.Second
)

var definitionsQuery = source.Query{
	Kind: source.NewKind(config.APIVersion, config.DefinitionKind), Namespace: source.AllNamespaces,
}

// tenantSource follows the MirrorDefinitions of the host. Each namespace that has news works on a goroutine of its
// own, so the work for one change does not grow with the others' definitions. See declarations.go for that work.
type tenantSource struct {
	lifetime  context.Context
	host      *host.Host
	cache     *host.Cache
	processor *share.Processor
	// ledger has what is compiled.
	ledger *share.Ledger
	// changed is signalled when a Tenant has, or whether they are known.
	changed notify.Signal
	quotaOf atomic.Pointer[func(namespace string) (share.Quota, bool)]

	// mu guards the fields below, and those of each tenant that say so.
	mu          sync.Mutex
	byNamespace map[string]*tenant
	// sorted is what was last described. It is nil if that is outdated.
	sorted []*plan.Tenant
	// listedAt is when the host first said which definitions there are. starting has the namespaces of that list
	// which have yet to publish.
	listedAt   time.Time
	starting   sets.Set[string]
	isAnswered bool
}

// tenant is one namespace.
type tenant struct {
	namespace string
	// The tenantSource's lock guards these. arrived has the names that have changed since the goroutine last looked.
	arrived                sets.Set[string]
	isRunning, isRevisited bool
	allowance              int64
	published              *plan.Tenant

	// These belong to the goroutine.
	declarations
	limiter *rate.Limiter
}

func newTenantSource(ctx context.Context, options Options, changed notify.Signal) *tenantSource {
	s := &tenantSource{
		lifetime: ctx, host: options.Host, processor: options.Processor, ledger: share.NewLedger(options.DefinitionBytes),
		changed: changed, byNamespace: map[string]*tenant{}, starting: sets.New[string](),
	}
	s.cache = s.host.NewCache(ctx, s.noteChanges)
	return s
}

// setGrants takes plan.Input.Quotas. The first call starts the watch, which keeps only what is granted.
func (s *tenantSource) setGrants(quotaOf func(namespace string) (share.Quota, bool)) {
	if s.quotaOf.Swap(&quotaOf) == nil {
		s.cache.SetQueries(map[source.Query]source.Viewer{definitionsQuery: definitionViewer{s.isGranted}})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.byNamespace {
		if next := s.allowanceOf(t.namespace); next != t.allowance {
			t.allowance = next
			s.wake(t)
		}
	}
}

func (s *tenantSource) isGranted(namespace string) bool { return s.allowanceOf(namespace) > 0 }

// allowanceOf returns the memory that a namespace's compiled definitions may take. It is 0 without a grant.
func (s *tenantSource) allowanceOf(namespace string) int64 {
	const perMirror, least, mostMirrors = 16 << 10, 2 << 20, 1 << 30
	quota, isGranted := (*s.quotaOf.Load())(namespace)
	if !isGranted {
		return 0
	}
	return max(min(quota.Mirrors, mostMirrors)*perMirror, least)
}

func (s *tenantSource) noteChanges(_ source.Query, objects []types.NamespacedName, stateChanged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFirstList := false
	if stateChanged && s.listedAt.IsZero() {
		state := s.cache.State(definitionsQuery)
		s.isAnswered = s.isAnswered || state.Fault != source.NoAnswerYet
		if isFirstList = state.EverListed() || state.KindIsAbsent; isFirstList {
			s.listedAt, objects = time.Now(), s.cache.Names(definitionsQuery)
		}
		s.changed.Send()
	}
	for _, name := range objects {
		t := s.byNamespace[name.Namespace]
		if t == nil {
			t = s.newTenant(name.Namespace)
			s.byNamespace[name.Namespace] = t
		}
		if t.arrived.Insert(name.Name); isFirstList {
			s.starting.Insert(name.Namespace)
		}
		s.wake(t)
	}
}

func (s *tenantSource) newTenant(namespace string) *tenant {
	return &tenant{
		namespace: namespace, arrived: sets.New[string](), allowance: s.allowanceOf(namespace),
		declarations: newDeclarations(s, namespace), limiter: rate.NewLimiter(batchesPerSecond, batchBurst),
	}
}

// wake needs the lock.
func (s *tenantSource) wake(t *tenant) {
	if !t.isRunning {
		t.isRunning = true
		go s.run(t)
	}
}

// describe reports false until the host has answered, since going on without would take the tenants' mirrors for gone.
func (s *tenantSource) describe(in *plan.Input) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starting.Len() > 0 {
		return false
	}
	if s.sorted == nil {
		for _, namespace := range slices.Sorted(maps.Keys(s.byNamespace)) {
			if published := s.byNamespace[namespace].published; published != nil && len(published.Declarations) > 0 {
				s.sorted = append(s.sorted, published)
			}
		}
	}
	in.Tenants, in.TenantsUnknown = s.sorted, s.listedAt.IsZero()
	return s.isAnswered
}

// run works until the namespace has nothing left to do.
func (s *tenantSource) run(t *tenant) {
	for s.lifetime.Err() == nil {
		arrived, deadline, isIdle := s.takeNews(t)
		if isIdle {
			return
		}
		var next *plan.Tenant
		if t.note(arrived); t.hasWork() && t.limiter.Wait(s.lifetime) == nil {
			next = t.update(later(deadline, time.Now().Add(batchTime)))
		}
		s.publish(t, next)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *tenantSource) takeNews(t *tenant) (arrived sets.Set[string], deadline time.Time, isIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.setAllowance(t.allowance)
	if t.arrived.Len() > 0 || t.hasWork() {
		arrived, t.arrived = t.arrived, sets.New[string]()
		if s.starting.Has(t.namespace) {
			deadline = s.listedAt.Add(startTime)
		}
		return arrived, deadline, false
	}
	t.isRunning = false
	if (len(t.byName) == 0 || t.isShort()) && !t.isRevisited {
		t.isRevisited = true
		time.AfterFunc(batchBurst/batchesPerSecond*time.Second, func() { s.revisit(t) })
	}
	return nil, deadline, true
}

// revisit forgets an empty namespace once its limiter is full again, and lets one that was short of memory try again.
func (s *tenantSource) revisit(t *tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch t.isRevisited = false; {
	case t.isRunning || s.lifetime.Err() != nil:
	case len(t.byName) == 0:
		delete(s.byNamespace, t.namespace)
		s.ledger.Close(share.Party(t.namespace))
	default:
		s.wake(t)
	}
}

// publish takes nil if nothing has changed.
func (s *tenantSource) publish(t *tenant, next *plan.Tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next != nil {
		t.published, s.sorted = next, nil
	}
	wasStarting := s.starting.Has(t.namespace)
	if s.starting.Delete(t.namespace).Len() == 0 && (next != nil || wasStarting) {
		s.changed.Send()
	}
}
