package e2e

import (
	"fmt"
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
	e := newEnv(t)
	const small, large = 5000, 100
	e.withManyObjects("small", small, 10)
	e.withManyObjects("large", large, 300_000)
	e.writeEntries("mirrors: []")
	e.run("--config="+e.configPath(), "--profiling")
	baseline := e.footprintOf(e.server).heapBytes
	requireCharged := func(entries string, mirrors int) (charged int) {
		e.writeEntries("mirrors:\n" + entries)
		e.awaitMetric(`mirror_mirrors{reason="Synced"}`, mirrors)
		eventually(t, func(c *assert.CollectT) {
			used := e.footprintOf(e.server).heapBytes - baseline
			charged = int(e.metricsOf(e.server)["mirror_memory_used_bytes"])
			assert.Less(c, used, charged+1<<20)
			assert.Greater(c, 2*used+1<<20, charged)
			t.Logf("%d mirrors: %d bytes used, and %d charged", mirrors, used, charged)
		})
		return charged
	}

	assert.Less(t, requireCharged(everyConfigMapOf("large", "projection: {exclude: [/data]}, "), large), 1<<20)
	requireCharged(everyConfigMapOf("small", ""), small)
	requireCharged(everyConfigMapOf("small", "")+everyConfigMapOf("large", ""), small+large)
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
