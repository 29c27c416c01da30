package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func listOfOne(name, resourceVersion string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: resourceVersion}
}

func TestAMirrorChangesOnlyWithWhatItShows(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	patch := func(change string) { east.kubectl("patch", "configmap", "a", "--type=merge", "--patch="+change) }
	east.kubectl("create", "configmap", "a", "--from-literal=hidden=1")
	entry := east.configMapMirror("a")
	entry.Projection = &projection{
		Include: []string{"/data"},
		Exclude: []string{"/data/hidden"},
		Require: []string{"/data/value"},
	}
	entry.CopyLabels, entry.CopyAnnotations = []string{"tier"}, []string{"example.io/note"}
	e.start(entry)
	missing := e.awaitReason("a", v1alpha1.ReasonFieldMissing)
	assert.Nil(t, missing.Status.Data)
	assert.Contains(t, synced(missing).Message, "/data/value")
	w := e.watchFromNow()

	patch(`{"data":{"value":"x"}}`)
	first := w.expect(watch.Modified, "a")
	assert.JSONEq(t,
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","namespace":"`+e.namespace+`"},"data":{"value":"x"}}`,
		string(first.Status.Data.Raw))
	assert.Equal(t, first.Status.Revision, first.Labels[v1alpha1.LabelRevision])

	patch(`{"data":{"hidden":"2"},"metadata":{"labels":{"other":"1"}}}`)
	patch(`{"metadata":{"labels":{"tier":"web"},"annotations":{"example.io/note":"a \"b\"\n<c>"}}}`)
	relabelled := w.expect(watch.Modified, "a")
	assert.Equal(t, "web", relabelled.Labels["tier"])
	assert.NotContains(t, relabelled.Labels, "other")
	assert.Equal(t, map[string]string{"example.io/note": "a \"b\"\n<c>"}, relabelled.Annotations)
	assert.Equal(t, first.Status, relabelled.Status)
}

func TestANarrowedProjectionHidesStaleDataAndHistory(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("a")
	before := e.list(metav1.ListOptions{}).ResourceVersion
	east.relay.Refuse()
	e.awaitReason("a", v1alpha1.ReasonClusterUnreachable)

	entry := east.configMapMirror("a")
	entry.Projection = &projection{Exclude: []string{"/data/value"}}
	e.writeConfig(entry)
	e.await("a", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, v1alpha1.ReasonStale, ready(m).Reason)
		assert.Empty(c, valueOf(c, m))
	})
	_, err := e.mirrors().
		List(t.Context(), metav1.ListOptions{ResourceVersion: before, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	requireStatus(t, http.StatusGone, err)
	first := e.watch(metav1.ListOptions{ResourceVersion: before}).expect(watch.Modified, "a")
	assert.Empty(t, valueOf(t, first), "a watcher skips the versions that showed it")
}

func TestOptionalAndDataOnlyMirrorsOfAMissingSource(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	west.relay.Refuse()
	optional, dataOnly := east.configMapMirror("optional"), east.configMapMirror("bare")
	unknown := west.configMapMirror("unknown")
	optional.Optional, dataOnly.DataOnly, unknown.DataOnly = true, true, true
	e.start(optional, dataOnly, unknown)

	absent := e.awaitReason("optional", v1alpha1.ReasonSourceNotFound)
	assert.Equal(t, metav1.ConditionTrue, ready(absent).Status)
	assert.Equal(t, v1alpha1.ReasonOptionalAbsent, ready(absent).Reason)
	send(t, e.host.Admin, request{path: e.mirrorsPath() + "/bare"}).require(t, http.StatusNotFound)
	unavailable := send(t, e.host.Admin, request{path: e.mirrorsPath() + "/unknown"})
	assert.Contains(t, string(unavailable.require(t, http.StatusServiceUnavailable).body), "west")

	w := e.watchFromNow()
	east.setValue("bare", "x")
	bare := w.expect(watch.Added, "bare")
	assert.Equal(t, "x", valueOf(t, bare))
	assert.Empty(t, bare.Status.Conditions)
	assert.NotContains(t, bare.Labels, v1alpha1.LabelSynced)
	east.deleteConfigMap("bare")
	w.expect(watch.Deleted, "bare")
	send(t, e.host.Admin, request{path: e.mirrorsPath() + "/bare"}).require(t, http.StatusNotFound)
}
