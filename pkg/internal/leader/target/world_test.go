package target_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/leader/target"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/host"
	"example.io/inputmirror/pkg/internal/read/remote"
)

const (
	grace = 30 * time.Second
	// promptly is the time within which a withdrawal starts, and long outlasts every wait and retry.
	promptly, long = 2 * time.Second, 3 * time.Minute

	configMap, secret = "configmaps/team/t", "secrets/team/t"
	// whole is the data of east's source at the start, as expect takes it.
	whole, gone = "a=1 b=2", "no object"
)

// world is a Writer and its host, with a controller for named entries.
type world struct {
	*testing.T
	*fakeHost
	input plan.Input
	plan  *plan.Plan
	stop  func()
	// sources has the members of each cluster's source but its metadata, in JSON.
	sources map[string]string
	states  map[string]source.State

	// mu guards the fields below, which the Writer reaches through target.Mirrors.
	mu       sync.Mutex
	writer   *target.Writer
	mirrors  map[types.NamespacedName]*mirror.Outcome
	verdicts map[string]mirror.Verdict
	missing  mirror.Missing
}

// run plays a story on a fake clock, with the clusters east and west and no entry.
func run(t *testing.T, name string, story func(w *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{
				T: t, fakeHost: newFakeHost(), stop: func() {}, states: map[string]source.State{},
				sources: map[string]string{"east": `"data":{"a":"1","b":"2"}`, "west": `"data":{"a":"3","b":"4"}`},
			}
			w.input.NamespaceLabels = map[string]map[string]string{"team": {}}
			for _, name := range []string{"east", "west"} {
				w.input.Clusters = append(w.input.Clusters, plan.Cluster{
					Name: name, Unit: "u", Values: naming.Values{Cluster: name}, Labels: map[string]string{"env": "prod"},
					DeclaredBy: v1alpha1.DeclaredByConfiguration,
				})
			}
			defer func() { w.stop(); time.Sleep(long) }()
			w.restart(func() { w.configure() })
			story(w)
		})
	})
}

// restart starts a leader that inherits nothing. Whatever meanwhile changes, the last leader has not seen.
func (w *world) restart(meanwhile func()) {
	w.stop()
	synctest.Wait()
	access := &rest.Config{Host: "host.invalid", Transport: w.fakeHost, QPS: -1}
	access.ContentType = "application/json"
	ctx, cancel := context.WithCancel(w.Context())
	resolve := func() cluster.Access { return cluster.ThroughClient("http://cluster", w.fakeHost) }
	w.writer = target.New(target.Options{
		Client: kubernetes.NewForConfigOrDie(access), Metadata: metadata.NewForConfigOrDie(access),
		Host: host.Connect(ctx, resolve, remote.DefaultOptions), GracePeriod: grace,
		OwnNamespaces: []string{"system"}, IndexName: "index", BytesPerSecond: target.DefaultBytesPerSecond,
		OnRequest: func(error) {},
	})
	w.stop = func() { cancel(); w.writer.Stop() }
	w.plan, w.mirrors, w.verdicts = plan.Inherit(plan.Inheritance{}), nil, map[string]mirror.Verdict{}
	meanwhile()
	w.replan()
	go w.writer.Run(ctx, w)
}

// entry returns the entry m, with the ConfigMap t as its target, and with these members in place of its own.
func (w *world) entry(members string) map[string]any {
	var entry, changes map[string]any
	require.NoError(w, yaml.Unmarshal([]byte(`{name: m, namespace: team, clusters: [east], `+
		`target: {kind: ConfigMap, name: t}, `+sourceOf("ConfigMap", "a")+`}`), &entry))
	require.NoError(w, yaml.Unmarshal([]byte("{"+members+"}"), &changes))
	maps.Copy(entry, changes)
	maps.DeleteFunc(entry, func(_ string, value any) bool { return value == nil })
	return entry
}

func sourceOf(kind, name string) string {
	return "sourceResource: {apiVersion: v1, kind: " + kind + ", namespace: apps, name: " + name + "}"
}

// configure replaces the platform's configuration with these entries.
func (w *world) configure(entries ...string) {
	all := []map[string]any{}
	for _, members := range entries {
		all = append(all, w.entry(members))
	}
	w.setUnit("mirrors: " + string(toJSON(all)))
}

// grant replaces the platform's configuration with one grant.
func (w *world) grant(clusters, targets string) {
	w.setUnit("grants: [{name: g, namespaces: [team], resources: [{kinds: [ConfigMap], namespaces: [apps]}], " +
		"clusters: [" + clusters + "], targets: [" + targets + "]}]")
}

func (w *world) setUnit(text string) {
	text = "apiVersion: " + config.APIVersion + "\nkind: " + config.Kind + "\n" + text
	unit, err := definition.Compile([]config.File{{Name: "u", Content: []byte(text)}}, 0)
	require.NoError(w, err)
	w.input.Units = []plan.Unit{{Name: "u", Accepted: unit}}
	w.replan()
}

// define makes the entry the tenant's only MirrorDefinition.
func (w *world) define(members string) {
	parsed, err := config.ParseDefinition(fmt.Appendf(nil,
		"{apiVersion: %s, kind: MirrorDefinition, metadata: {name: d, namespace: team}, spec: %s}",
		config.APIVersion, toJSON(w.entry(members))))
	require.NoError(w, err)
	w.declare(plan.Declaration{Accepted: definition.New(&parsed.Entry)})
}

func (w *world) declare(d plan.Declaration) {
	d.Name, d.UID = "d", cmp.Or(d.UID, "first")
	w.input.Tenants = []*plan.Tenant{{Namespace: "team", Declarations: []*plan.Declaration{&d}}}
	w.replan()
}

func (w *world) replan() {
	w.plan = plan.Build(new(w.input), w.plan, plan.Limits{MaxBytes: math.MaxInt64})
	w.plan.BuiltAt = time.Now()
	w.writer.Planned(w.Context(), w.plan)
	w.recompute()
}

// setSource deletes the source if members is empty.
func (w *world) setSource(cluster, members string) {
	w.sources[cluster] = members
	w.recompute()
}

// cutOff leaves a cluster with nothing that it has listed, so only last known data remains.
func (w *world) cutOff(cluster string) {
	w.states[cluster] = source.State{Fault: source.Unreachable("it is down")}
	w.recompute()
}

func (w *world) reconnect(cluster string) {
	delete(w.states, cluster)
	w.recompute()
}

func (w *world) recompute() {
	w.mu.Lock()
	defer w.mu.Unlock()
	groups := slices.Collect(maps.Values(w.plan.Groups))
	if outcome := w.plan.OutcomeOf("team", "d"); outcome != nil {
		groups = append(groups, outcome.Groups...)
	}
	before := w.mirrors
	w.mirrors = map[types.NamespacedName]*mirror.Outcome{}
	for _, g := range groups {
		var name types.NamespacedName
		name.Namespace, name.Name = g.Pattern.Render(naming.Values{})
		previous := cmp.Or(before[name], &mirror.Outcome{}).Object
		w.mirrors[name] = w.compute(g, name, previous)
		w.verdicts[name.Name] = w.writer.Claim(name, previous, w.mirrors[name])
	}
	for name, last := range before {
		if w.mirrors[name] == nil {
			w.verdicts[name.Name] = w.writer.Claim(name, last.Object, &mirror.Outcome{})
		}
	}
}

func (w *world) compute(g *plan.Group, name types.NamespacedName, previous *mirror.Object) *mirror.Outcome {
	from := types.NamespacedName{Namespace: g.SourceResource.Namespace, Name: g.SourceResource.Name}
	in := &mirror.MergeInput{HasFixedName: true, MaxBytes: math.MaxInt64, Input: mirror.Input{
		Entry: g.Definition, Name: name, Source: from, TargetName: g.TargetName(from), Previous: previous,
		Existed: previous != nil, Now: time.Now(), DenialGrace: grace,
	}}
	for i := range g.Steps {
		seen, sources := w.observe(&g.Steps[i], from), []source.Observation(nil)
		if seen.Source != nil {
			sources = append(sources, seen)
		}
		in.Steps = append(in.Steps, mirror.Step{Cluster: g.Steps[i].Cluster, Observation: seen})
		in.Sources = append(in.Sources, sources)
	}
	if g.Merge != "" {
		return new(mirror.Merge(in))
	}
	return new(mirror.Next(&in.Input))
}

func (w *world) observe(step *plan.Step, name types.NamespacedName) source.Observation {
	state, members := cmp.Or(w.states[step.Cluster.Name], source.State{APIVersion: "v1"}), w.sources[step.Cluster.Name]
	if members == "" || !state.EverListed() {
		return source.Observation{State: state}
	}
	text := fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q,"resourceVersion":"1"},%s}`,
		name.Namespace, name.Name, members)
	scanner := payload.Scanner{APIVersion: "v1", Kind: step.Query.Kind.Kind, MaxBytes: int64(len(text))}
	scanned, err := scanner.Scan(jsontext.NewDecoder(strings.NewReader(text)))
	require.NoError(w, err)
	defer scanned.Release()
	return source.Observed(state, name, new(source.NewObject(step.Query.Kind, scanned)), step.Viewer.View(scanned, nil))
}

func (w *world) Refresh(name types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if outcome := w.mirrors[name]; outcome != nil {
		w.verdicts[name.Name] = w.writer.Claim(name, outcome.Object, outcome)
	}
}

// WhyMissing has heard from no cluster.
func (w *world) WhyMissing(
	_ types.NamespacedName, _ *definition.Definition, _ types.NamespacedName, clusters []string,
) mirror.Missing {
	w.mu.Lock()
	defer w.mu.Unlock()
	why := w.missing
	why.Unheard = slices.Clone(clusters)
	return why
}

func (*world) Lacks(*definition.Definition, string, types.NamespacedName) bool { return false }

func (w *world) setRefusal(refuse refusal) { w.locked(func() { w.refuse = refuse }) }

// expect checks an object's data, as sorted pairs, once some time has passed.
func (w *world) expect(after time.Duration, at, want string) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	got := gone
	if o := w.get(at); o != nil {
		var pairs []string
		for name, value := range o.Data {
			pairs = append(pairs, name+"="+value)
		}
		got = strings.Join(slices.Sorted(slices.Values(pairs)), " ")
	}
	require.Equal(w, want, got, at)
}

// expectVerdict checks the reason of a mirror's TargetWritten, and a part of its message.
func (w *world) expectVerdict(name, reason, message string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.Equal(w, reason, w.verdicts[name].Reason, w.verdicts[name].Message)
	assert.Contains(w, w.verdicts[name].Message, message)
}

// written configures the entry, and waits for its target.
func (w *world) written(members, want string) {
	w.Helper()
	w.configure(members)
	w.expect(5*time.Second, configMap, want)
	w.expectVerdict("m", v1alpha1.ReasonWritten, "ConfigMap t is written")
}
