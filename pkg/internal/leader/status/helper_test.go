package status

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// term is a Status with a fleet and a controller that do as the test says. It has the clusters east and west.
type term struct {
	*testing.T
	status *Status
	input  plan.Input
	plan   *plan.Plan
	// faults is by cluster.
	faults            map[string]source.Fault
	mirrors, clusters *store.Store
	problems          []string
}

var (
	down      = source.Unreachable("it is down")
	forbidden = source.Fault{Reason: v1alpha1.ReasonForbidden, Cause: "it refuses"}
)

const (
	named    = "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}"
	selected = "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, selector: {}}"
	// web has the mirrors web.east and web.west.
	web = "{name: web.$(cluster), namespace: team, clusterSelector: {}, labels: {app: web}, healthCheck: {}, " +
		"copyClusterLabels: [region], fields: {image: object.data.image}, projection: {include: [/data/image]}, " +
		named + "}"
	// many has a mirror for each source on each cluster.
	many = "{name: many.$(cluster).$(name), namespace: team, clusterSelector: {}, labels: {app: many}, " +
		"copyLabels: [tier], " + selected + "}"
)

func newTerm(t *testing.T, entries ...string) *term {
	x := &term{
		T: t, plan: plan.Inherit(plan.Inheritance{}), faults: map[string]source.Fault{},
		mirrors: store.New(1 << 20), clusters: store.New(1 << 20),
	}
	x.status = New(x.mirrors, x.clusters, x, func(_ plan.Unit, text string) { x.problems = append(x.problems, text) })
	x.input.NamespaceLabels = map[string]map[string]string{"team": {}}
	for name, region := range map[string]string{"east": "eu", "west": "us"} {
		x.input.Clusters = append(x.input.Clusters, plan.Cluster{
			Name: name, Unit: "u", Values: naming.Values{Cluster: name}, Labels: map[string]string{"region": region},
			DeclaredBy: v1alpha1.DeclaredByConfiguration,
		})
	}
	slices.SortFunc(x.input.Clusters, plan.ByPrecedence)
	x.input.Units = []plan.Unit{x.unit("u", entries...)}
	x.replan()
	return x
}

// unit also grants the namespace team all that these tests read.
func (x *term) unit(name string, entries ...string) plan.Unit {
	compiled, err := definition.Compile([]config.File{{Name: name, Content: fmt.Appendf(nil,
		"{apiVersion: %s, kind: %s, mirrors: [%s], grants: [{name: %s, namespaces: [team], clusterSelector: {}, "+
			"resources: [{kinds: [ConfigMap], namespaces: [apps]}]}]}",
		config.APIVersion, config.Kind, strings.Join(entries, ","), name)}}, 0)
	require.NoError(x, err)
	return plan.Unit{Name: name, Accepted: compiled}
}

// define makes d the only MirrorDefinition of the namespace team.
func (x *term) define(spec, invalid string) *plan.Declaration {
	parsed, err := config.ParseDefinition(fmt.Appendf(nil,
		"{apiVersion: %s, kind: MirrorDefinition, metadata: {name: d, namespace: team}, spec: {%s}}",
		config.APIVersion, spec))
	require.NoError(x, err)
	d := &plan.Declaration{
		Unit: "MirrorDefinition team/d", Name: "d", Generation: 1, Accepted: definition.New(&parsed.Entry), Invalid: invalid,
		Status: &atomic.Pointer[configv1alpha1.MirrorDefinitionStatus]{},
	}
	d.Status.Store(&configv1alpha1.MirrorDefinitionStatus{})
	x.input.Tenants = []*plan.Tenant{{Namespace: "team", Declarations: []*plan.Declaration{d}}}
	x.replan()
	return d
}

func (x *term) replan() {
	x.plan = plan.Build(new(x.input), x.plan, plan.Limits{MaxBytes: math.MaxInt64})
	x.status.Planned(x.plan)
}

func (x *term) reject() {
	x.input.Units = []plan.Unit{{Name: "u", Accepted: x.input.Units[0].Accepted, Rejected: true}}
	x.replan()
}

func (x *term) loseDiscovery() {
	x.input.DiscoveryGaps = []plan.DiscoveryGap{{Namespace: "fleet", Kind: "Secret", Fault: forbidden}}
	x.replan()
}

const discoveryGap = "cluster discovery cannot list the host's Secrets in namespace fleet: it refuses"

func (x *term) answer(clusters ...string) {
	for _, cluster := range clusters {
		for _, step := range x.plan.Steps[cluster] {
			x.status.Answered(step)
		}
	}
}

// groupOf returns the group that gives a mirror of the namespace team.
func (x *term) groupOf(name string) *plan.Group {
	for _, steps := range x.plan.Steps {
		for _, step := range steps {
			if step.Group.Pattern.CouldRender("team", name) {
				return step.Group
			}
		}
	}
	require.FailNow(x, "no entry gives the mirror", name)
	return nil
}

// show stores a mirror with a reason of Healthy, or ClusterUnreachable.
// Without an image it is not synced, and has neither data nor copied labels.
func (x *term) show(name, reason, image string) {
	g, isSynced := x.groupOf(name), reason != v1alpha1.ReasonClusterUnreachable && image != ""
	metadata := &metav1.ObjectMeta{Namespace: "team", Name: name, Labels: labels.Merge(
		labels.Merge(g.Labels, g.Steps[0].ClusterLabels), labels.Set{
			v1alpha1.LabelDefinition: g.Digest, v1alpha1.LabelCluster: g.Steps[0].Cluster.Name,
			v1alpha1.LabelSynced: fmt.Sprint(isSynced), v1alpha1.LabelHealthy: fmt.Sprint(reason == v1alpha1.ReasonHealthy),
		})}
	synced := metav1.Condition{Type: v1alpha1.ConditionSynced, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSynced}
	if !isSynced {
		synced.Status, synced.Reason = metav1.ConditionFalse, reason
	}
	status := &v1alpha1.InputMirrorStatus{Conditions: []metav1.Condition{
		synced, {Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Live"},
		{Type: v1alpha1.ConditionHealthy, Status: mirror.StatusOf(reason), Reason: reason},
	}}
	if reason != v1alpha1.ReasonHealthy {
		status.Conditions = append(status.Conditions,
			metav1.Condition{Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: reason})
	}
	key, text := naming.Key("team", name), payload.New([]byte(`{"image":"`+image+`"}`))
	if image == "" {
		text, metadata.Annotations = payload.Payload{}, map[string]string{v1alpha1.AnnotationUnknownLabels: "tier"}
	} else if g.CopyLabels != nil {
		metadata.Labels["tier"] = "db"
	}
	x.mirrors.Set(key, store.NewObject(key, metadata, &v1alpha1.InputMirrorSpec{}, status, text).WithFields(text))
}

func (x *term) selection(namespace, byLabel, byField string) store.Selection {
	selector, err := labels.Parse(byLabel)
	require.NoError(x, err)
	return store.Select(namespace, selector, fields.ParseSelectorOrDie(byField))
}

func (x *term) State(step *plan.Step) source.State {
	return source.State{Fault: x.faults[step.Cluster.Name]}
}

func (x *term) Status(cluster string) (source.Health, source.Usage) {
	if fault := x.faults[cluster]; fault != (source.Fault{}) {
		return source.Health{Fault: fault}, source.Usage{}
	}
	return source.Health{Version: "v1.37.2"}, source.Usage{Watches: 1}
}
