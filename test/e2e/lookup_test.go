package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestTheFirstClusterThatHasTheObjectWins(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	west.setValue("a", "default")
	cautious := east.configMapMirror("a").named("cautious")
	cautious.Clusters = []string{"east", "west"}
	eager := cautious.named("eager")
	eager.FallbackPolicy = "IfUnavailable"
	e.start(cautious, eager)
	awaitBoth := func(value, cluster string) {
		t.Helper()
		for _, name := range []string{"cautious", "eager"} {
			assert.Equal(t, cluster, e.awaitValue(name, value).Labels[v1alpha1.LabelCluster])
		}
	}
	awaitBoth("default", "west")
	east.setValue("a", "override")
	awaitBoth("override", "east")

	east.relay.Refuse()
	e.awaitValue("eager", "default")
	stale := e.awaitReason("cautious", v1alpha1.ReasonClusterUnreachable)
	assert.Equal(t, "override", valueOf(t, stale))
	assert.Equal(t, v1alpha1.ReasonStale, ready(stale).Reason)

	east.deleteConfigMap("a")
	require.NoError(t, east.relay.Pass())
	awaitBoth("default", "west")
	west.deleteConfigMap("a")
	assert.Contains(t, synced(e.awaitReason("cautious", v1alpha1.ReasonSourceNotFound)).Message, "east, west")
}

// defineGadgets serves the test's own kind at these versions, and keeps it stored at v0.
func (r *remote) defineGadgets(served ...string) (group string) {
	r.t.Helper()
	const schema = "schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	group, versions := r.namespace+".example.io", []string{"{name: v0, served: false, storage: true, " + schema + "}"}
	for _, version := range served {
		versions = append(versions, "{name: "+version+", served: true, storage: false, "+schema+"}")
	}
	r.apply(
		fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgetry.%[1]s},
spec: {group: %[1]s, scope: Namespaced, names: {kind: Gadget, plural: gadgetry}, versions: [%[2]s]}}`,
			group, strings.Join(versions, ",")),
	)
	r.kubectl("wait", "--for=condition=Established", "crd/gadgetry."+group)
	return group
}

func TestOneKindIsReadAtAVersionOfItsOwnOnEachCluster(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--remote-watch-timeout=3s"}
	east, west := e.remote("east"), e.remote("west")
	gadget := func(r *remote, apiVersion string) {
		r.apply(
			fmt.Sprintf(`{"apiVersion":%q,"kind":"Gadget","metadata":{"name":"a"},"data":{"value":%q}}`, apiVersion, r.name),
		)
	}
	group := west.defineGadgets("v2")
	gadget(west, group+"/v2")
	e.writeEntries(strings.ReplaceAll(`mirrors:
- name: per-cluster
  namespace: NAMESPACE
  clusters: [east, {name: west, apiVersion: GROUP/v2}]
  sourceResource: {apiVersion: GROUP/v1, kind: Gadget, namespace: NAMESPACE, name: a}
- name: alternates
  namespace: NAMESPACE
  clusters: [west]
  sourceResource: {apiVersion: GROUP/v1, alternateVersions: [v3, v2], kind: Gadget, namespace: NAMESPACE, name: a}
- name: unserved
  namespace: NAMESPACE
  clusters: [west]
  sourceResource: {apiVersion: GROUP/v1, kind: Gadget, namespace: NAMESPACE, name: a}
- name: unscoped
  namespace: NAMESPACE
  clusters: [west]
  sourceResource: {apiVersion: GROUP/v2, kind: Gadget, name: a}
`, "GROUP", group))
	e.run("--config=" + e.configPath())
	awaitVersion := func(name, value, version string) {
		t.Helper()
		e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
			assert.Equal(c, v1alpha1.ReasonSynced, synced(m).Reason)
			assert.Equal(c, value, valueOf(c, m))
			assert.Equal(c, group+"/"+version, m.Status.Origin.APIVersion)
			assert.Contains(c, string(m.Status.Data.Raw), group+"/"+version)
		})
	}
	awaitVersion("per-cluster", "west", "v2")
	awaitVersion("alternates", "west", "v2")
	e.awaitReason("unserved", v1alpha1.ReasonKindNotServed)
	e.awaitReason("unscoped", v1alpha1.ReasonScopeMismatch)

	east.defineGadgets("v1")
	gadget(east, group+"/v1")
	awaitVersion("per-cluster", "east", "v1")

	w := e.watch(listOfOne("alternates", e.get("alternates").ResourceVersion))
	west.defineGadgets("v2", "v3")
	assert.Equal(t, group+"/v3", w.expect(watch.Modified, "alternates").Status.Origin.APIVersion)
}
