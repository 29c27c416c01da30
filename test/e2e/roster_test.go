package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// awaitRoster waits until the roster names these mirrors, and returns its text.
func (e *env) awaitRoster(names ...string) (text string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		shard, err := e.host.Client.CoreV1().ConfigMaps(e.server.Namespace).
			Get(e.t.Context(), "mirror-apiserver-roster-0", metav1.GetOptions{})
		require.NoError(c, err)
		reader, err := gzip.NewReader(bytes.NewReader(shard.BinaryData["roster.json.gz"]))
		require.NoError(c, err)
		content, err := io.ReadAll(reader)
		require.NoError(c, err)
		text = string(content)
		for _, name := range names {
			assert.Contains(c, text, `"`+e.namespace+"/"+name+`"`)
		}
	})
	return text
}

func TestAColdStartDeletesNothingOfAClusterThatIsDown(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("kept", confidential)
	east.setValue("goes", confidential)
	e.writeEntries("mirrors:\n" + everyConfigMapOf("east", "") + `
- {name: data-only, namespace: NAMESPACE, clusters: [east], dataOnly: true, labels: {team: a},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: kept}}`)
	e.run("--config=" + e.configPath())
	all := []string{"data-only", "east.goes", "east.kept"}
	assert.NotContains(t, e.awaitRoster(all...), confidential)
	before := e.get("east.kept")

	east.relay.Refuse()
	east.deleteConfigMap("goes")
	for range 2 { // The second start has only what the first has kept.
		e.restart()
		list := e.list(metav1.ListOptions{})
		require.Equal(t, all, namesOf(list))
		for _, m := range list.Items {
			assert.Nil(t, m.Status.Data)
			assert.NotEqual(t, metav1.ConditionTrue, ready(&m).Status)
			assert.Equal(t, "false", m.Labels[v1alpha1.LabelSynced])
		}
		assert.Equal(t, before.UID, e.get("east.kept").UID)
		assert.Equal(t, before.Spec, e.get("east.kept").Spec)
		assert.Equal(t, []string{"data-only"}, namesOf(e.list(metav1.ListOptions{LabelSelector: "team=a"})))
		send(t, e.host.Admin, request{path: e.mirrorsPath() + "/data-only"}).require(t, http.StatusServiceUnavailable)
	}

	e.awaitReason("east.goes", v1alpha1.ReasonClusterUnreachable)
	w := e.watch(metav1.ListOptions{FieldSelector: "metadata.name=east.goes"})
	w.expect(watch.Added, "east.goes")
	require.NoError(t, east.relay.Pass())
	w.expect(watch.Deleted, "east.goes")
	e.awaitValue("east.kept", confidential)
	e.await("data-only", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, confidential, valueOf(c, m))
		assert.Empty(c, m.Status.Conditions)
	})
	e.awaitMetric("mirror_roster_errors_total", 0)
}

func TestAColdStartKeepsTheMirrorsOfARejectedUnitAndNoOthers(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "a")
	a := east.configMapMirror("a")
	e.grantConfigMaps()
	e.applyCluster("platform", east)
	e.applyMirrors("typo", a.named("typo"))
	e.applyMirrors("good", a, a.named("removed"))
	e.run("--config-namespace=" + e.namespace)
	e.awaitRoster("a", "typo", "removed")

	e.server.Kill()
	e.applyConfigMap("typo", configHeader+"mirors: []")
	e.applyMirrors("good", a)
	e.restart()
	assert.Equal(t, []string{"a", "typo"}, namesOf(e.list(metav1.ListOptions{})))
	e.awaitReason("typo", v1alpha1.ReasonDefinitionInvalid)
	e.awaitValue("a", "a")

	e.applyMirrors("typo", a.named("typo"))
	e.awaitValue("typo", "a")
}

func TestTheServerCarriesOnWithoutARoster(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--leader-elect-resource-namespace=not-granted"}
	e.startSynced("a")
	assert.Positive(t, e.metricsOf(e.server)["mirror_roster_errors_total"])
	assert.Contains(t, e.server.Log(), "Without the roster")
}
