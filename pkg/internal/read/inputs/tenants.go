package inputs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/host"
)

const (
	// A namespace's changes are applied in batches: a burst of them at once, and then this many a second.
	batchBurst, batchesPerSecond = 20, 4
	// compileSlice is how long one namespace's definitions are compiled before the others have their turn.
	compileSlice    = 20 * time.Millisecond
	maxMessageBytes = 2048
)

var definitionsQuery = source.Query{
	Kind: source.NewKind(config.APIVersion, config.DefinitionKind), Namespace: source.AllNamespaces,
}

// tenantSource follows the MirrorDefinitions of the host. Its work for one change does not grow with their number.
type tenantSource struct {
	host *host.Cache
	// changed is signalled when a Tenant has, or whether they are known.
	changed notify.Signal
	wake    notify.Signal

	// byNamespace belongs to the goroutine in run.
	byNamespace map[string]*tenant

	// mu guards the fields below.
	mu sync.Mutex
	// arrived has the objects that have changed since run last looked.
	arrived sets.Set[types.NamespacedName]
	// tenants is sorted, and replaced and never changed.
	tenants             []*plan.Tenant
	isAnswered, isKnown bool
}

type tenant struct {
	declared  map[string]*declaration
	outdated  sets.Set[string]
	limiter   *rate.Limiter
	published *plan.Tenant
}

type declaration struct {
	*plan.Declaration
	created time.Time
}

func newTenantSource(ctx context.Context, from *host.Host, changed notify.Signal) *tenantSource {
	s := &tenantSource{
		changed: changed, wake: notify.NewSignal(), byNamespace: map[string]*tenant{},
		arrived: sets.New[types.NamespacedName](),
	}
	s.host = from.NewCache(ctx, s.noteChanges)
	s.host.SetQueries(map[source.Query]source.Viewer{definitionsQuery: definitionViewer{}})
	go s.run(ctx)
	return s
}

func (s *tenantSource) noteChanges(_ source.Query, objects []types.NamespacedName, _ bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrived.Insert(objects...)
	s.wake.Send()
}

// describe reports false until the host has answered, since going on without would take the tenants' mirrors for gone.
func (s *tenantSource) describe(in *plan.Input) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.Tenants, in.TenantsUnknown = s.tenants, !s.isKnown
	return s.isAnswered
}

func (s *tenantSource) run(ctx context.Context) {
	for {
		var nextTurn <-chan time.Time
		if isBehind := s.update(); isBehind {
			nextTurn = time.After(compileSlice)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-nextTurn:
		}
	}
}

// update reports whether some changes have to wait for their namespace's next turn.
func (s *tenantSource) update() (isBehind bool) {
	s.mu.Lock()
	arrived, wasKnown, wasAnswered := s.arrived, s.isKnown, s.isAnswered
	s.arrived = sets.New[types.NamespacedName]()
	s.mu.Unlock()
	state := s.host.State(definitionsQuery)
	if !wasKnown { // The first list may be there before its notice.
		arrived.Insert(s.host.Names(definitionsQuery)...)
	}
	for name := range arrived {
		s.note(name)
	}
	changed := false
	for namespace, t := range s.byNamespace {
		if t.outdated.Len() > 0 && (!wasKnown || t.limiter.Allow()) {
			s.compile(namespace, t, wasKnown)
			changed = true
		}
		isBehind = isBehind || t.outdated.Len() > 0
	}
	isKnown := wasKnown || state.EverListed() || state.KindIsAbsent
	isAnswered := wasAnswered || state.Fault != source.NoAnswerYet
	if changed || isKnown != wasKnown || isAnswered != wasAnswered {
		s.publish(isKnown, isAnswered)
	}
	return isBehind
}

// storedDefinition is the Data of a definitionViewer.
type storedDefinition struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            configv1alpha1.MirrorDefinitionStatus `json:"status"`
}

// read returns nil for a definition that does not exist.
func (s *tenantSource) read(name types.NamespacedName) (*storedDefinition, source.View) {
	observed := s.host.Get(definitionsQuery, name)
	if observed.Source == nil {
		return nil, source.View{}
	}
	stored := &storedDefinition{}
	_ = json.Unmarshal(payload.Bytes(observed.View.Data.Text()), stored) // The host has validated it.
	return stored, observed.View
}

// note takes a new status at once, and leaves any other change for the namespace's turn.
func (s *tenantSource) note(name types.NamespacedName) {
	t := s.byNamespace[name.Namespace]
	if t == nil {
		t = &tenant{
			declared: map[string]*declaration{}, outdated: sets.New[string](),
			limiter: rate.NewLimiter(batchesPerSecond, batchBurst),
		}
		s.byNamespace[name.Namespace] = t
	}
	if known := t.declared[name.Name]; known != nil {
		if stored, _ := s.read(name); stored != nil && stored.UID == known.UID && stored.Generation == known.Generation {
			known.Status.Store(&stored.Status)
			return
		}
	}
	t.outdated.Insert(name.Name)
}

func (s *tenantSource) compile(namespace string, t *tenant, inSlices bool) {
	began := time.Now()
	for name := range t.outdated {
		t.outdated.Delete(name)
		if stored, view := s.read(types.NamespacedName{Namespace: namespace, Name: name}); stored != nil {
			t.declared[name] = declare(stored, view, t.declared[name])
		} else {
			delete(t.declared, name)
		}
		if inSlices && time.Since(began) > compileSlice {
			break
		}
	}
	t.published = &plan.Tenant{Namespace: namespace}
	for _, d := range slices.SortedFunc(maps.Values(t.declared), func(a, b *declaration) int {
		return cmp.Or(a.created.Compare(b.created), strings.Compare(a.Name, b.Name))
	}) {
		t.published.Declarations = append(t.published.Declarations, d.Declaration)
	}
}

func declare(stored *storedDefinition, view source.View, before *declaration) *declaration {
	d := &plan.Declaration{
		Unit: config.Declarer{Tenant: stored.Namespace, Name: stored.Name}.Unit(), Name: stored.Name, UID: stored.UID,
		Generation: stored.Generation, Status: &atomic.Pointer[configv1alpha1.MirrorDefinitionStatus]{},
	}
	d.Status.Store(&stored.Status)
	if before != nil && before.UID == d.UID {
		d.Accepted = before.Accepted
	}
	if view.Fields.IsZero() {
		d.Invalid = fmt.Sprintf("spec is larger than %d bytes", config.MaxDefinitionBytes)
	} else if parsed, err := config.ParseDefinition(payload.Bytes(view.Fields.Text())); err != nil {
		d.Invalid = text.Cut(err.Error(), maxMessageBytes)
	} else {
		d.Accepted = definition.New(&parsed.Entry)
	}
	return &declaration{d, stored.CreationTimestamp.Time}
}

func (s *tenantSource) publish(isKnown, isAnswered bool) {
	var tenants []*plan.Tenant
	for namespace, t := range s.byNamespace {
		if len(t.declared) > 0 {
			tenants = append(tenants, t.published)
		} else if t.outdated.Len() == 0 && t.limiter.Tokens() >= batchBurst {
			delete(s.byNamespace, namespace)
		}
	}
	slices.SortFunc(tenants, func(a, b *plan.Tenant) int { return strings.Compare(a.Namespace, b.Namespace) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tenants, s.isKnown, s.isAnswered = tenants, isKnown, isAnswered
	s.changed.Send()
}

var (
	storedParts = payload.Compile(&v1alpha1.Projection{
		Include: []string{"/metadata/uid", "/metadata/generation", "/metadata/creationTimestamp", "/status"},
	})
	declaredParts = payload.Compile(&v1alpha1.Projection{Include: []string{"/spec"}})
)

// definitionViewer keeps a storedDefinition as Data, and the text to compile as Fields, unless that is too large.
type definitionViewer struct{}

func (definitionViewer) ViewID() source.ViewID { return source.ViewID{} }

func (definitionViewer) View(object *payload.Object) (view source.View) {
	const headerBytes = 256
	view.Data, _ = storedParts.Apply(object)
	spec, _ := declaredParts.Apply(object)
	if len(spec.Text()) <= config.MaxDefinitionBytes+headerBytes {
		view.Fields = spec
	}
	return view
}
