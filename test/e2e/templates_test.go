package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const sharedConfigMaps = `{apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, ` +
	`selector: {matchLabels: {share: "true"}}}`

func TestMembersOfASelectorComeAndGoOnAnOpenWatch(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	elsewhere := *west
	elsewhere.namespace += "-too"
	require.NoError(t, west.EnsureNamespace(t.Context(), elsewhere.namespace))
	east.setValue("pinned", "literal")
	e.startEntries(`mirrors:
- name: $(cluster).$(namespace).$(name)
  namespace: NAMESPACE
  clusterSelector: {}
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: "*",
    selector: {matchExpressions: [{key: test, operator: In, values: [NAMESPACE, NAMESPACE-too]}]}}
- name: east.NAMESPACE.taken
  namespace: NAMESPACE
  clusters: [east]
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: pinned}
- name: $(name)
  namespace: NAMESPACE-roles
  clusters: [east]
  sourceResource: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
    selector: {matchLabels: {kubernetes.io/bootstrapping: rbac-defaults}}}
`)
	w := e.watchFromNow()
	fromEast, fromWest := "east."+e.namespace+".a", "west."+elsewhere.namespace+".a"

	east.share("taken", "templated")
	east.share("a", "1")
	added := w.expect(watch.Added, fromEast)
	assert.Equal(t, v1alpha1.SourceResource{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: e.namespace, Name: "a",
		Selector: "test in (" + e.namespace + "," + elsewhere.namespace + ")",
	}, added.Spec.SourceResource)
	e.awaitValue("east."+e.namespace+".taken", "literal")
	elsewhere.share("a", "2")
	assert.Equal(t, "2", valueOf(t, w.expect(watch.Added, fromWest)))
	east.kubectl("label", "configmap", "a", "test-")
	w.expect(watch.Deleted, fromEast)
	elsewhere.deleteConfigMap("a")
	w.expect(watch.Deleted, fromWest)
	send(t, e.host.Admin, request{path: e.mirrorsPath() + "/" + fromWest}).require(t, http.StatusNotFound)

	assert.Regexp(t, `^system-node--[0-9a-f]{16}$`, e.kubectl("get", "im", "--namespace="+e.namespace+"-roles",
		"--field-selector=spec.sourceResource.name=system:node", "--output=jsonpath={.items[*].metadata.name}"))
}

func TestASelectorOverOrderedClustersFallsBackObjectByObject(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.share("both", "east")
	west.share("both", "west")
	west.share("only-west", "west")
	e.startEntries(
		`mirrors: [{name: $(name), namespace: NAMESPACE, clusters: [east, west], sourceResource: ` + sharedConfigMaps + `}]`,
	)
	e.awaitValue("both", "east")
	e.awaitValue("only-west", "west")

	w := e.watchFromNow()
	east.share("only-west", "override")
	assert.Equal(t, "override", valueOf(t, w.expect(watch.Modified, "only-west")))
	east.deleteConfigMap("both")
	assert.Equal(t, "west", valueOf(t, w.expect(watch.Modified, "both")))
	west.deleteConfigMap("both")
	w.expect(watch.Deleted, "both")
}

func TestNotKnownYetIsNotDoesNotExist(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.share("a", "x")
	west.share("a", "x")
	west.relay.Refuse()
	entry := `mirrors: [{name: $(cluster).$(name), namespace: NAMESPACE, clusterSelector: {}, sourceResource: ` +
		sharedConfigMaps
	e.startEntries(entry + `}]`)
	get := func(name string) response { return send(t, e.host.Admin, request{path: e.mirrorsPath() + "/" + name}) }

	assert.Contains(t, string(get("west.a").require(t, http.StatusServiceUnavailable).body), "cluster west")
	get("east.b").require(t, http.StatusNotFound)
	assert.Contains(t, e.listWarnings(), "cluster west")
	assert.Empty(t,
		send(t, e.host.Admin, request{path: apiPath + "/namespaces/other/inputmirrors"}).header.Values("Warning"))

	w := e.watchFromNow()
	require.NoError(t, west.relay.Pass())
	w.expect(watch.Added, "west.a")
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, e.listWarnings()) })
	get("west.b").require(t, http.StatusNotFound)

	// Neither an outage nor a reload during it makes a member vanish.
	west.relay.Refuse()
	assert.Equal(t, v1alpha1.ReasonStale, ready(w.expect(watch.Modified, "west.a")).Reason)
	w = e.watch(listOfOne("west.a", e.get("west.a").ResourceVersion))
	e.writeEntries(entry + `, labels: {reloaded: "true"}}]`)
	reloaded := w.expect(watch.Modified, "west.a")
	assert.Equal(t, "true", reloaded.Labels["reloaded"])
	assert.Equal(t, "x", valueOf(t, reloaded))

	west.deleteConfigMap("a")
	require.NoError(t, west.relay.Pass())
	e.awaitNames("east.a")
}

func TestARolloutIsFollowedFromMetadataAlone(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.setValue("app", "v1")
	west.setValue("app", "v1")
	entry := `mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {},
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: app}`
	e.startEntries(entry + `}]`)
	cache := e.startInformer(informerKind{name: "metadata", metadataOnly: true, streaming: true})
	awaitDigests := func(label string, want func(east, west string) bool) (ofEast string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			digests := map[string]string{}
			for _, item := range cache.GetStore().List() {
				object, err := meta.Accessor(item.(*metav1.PartialObjectMetadata))
				require.NoError(c, err)
				digests[object.GetName()] = object.GetLabels()[label]
			}
			ofEast = digests["east"]
			assert.True(c, len(ofEast) == 32 && want(ofEast, digests["west"]), "%v", digests)
		})
		return ofEast
	}
	same := func(east, west string) bool { return east == west }
	v1, definition := awaitDigests(v1alpha1.LabelRevision, same), awaitDigests(v1alpha1.LabelDefinition, same)

	east.setValue("app", "v2")
	v2 := awaitDigests(v1alpha1.LabelRevision, func(east, west string) bool { return east != v1 && west == v1 })
	west.setValue("app", "v2")
	awaitDigests(v1alpha1.LabelRevision, func(east, west string) bool { return east == v2 && west == v2 })
	assert.Equal(t, definition, awaitDigests(v1alpha1.LabelDefinition, same))

	e.writeEntries(entry + `, optional: true}]`)
	awaitDigests(v1alpha1.LabelDefinition, func(east, west string) bool { return east == west && east != definition })
	assert.Equal(t, v2, awaitDigests(v1alpha1.LabelRevision, same))
	for sample := range e.metricsOf(e.server) {
		assert.NotRegexp(t, `^apiserver_request_total.*resource="inputmirrors".*verb="GET"`, sample)
	}
}
