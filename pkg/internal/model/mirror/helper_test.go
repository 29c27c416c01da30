package mirror

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const grace = 30 * time.Second

var (
	now          = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	clusterNames = []string{"local", "east", "west"}
)

func newEntry(edit func(*config.Mirror)) *definition.Definition {
	m := &config.Mirror{
		Name: "m", Namespace: "team",
		SourceResource: config.SourceResource{APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: "a"},
		Projection:     &v1alpha1.Projection{Include: []string{"/data"}, Require: []string{"/data"}},
	}
	edit(m)
	return definition.New(m)
}

func object(cluster, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":"a","resourceVersion":"1"},"data":{"from":%q,"value":%q}}`, cluster, value)
}

func shown(cluster, value string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","data":{"from":%q,"value":%q},"kind":"ConfigMap","metadata":{"name":"a"}}`,
		cluster, value)
}

// live is a cluster with a healthy watch, and the object unless that is "". It has the view of a plain entry.
func live(name, object string) Step { return liveFor(plain, name, object) }

func liveFor(entry *definition.Definition, name, object string) Step {
	step := Step{
		Cluster:     config.ClusterRef{Name: name},
		Observation: source.Observation{State: source.State{APIVersion: "v1"}},
	}
	scanner := payload.Scanner{APIVersion: "v1", Kind: "ConfigMap", MaxBytes: int64(len(object))}
	if scanned, err := scanner.Scan(jsontext.NewDecoder(strings.NewReader(object))); err == nil {
		defer scanned.Release()
		step.Source = new(source.NewObject(entry.QueryOn(step.Cluster).Kind, scanned))
		step.View = entry.Viewer.View(scanned, nil)
	}
	return step
}

// failed is a cluster that cannot answer. If it once could, it still holds an object that must not be shown.
func failed(name, reason string, deniedFor time.Duration, listed bool) Step {
	step := Step{Cluster: config.ClusterRef{Name: name}}
	if listed {
		step = live(name, object(name, "cached"))
	}
	step.Fault = source.Fault{Reason: reason, Cause: "a cause"}
	step.KindIsAbsent = reason == v1alpha1.ReasonKindNotServed && deniedFor >= grace
	if step.KindIsAbsent || deniedFor > 0 && reason != v1alpha1.ReasonKindNotServed {
		step.DeniedSince = now.Add(-deniedFor)
	}
	return step
}

func input(entry *definition.Definition, previous *Object, steps ...Step) *Input {
	return &Input{
		Entry: entry, Name: types.NamespacedName{Namespace: "team", Name: "m"},
		Source: types.NamespacedName{Namespace: "apps", Name: entry.SourceResource.Name},
		Steps:  steps, Previous: previous, Existed: previous != nil, Now: now, DenialGrace: grace,
	}
}

// syncedFrom returns a mirror that took its data an hour ago from the cluster at origin, or nil if that is -1.
func syncedFrom(entry *definition.Definition, clusters, origin int) *Object {
	if origin < 0 {
		return nil
	}
	in := input(entry, nil)
	for _, name := range clusterNames[:clusters] {
		in.Steps = append(in.Steps, live(name, ""))
	}
	in.Steps[origin], in.Now = liveFor(entry, clusterNames[origin], object(clusterNames[origin], "old")), now.Add(
		-time.Hour,
	)
	return Next(in).Object
}
