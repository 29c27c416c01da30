package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func (e *env) applyMirrors(configMap string, mirrors ...mirror) {
	e.t.Helper()
	e.applyConfigMap(configMap, configuration{Mirrors: mirrors}.text(e.t))
}

func (e *env) applyCluster(configMap string, r *remote) {
	e.t.Helper()
	e.applyConfigMap(configMap,
		configuration{Clusters: []clusterEntry{{Name: r.name, Kubeconfig: r.kubeconfig}}}.text(e.t))
}

func (e *env) warningsOf(path string) []string {
	e.t.Helper()
	return send(e.t, e.host.Admin, request{path: path}).header.Values("Warning")
}

func TestAConfigMapFailsAlone(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "a")
	east.setValue("b", "b")
	a, b := east.configMapMirror("a"), east.configMapMirror("b")
	rejected := func(configMap string) string {
		return `mirror_config_unit_rejected{unit="ConfigMap ` + e.namespace + "/" + configMap + `"}`
	}
	e.grantConfigMaps()
	e.run("--config-namespace=" + e.namespace)
	assert.Contains(t, strings.Join(e.warningsOf(e.mirrorsPath()), ""), v1alpha1.LabelConfig)
	assert.Contains(t, e.server.Log(), v1alpha1.LabelConfig)

	e.applyCluster("platform", east)
	e.applyMirrors("team-a", a)
	e.applyMirrors("team-b", b, b.named("goes"))
	before := e.awaitValue("a", "a")
	e.awaitValue("goes", "b")
	e.awaitValue("b", "b")
	w := e.watchFromNow()

	e.applyConfigMap("team-a", configHeader+"confidential: typo")
	e.awaitEvent("team-a", "unknown field")
	e.awaitMetric(rejected("team-a"), 1)
	e.applyMirrors("team-b", b)
	w.expect(watch.Deleted, "goes")
	for _, path := range []string{e.mirrorsPath(), e.mirrorsPath() + "/a"} {
		warnings := e.warningsOf(path)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "team-a")
		assert.NotContains(t, warnings[0], confidential)
	}
	assert.Empty(t, e.warningsOf(e.mirrorsPath()+"/b"))
	assert.Empty(t, e.warningsOf(apiPath+"/namespaces/other/inputmirrors"))

	e.applyMirrors("team-b", b, b.named("a"))
	e.awaitEvent("team-b", "declared it first")
	e.awaitMetric(rejected("team-b"), 1)
	assert.Equal(t, before, e.get("a"))

	e.kubectl("delete", "configmap", "team-a")
	assert.Equal(t, "b", valueOf(t, w.expect(watch.Modified, "a")))
	e.awaitMetric("mirror_config_last_reload_successful", 1)
}

func TestARolloutWithARejectedConfigMapLosesNothing(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.setValue("a", "east")
	west.setValue("a", "west")
	e.grantConfigMaps()
	e.applyCluster("east", east)
	e.applyCluster("west", west)
	own, good := east.configMapMirror("a").named("own"), east.configMapMirror("a").named("good")
	e.applyMirrors("typo", own)
	e.applyMirrors("good", good, west.configMapMirror("a").named("dependent"))
	s := e.startReplicas(false, append(shortLease, "--config-namespace="+e.namespace)...)
	values := map[string]string{"own": "east", "good": "east", "dependent": "west"}
	for name, value := range values {
		s.awaitValue(name, value)
	}

	for _, configMap := range []string{"typo", "west"} {
		e.applyConfigMap(configMap, "mirrors: [")
		e.awaitEvent(configMap, "not valid YAML")
	}
	for _, r := range s.set.Replicas {
		s.replace(r)
		s.settle()
	}
	for _, name := range []string{"own", "dependent"} {
		assert.Equal(t, values[name], valueOf(t, s.awaitReason(name, v1alpha1.ReasonDefinitionInvalid)))
	}
	send(t, e.host.Admin, request{path: apiPath + "/mirrorclusters/west"}).require(t, http.StatusOK)
	east.setValue("a", "edited")
	s.awaitValue("good", "edited")

	e.applyMirrors("typo", own)
	e.applyCluster("west", west)
	s.awaitValue("own", "edited")
	s.awaitValue("dependent", "west")
}

func TestANewProjectionNeverUnsyncsItsMirror(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "initial")
	m := east.configMapMirror("a")
	m.Projection = &projection{Exclude: []string{"/data/value"}}
	e.start(m)
	e.awaitValue("a", "")
	w := e.watchFromNow()
	e.writeConfig(east.configMapMirror("a"))
	widened := w.expect(watch.Modified, "a")
	assert.Equal(t, v1alpha1.ReasonSynced, synced(widened).Reason)
	assert.Equal(t, "initial", valueOf(t, widened))
}

func TestMirrorsOfMirrorsWorkAndLoopsEnd(t *testing.T) {
	e := newEnv(t)
	e.hostAsRemote("local").setValue("seed", "initial")
	e.grantConfigMaps()
	mirrorsIn := "apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, namespace: NAMESPACE"
	writeFile(t, e.configPath(), configHeader+strings.ReplaceAll(`clusters: [{name: local, host: true}]
mirrors:
- {name: seed, namespace: NAMESPACE, clusters: [local],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: seed}}
- {name: c.$(name), namespace: NAMESPACE, clusters: [local], projection: {require: [/none]},
   sourceResource: {`+mirrorsIn+`, selector: {}}}
- {name: self, namespace: NAMESPACE, clusters: [local], sourceResource: {`+mirrorsIn+`, name: self}}
- {name: top, namespace: NAMESPACE, clusters: [local], sourceResource: {`+mirrorsIn+`, name: seed}}
`, "NAMESPACE", e.namespace))
	e.grantServer(testbed.ReadRule(v1alpha1.GroupName, "inputmirrors"))
	e.run("--config=" + e.configPath())

	top := e.awaitReason("top", v1alpha1.ReasonSynced)
	assert.Equal(t, "1", top.Labels[v1alpha1.LabelDepth])
	assert.Equal(t, "initial", valueOf(t, dataOf[v1alpha1.InputMirror](t, top)))
	assert.Contains(t, synced(e.awaitReason("self", v1alpha1.ReasonLimitExceeded)).Message, "3 deep")
	e.awaitReason("c.c.c.seed", v1alpha1.ReasonFieldMissing)
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, e.kubectl("get", "mirrorcluster", "local", "-o=yaml"), "c.$(name)")
		first := e.list(metav1.ListOptions{})
		assert.Less(c, len(first.Items), 13)
		assert.Equal(c, first.ResourceVersion, e.list(metav1.ListOptions{}).ResourceVersion, "the mirrors keep changing")
	})
	send(t, e.host.Admin, request{path: e.mirrorsPath() + "/c.c.c.c.seed"}).require(t, http.StatusNotFound)
}
