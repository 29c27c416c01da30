package target_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	retained   = "target: {kind: ConfigMap, name: t, deletionPolicy: Retain}"
	bySelector = "clusters: null, clusterSelector: {matchLabels: {env: prod}}"
	// merged has the key all, with the value of a from each cluster.
	merged = "clusters: [east, west], merge: AllClusters, target: {kind: ConfigMap, name: t, from: Fields}, " +
		`fields: {all: "items.map(i, i.object.data.a).join()"}`
)

var mergedBySelector = strings.Replace(merged, "clusters: [east, west]", bySelector, 1)

func (w *world) keepClusters(from, to int) {
	w.input.Clusters = w.input.Clusters[from:to]
	w.replan()
}

func TestALossIsFollowedOnceItHasLasted(t *testing.T) {
	deleteSource := func(w *world) { w.setSource("east", "") }
	for name, c := range map[string]struct {
		entry                 string
		lose                  func(w *world)
		before, after, reason string
	}{
		"the source":             {"", deleteSource, whole, gone, v1alpha1.ReasonSourceNotFound},
		"the source, and Retain": {retained, deleteSource, whole, whole, v1alpha1.ReasonSourceNotFound},
		"a source with a fallback": {
			"clusters: [east, west]", deleteSource, whole, "a=3 b=4", v1alpha1.ReasonWritten,
		},
		"a cluster's only item": {merged, deleteSource, "all=13", "all=3", v1alpha1.ReasonWritten},
		"a selected cluster": {
			mergedBySelector, func(w *world) { w.keepClusters(0, 1) }, "all=13", "all=1", v1alpha1.ReasonWritten,
		},
		"every cluster of a merge": {
			mergedBySelector, func(w *world) { w.keepClusters(0, 0) }, "all=13", gone, v1alpha1.ReasonSourceNotFound,
		},
	} {
		run(t, name, func(w *world) {
			w.written(c.entry, c.before)
			c.lose(w)
			w.expect(grace-time.Second, configMap, c.before)
			if c.entry != retained {
				w.expectVerdict("m", v1alpha1.ReasonPending, "grace period")
			}
			w.expect(promptly, configMap, c.after)
			w.expectVerdict("m", c.reason, "")
		})
	}
	run(t, "a cluster, and its mirror with it", func(w *world) {
		const ofEast = "configmaps/team/east"
		w.configure(bySelector + ", name: $(cluster), target: {kind: ConfigMap}")
		w.expect(long, ofEast, whole)
		w.keepClusters(0, 0)
		w.expect(grace-time.Second, ofEast, whole)
		w.expect(promptly, ofEast, gone)
	})
}

func TestTheWaitForALossStartsAgain(t *testing.T) {
	for name, interrupt := range map[string]func(w *world){
		"with a new leader": func(w *world) { w.restart(func() {}) },
		"when the source has been back": func(w *world) {
			w.setSource("east", `"data":{"a":"1","b":"2"}`)
			w.expect(time.Second, configMap, whole)
			w.setSource("east", "")
		},
	} {
		run(t, name, func(w *world) {
			w.written("", whole)
			w.setSource("east", "")
			w.expect(grace-promptly, configMap, whole)
			interrupt(w)
			w.expect(grace-time.Second, configMap, whole)
			assert.Equal(w, 1, w.changesOf(configMap))
			w.expect(promptly, configMap, gone)
		})
	}
}

func TestAFaultTakesNothingFromATarget(t *testing.T) {
	run(t, "a cluster refuses", func(w *world) {
		w.written("", whole)
		w.states["east"] = source.State{
			Fault: source.Fault{Reason: v1alpha1.ReasonForbidden}, DeniedSince: time.Now().Add(-grace),
		}
		w.recompute()
		w.expect(long, configMap, whole)
		w.expectVerdict("m", v1alpha1.ReasonPending, "until there is live data")
	})
	run(t, "a merge goes on with a cluster's last known items", func(w *world) {
		w.written(merged, "all=13")
		w.cutOff("west")
		w.setSource("east", `"data":{"a":"5"}`)
		w.expect(promptly, configMap, "all=53")
	})
	run(t, "a merge without them waits for that cluster", func(w *world) {
		w.written(strings.Replace(merged, "AllClusters", "AvailableClusters", 1), "all=13")
		w.cutOff("west")
		w.restart(func() {})
		w.setSource("east", `"data":{"a":"5"}`)
		w.expect(long, configMap, "all=13")
		w.expectVerdict("m", v1alpha1.ReasonPending, "until each of its clusters has answered")
		w.reconnect("west")
		w.expect(promptly, configMap, "all=53")
	})
	run(t, "so does one whose last known items are older than the target's", func(w *world) {
		w.written(merged, "all=13")
		older := w.mirrors
		w.setSource("west", `"data":{"a":"4"}`)
		w.expect(promptly, configMap, "all=14")
		w.cutOff("west")
		w.restart(func() { w.mirrors = older })
		w.expect(long, configMap, "all=14")
		w.expectVerdict("m", v1alpha1.ReasonPending, "until each of its clusters has answered")
	})
	run(t, "discovery may have missed a cluster", func(w *world) {
		w.written(mergedBySelector, "all=13")
		w.restart(func() {
			w.input.DiscoveryGaps = []plan.DiscoveryGap{{Namespace: "fleet"}}
			w.keepClusters(0, 1)
		})
		w.expect(long, configMap, "all=13")
	})
}
