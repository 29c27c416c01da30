package e2e

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const (
	eastWatches   = `mirror_cluster_watches{remote="east"}`
	goodReloads   = `mirror_config_reloads_total{result="success"}`
	failedReloads = `mirror_config_reloads_total{result="failure"}`
)

// expectSynced skips the Pending state that a new mirror may pass through.
func (w *watcher) expectSynced(name string) *v1alpha1.InputMirror {
	w.t.Helper()
	m := w.expect(watch.Added, name)
	if synced(m).Reason == v1alpha1.ReasonPending {
		m = w.expect(watch.Modified, name)
	}
	require.Equal(w.t, v1alpha1.ReasonSynced, synced(m).Reason)
	return m
}

func TestAReloadTouchesOnlyWhatChanged(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("stays", "goes")
	east.setValue("comes", "initial")
	stays, goes, comes := east.configMapMirror("stays"), east.configMapMirror("goes"), east.configMapMirror("comes")
	before, w := e.get("stays"), e.watchFromNow()

	stays.FallbackPolicy = "IfNotFound"
	e.writeConfig(goes, stays)
	e.awaitMetric(goodReloads, 2)

	e.writeConfig(stays, goes, comes, comes.named("twin"))
	e.awaitValue("comes", "initial")
	e.awaitValue("twin", "initial")
	e.awaitMetric(eastWatches, 3)
	e.awaitMetric(`mirror_mirrors{reason="Synced"}`, 4)
	for latest := e.list(metav1.ListOptions{}).ResourceVersion; ; {
		event, _ := w.receive()
		m := typed[v1alpha1.InputMirror](t, event.Object)
		if require.Contains(t, []string{"comes", "twin"}, m.Name); m.ResourceVersion == latest {
			break
		}
	}

	e.writeConfig(stays, comes, comes.named("twin"))
	w.expect(watch.Deleted, "goes")
	e.awaitMetric(eastWatches, 2)
	assert.Equal(t, before, e.get("stays"))

	stays.Optional = true
	e.writeConfig(stays, comes, comes.named("twin"))
	redefined := w.expect(watch.Modified, "stays")
	assert.Equal(t, before.Generation+1, redefined.Generation)
	assert.NotEqual(t, before.Labels[v1alpha1.LabelDefinition], redefined.Labels[v1alpha1.LabelDefinition])
	assert.Equal(t, before.Status.Revision, redefined.Status.Revision)

	samples := e.metricsOf(e.server)
	assert.Equal(t, 1, int(samples[`mirror_cluster_connected{remote="east"}`]))
	assert.Positive(t, samples[`mirror_cluster_cached_bytes{remote="east"}`])
	assert.Greater(t, samples[`mirror_cluster_last_contact_timestamp_seconds{remote="east"}`],
		float64(before.CreationTimestamp.Unix()-1))
}

func TestABadChangeKeepsTheLastGoodConfiguration(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--max-config-bytes=2000"}
	east := e.startSynced("a")
	w := e.watchFromNow()
	warning := func() string {
		return send(t, e.host.Admin, request{path: e.mirrorsPath() + "/a"}).header.Get("Warning")
	}

	for i, bad := range []struct {
		change func()
		cause  string
	}{
		{func() { e.writeConfig(east.configMapMirror("b"), east.configMapMirror("Not_A_Name")) }, "mirrors[1].name"},
		{func() { writeFile(t, e.configPath(), "") }, "is empty"},
		{func() { writeFile(t, e.configPath(), string(make([]byte, 2001))) }, "--max-config-bytes"},
		{func() { require.NoError(t, os.Remove(e.configPath())) }, "no such file"},
	} {
		bad.change()
		e.awaitMetric(failedReloads, i+1)
		e.awaitMetric("mirror_config_last_reload_successful", 0)
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, warning(), "mirrors.yaml was rejected") })
		assert.Contains(t, e.server.Log(), bad.cause)
		east.setValue("a", strconv.Itoa(i))
		assert.Equal(t, strconv.Itoa(i), valueOf(t, w.expect(watch.Modified, "a")))
	}

	e.writeConfig(east.configMapMirror("a"))
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, warning()) })
}

func TestConfigurationAndCredentialsFromTheHost(t *testing.T) {
	e := newEnv(t)
	east, west, local := e.remote("east"), e.remote("west"), e.hostAsRemote("local")
	for _, r := range []*remote{east, west, local} {
		r.setValue("a", r.name)
	}
	e.grantConfigMaps()
	e.grantServer(testbed.ReadRule("", "secrets", "east"))
	e.applyConfigMap("clusters", configuration{Clusters: []clusterEntry{
		{Name: "east", SecretRef: &secretRef{Namespace: e.namespace, Name: "east"}}, {Name: "local", Host: true},
	}}.text(t))
	e.applyConfigMap("mirrors", "mirrors: 3")

	e.run("--config-namespace=" + e.namespace)
	assert.Empty(t, e.list(metav1.ListOptions{}).Items, "a list must succeed, or Argo CD stops for the whole host")
	e.awaitEvent("mirrors", "must be a list")

	e.applyConfigMap("mirrors",
		configuration{Mirrors: []mirror{east.configMapMirror("a"), local.configMapMirror("a").named("local")}}.text(t))
	e.awaitValue("local", "local")
	assert.Contains(t, synced(e.awaitReason("a", v1alpha1.ReasonClusterMisconfigured)).Message, "does not exist")
	e.applyKubeconfigSecret("east", east.kubeconfig)
	e.awaitValue("a", "east")
	e.applyKubeconfigSecret("east", west.kubeconfig)
	e.awaitValue("a", "west")

	e.kubectl("delete", "configmap", "clusters")
	assert.Contains(t, synced(e.awaitReason("local", v1alpha1.ReasonClusterMisconfigured)).Message, "no such cluster")
	e.kubectl("delete", "configmap", "mirrors")
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, send(t, e.host.Admin, request{path: e.mirrorsPath()}).header.Get("Warning"), "was rejected")
	})
	assert.Contains(t, e.server.Log(), "has no ConfigMap")
	assert.Equal(t, "local", valueOf(t, e.get("local")))
	e.applyConfigMap("mirrors", configuration{}.text(t))
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, e.list(metav1.ListOptions{}).Items) })
}
