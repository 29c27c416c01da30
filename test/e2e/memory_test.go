package e2e

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// withManyObjects adds a cluster whose gateway lists made-up ConfigMaps, as creating so many would be slow.
func (e *env) withManyObjects(name string, count, size int) {
	gateway := e.eastAs(name).behindGateway()
	isList := func(r *http.Request) bool { return readsConfigMaps(r) && !isWatch(r) }
	gateway.SetFilter(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case isList(r):
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[`)
			for i := range count {
				fmt.Fprintf(w, `%s{"metadata":{"name":"o%d","namespace":%q,"uid":"%036[2]d","resourceVersion":"1"},`+
					`"data":{"value":"%[4]s%[5]s"}}`, ","[:min(i, 1)], i, e.namespace, name, strings.Repeat("x", size))
			}
			fmt.Fprint(w, "]}")
		case isWatch(r):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func everyConfigMapOf(cluster, more string) string {
	return "- {name: " + cluster + ".$(name), namespace: NAMESPACE, clusters: [" + cluster + "], " + more +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {}}}\n"
}

func TestTheBudgetCountsWhatIsReallyUsed(t *testing.T) {
	const small, large = 5000, 100
	// Each field has its object's name, since equal data is held once.
	const fields, merge = `fields: {copy: "object.metadata.name + object.data.value"}, `, "merge: AllClusters, "
	const mergedFields = merge + `fields: {names: "items.map(i, i.object.metadata.name)"}, `
	type step struct {
		entries string
		mirrors int
		// maxCharged is 0 for no limit.
		maxCharged int
	}
	for name, steps := range map[string][]step{
		"data": {
			{everyConfigMapOf("large", "projection: {exclude: [/data]}, "), large, 1 << 20},
			{everyConfigMapOf("small", ""), small, 0},
			{everyConfigMapOf("small", "") + everyConfigMapOf("large", ""), small + large, 0},
		},
		"fields": {
			{everyConfigMapOf("small", fields), small, 0},
			{everyConfigMapOf("small", fields) + everyConfigMapOf("large", fields), small + large, 0},
		},
		"merge": {{everyConfigMapOf("large", mergedFields), large, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.withManyObjects("small", small, 10)
			e.withManyObjects("large", large, 300_000)
			e.writeEntries("mirrors: []")
			e.run("--config="+e.configPath(), "--profiling")
			baseline := e.footprintOf(e.server).heapBytes
			for _, step := range steps {
				e.writeEntries("mirrors:\n" + step.entries)
				e.awaitMetric(`mirror_mirrors{reason="Synced"}`, step.mirrors)
				eventually(t, func(c *assert.CollectT) {
					used := e.footprintOf(e.server).heapBytes - baseline
					charged := int(e.metricsOf(e.server)["mirror_memory_used_bytes"])
					assert.Less(c, used, charged+1<<20)
					assert.Greater(c, 2*used+1<<20, charged)
					assert.Less(c, charged, cmp.Or(step.maxCharged, math.MaxInt))
					t.Logf("%d mirrors: %d bytes used, and %d charged", step.mirrors, used, charged)
				})
			}
		})
	}
}

func TestWhatPassesTheBudgetStaysListedAndSmallMirrorsKeepSyncing(t *testing.T) {
	e := newEnv(t)
	const objects = 40
	east := e.remote("east")
	east.setValue("small", "initial")
	e.withManyObjects("first", objects, 200_000)
	e.withManyObjects("second", objects, 220_000)
	small := "mirrors:\n- {name: small, namespace: NAMESPACE, clusters: [east], " +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: small}}\n"
	e.writeEntries(small + everyConfigMapOf("first", "") + everyConfigMapOf("second", ""))
	e.run("--config="+e.configPath(), "--memory-budget=20Mi")

	unsynced := metav1.ListOptions{LabelSelector: v1alpha1.LabelSynced + "=false"}
	eventually(t, func(c *assert.CollectT) {
		left := e.list(unsynced).Items
		assert.NotEmpty(c, left)
		for _, m := range left {
			assert.Equal(c, "second", m.Spec.Clusters[0].Name)
			assert.Contains(c, synced(&m).Message, "--memory-budget")
			assert.Nil(c, m.Status.Data)
		}
	})
	assert.Len(t, strings.Fields(e.kubectl("get", "im", "-o=name")), 2*objects+1)
	samples := e.metricsOf(e.server)
	assert.Less(t, samples["mirror_memory_used_bytes"], samples["mirror_memory_budget_bytes"])
	east.setValue("small", "edited")
	e.awaitValue("small", "edited")

	e.writeEntries(small + everyConfigMapOf("second", ""))
	e.awaitMetric(`mirror_mirrors{reason="LimitExceeded"}`, 0)
	e.awaitMetric(`mirror_mirrors{reason="Synced"}`, objects+1)
}
