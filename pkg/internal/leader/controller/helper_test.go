package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/leader/status"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

const denialGrace = 30 * time.Second

// world is the Inputs and the Fleet of a Controller that runs in a synctest bubble.
type world struct {
	t          *testing.T
	mirrors    *store.Store
	controller *Controller
	status     *status.Status
	stop       func()
	startAs    Start
	ledger     *share.Ledger
	processor  *share.Processor
	records    map[string]mirror.Record
	namespaces map[string]map[string]string
	// stallsNextList holds up the next round of a merge after that has read its sources, until the channel is closed.
	stallsNextList atomic.Pointer[chan struct{}]

	// mu guards the fields below.
	mu            sync.Mutex
	input         *plan.Input
	changed       chan struct{}
	planned       *plan.Plan
	values        map[string]map[string]string // by cluster and source
	states        map[string]source.State      // by cluster; live if absent
	copiesNothing bool
	// onObserve is called with the Controller's lock held.
	onObserve func()
}

type reporter struct{ *status.Status }

func (reporter) Listed(_, _ string) {}

func newWorld(t *testing.T, units ...plan.Unit) *world {
	w := &world{
		t: t, mirrors: store.New(1 << 20), changed: make(chan struct{}), states: map[string]source.State{},
		values: map[string]map[string]string{"east": {}, "west": {}}, startAs: Takeover,
		ledger: share.NewLedger(math.MaxInt64), processor: share.NewProcessor(),
	}
	w.configure(units...)
	w.start()
	t.Cleanup(func() { w.stop() })
	return w
}

// start runs a new Controller on whatever the store holds.
func (w *world) start() {
	digests := map[string]plan.Provenance{}
	for _, record := range w.records {
		digests[record.Digest] = plan.Provenance{}
	}
	for object := range w.mirrors.Current().Objects(store.Selection{}, "") {
		digests[object.Label(v1alpha1.LabelDefinition)] = plan.Provenance{}
	}
	w.status = status.New(w.mirrors, store.New(0), w, func(plan.Unit, string) {})
	c := New(w.mirrors, w, reporter{w.status},
		Options{
			DenialGrace: denialGrace, MaxMergedBytes: 1 << 20, Limits: plan.Limits{MaxBytes: math.MaxInt64}, Start: w.startAs,
			Ledger: w.ledger, Processor: w.processor,
		})
	c.Remember(w.records)
	ctx, cancel := context.WithCancel(w.t.Context())
	go c.Run(ctx, w, plan.Inherit(plan.Inheritance{Definitions: digests}), store.NextTerm(w.mirrors.Version(), time.Now()))
	<-c.Opened()
	w.controller, w.stop = c, func() {
		cancel()
		<-c.Stopped()
		synctest.Wait()
	}
}

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

func (w *world) configure(units ...plan.Unit) {
	in := &plan.Input{Units: units, NamespaceLabels: w.namespaces}
	for _, name := range []string{"east", "west"} {
		in.Clusters = append(in.Clusters, plan.Cluster{
			Name: name, Values: naming.Values{Cluster: name}, DeclaredBy: v1alpha1.DeclaredByConfiguration,
		})
	}
	w.locked(func() {
		close(w.changed)
		w.input, w.changed = in, make(chan struct{})
	})
}

// set changes a source, or deletes it if the value is "".
func (w *world) set(cluster, name, value string) {
	w.locked(func() {
		w.values[cluster][name] = value
		if value == "" {
			delete(w.values[cluster], name)
		}
	})
	w.notify(cluster, false, inApps(name))
}

func (w *world) setState(cluster string, state source.State) {
	var all []types.NamespacedName
	w.locked(func() {
		w.states[cluster] = state
		for name := range w.values[cluster] {
			all = append(all, inApps(name))
		}
	})
	w.notify(cluster, true)
	for i := 0; i < len(all) && state.Live(); i++ { // A query that turns live counts all its objects as changed.
		w.notify(cluster, false, all[i])
	}
}

func (w *world) notify(cluster string, stateChanged bool, objects ...types.NamespacedName) {
	queries := sets.New[source.Query]()
	w.locked(func() {
		for _, step := range w.planned.Steps[cluster] {
			queries.Insert(step.Query)
		}
	})
	for query := range queries {
		if len(objects) == 0 || query.Covers(objects[0]) {
			w.controller.QueryChanged(cluster, query, objects, stateChanged)
		}
	}
}

// shown returns "reason value" for each mirror, once the Controller is idle.
func (w *world) shown() map[string]string {
	synctest.Wait()
	shown := map[string]string{}
	for object := range w.mirrors.Current().Objects(store.Selection{}, "") {
		m := store.Decode[v1alpha1.InputMirror](object)
		var value string
		_ = json.Unmarshal([]byte(object.Data().Text()), &value) // No data is no value.
		shown[m.Name] = meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionSynced).Reason + " " + value
	}
	return shown
}

// requireSettled checks that computing each mirror in full changes nothing, whichever path wrote it.
func (w *world) requireSettled() {
	for object := range w.mirrors.Current().Objects(store.Selection{}, "") {
		w.controller.locked(func() { w.controller.recompute(object.Key()) })
		require.Same(w.t, object, w.mirrors.Get(object.Key()))
		if data := object.Data(); !data.IsZero() {
			require.Equal(w.t, data.Revision(), store.Decode[v1alpha1.InputMirror](object).Status.Revision)
		}
	}
}

func (w *world) Latest() (*plan.Input, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.input, w.changed
}

func (w *world) Prepare(_ context.Context, p *plan.Plan)     { w.locked(func() { w.planned = p }) }
func (w *world) Release(*plan.Plan)                          {}
func (w *world) Status(string) (source.Health, source.Usage) { return source.Health{}, source.Usage{} }

func (w *world) State(step *plan.Step) source.State {
	return w.Observe(step, types.NamespacedName{}).State
}

func (w *world) Observe(step *plan.Step, name types.NamespacedName) source.Observation {
	observation, onObserve := source.Observation{State: source.State{APIVersion: "v1"}}, func() {}
	w.locked(func() {
		if state, found := w.states[step.Cluster.Name]; found {
			observation.State = state
		}
		if value := w.values[step.Cluster.Name][name.Name]; value != "" && observation.EverListed() {
			observation.Source, observation.View.Data = &source.Object{}, payload.New([]byte(`"`+value+`"`))
			if !w.copiesNothing {
				observation.View.Copied = payload.New(fmt.Appendf(nil, `{"l":{"length":"%d"}}`, len(value)))
			}
		}
		if w.onObserve != nil {
			onObserve = w.onObserve
		}
	})
	onObserve()
	return observation
}

func (w *world) Names(step *plan.Step) (names []types.NamespacedName) {
	if !w.State(step).EverListed() {
		return nil
	}
	w.locked(func() {
		for _, name := range slices.Sorted(maps.Keys(w.values[step.Cluster.Name])) {
			names = append(names, inApps(name))
		}
	})
	return names
}

func (w *world) List(step *plan.Step, only ...types.NamespacedName) (found []source.Observation, _ source.State) {
	defer func() {
		if resume := w.stallsNextList.Swap(nil); resume != nil {
			<-*resume
		}
	}()
	for _, name := range w.Names(step) {
		if only == nil || slices.Contains(only, name) {
			found = append(found, w.Observe(step, name))
			found[len(found)-1].Name = name
		}
	}
	return found, w.State(step)
}

func inApps(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "apps", Name: name}
}

// entry reads one source, or every one if sourceName is "".
func entry(name, sourceName string, clusters ...string) config.Mirror {
	m := config.Mirror{Name: name, Namespace: "team", SourceResource: config.SourceResource{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: sourceName,
	}}
	if sourceName == "" {
		m.SourceResource.Selector = &metav1.LabelSelector{}
	}
	for _, cluster := range clusters {
		m.Clusters = append(m.Clusters, config.ClusterRef{Name: cluster})
	}
	return m
}

func unit(name string, entries ...config.Mirror) plan.Unit {
	return plan.Unit{Name: name, Accepted: definition.NewUnit(&config.Configuration{Mirrors: entries, Documents: 1})}
}

// down is the state of a cluster that this Controller has, or has not, listed.
func down(listed bool) source.State {
	state := source.State{Fault: source.Fault{Reason: v1alpha1.ReasonClusterUnreachable, Cause: "down"}}
	if listed {
		state.APIVersion = "v1"
	}
	return state
}
