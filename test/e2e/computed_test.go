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
)

func fieldsOf(m *v1alpha1.InputMirror) string {
	if m.Status.Fields == nil {
		return ""
	}
	return string(m.Status.Fields.Raw)
}

func (e *env) awaitFields(name, reason, fields string) *v1alpha1.InputMirror {
	e.t.Helper()
	return e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, reason, synced(m).Reason, synced(m).Message)
		assert.Equal(c, fields, fieldsOf(m))
	})
}

func TestFieldsFollowTheirSourceAndTheirExpressions(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.remotes = nil
	east.share("settings", "2")
	entries := func(region, sign string) string {
		return `clusters: [{name: east, kubeconfig: east.kubeconfig, labels: {region: ` + region + `}}]
mirrors:
- {name: settings, namespace: NAMESPACE, clusters: [east], projection: {include: [/typo]}, copyClusterLabels: [region],
   fields: {region: cluster.labels.region, status: "{'conditions': [], 'data': 1}",
     sign: "int(object.data.value) ` + sign + ` 0"},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: settings,
     filter: "object.data.value != 'off'"}}
- {name: costly, namespace: NAMESPACE, clusters: [east], fields: {a: "lists.range(900000).distinct()"},
   ` + settingsOf + `}
- {name: plain, namespace: NAMESPACE, clusters: [east], ` + settingsOf + `}`
	}
	want := func(region, sign string) string {
		return `{"region":"` + region + `",` + sign + `"status":{"conditions":[],"data":1}}`
	}
	e.writeEntries(entries("eu", ">"))
	s := e.startReplicas(false)
	first := e.awaitFields("settings", v1alpha1.ReasonSynced, want("eu", `"sign":true,`))
	assert.Contains(t, synced(first).Message, "/typo matches nothing")
	assert.Contains(t, synced(e.awaitReason("costly", v1alpha1.ReasonExpressionFailed)).Message, "too costly")
	for _, mediaType := range []string{"application/json", "application/yaml"} {
		s.requireSameBytes(request{path: e.mirrorsPath(), header: accept(mediaType)})
	}

	t.Log("A watch by content sees a mirror come and go, and no edit that changes nothing shown.")
	negative := e.watch(metav1.ListOptions{FieldSelector: "status.fields.sign=false"})
	events := e.watch(metav1.ListOptions{FieldSelector: "metadata.name=settings", ResourceVersion: first.ResourceVersion})
	east.share("settings", "3")
	e.awaitValue("plain", "3")
	east.share("settings", "-1")
	assert.NotEqual(t, first.Status.Revision, events.expect(watch.Modified, "settings").Status.Revision)
	negative.expect(watch.Added, "settings")
	east.share("settings", "1")
	negative.expect(watch.Deleted, "settings")
	assert.Equal(t, first.Status.Revision, events.expect(watch.Modified, "settings").Status.Revision)
	for selector, names := range map[string][]string{
		"status.data.data.value=1": {"plain"}, "status.data.data.value!=1,metadata.name!=costly": {"settings"},
		"status.fields.region=": {"costly", "plain"}, "status.fields.status.data=1": {"settings"},
	} {
		e.awaitValue("plain", "1")
		assert.Equal(t, names, namesOf(e.list(metav1.ListOptions{FieldSelector: selector})), selector)
	}
	for _, selector := range []string{"status.fields.=a", "status.data.items[0].a=b", "status.data.items.*.a=b"} {
		send(t, e.host.Admin, request{path: e.mirrorsPath() + "?fieldSelector=" + selector}).require(t, http.StatusBadRequest)
	}

	t.Log("A relabelled cluster is one event.")
	e.writeEntries(entries("us", ">"))
	m := events.expect(watch.Modified, "settings")
	assert.Equal(t, []string{want("us", `"sign":true,`), "us", "true"},
		[]string{fieldsOf(m), m.Labels["region"], m.Labels[v1alpha1.LabelSynced]})

	t.Log("A failure keeps the last fields and quotes nothing. A changed expression drops its old value.")
	east.share("settings", confidential)
	m = e.awaitFields("settings", v1alpha1.ReasonExpressionFailed, want("us", `"sign":true,`))
	assert.Equal(t, "cluster east: the field sign failed: 1:4: type conversion error", synced(m).Message)
	e.writeEntries(entries("us", "<"))
	e.awaitFields("settings", v1alpha1.ReasonExpressionFailed, want("us", ""))

	east.share("settings", "off")
	m = e.awaitFields("settings", v1alpha1.ReasonSourceNotFound, "")
	assert.Contains(t, synced(m).Message, "filter")
	assert.Subset(t, m.Labels, map[string]string{"region": "us", v1alpha1.LabelCluster: "east"})
}

func TestAMergedMirrorThroughFaults(t *testing.T) {
	e := newEnv(t)
	east, west, late := e.remote("east"), e.remote("west"), e.eastAs("late").allowAll()
	east.share("a", "1")
	east.share("b", "2")
	west.share("a", confidential)
	entries := func(clusters, include string) string {
		common := "namespace: NAMESPACE, clusters: [" + clusters + "], projection: {include: [" + include + "]}, " +
			`fields: {all: "items.map(i, i.cluster + '/' + i.object.metadata.name).join(' ')"}, ` + sharedSources
		return "mirrors:\n- {name: all, merge: AllClusters, " + common + "}\n" +
			"- {name: available, merge: AvailableClusters, " + common + "}\n" +
			"- {name: each.$(name), merge: AllClusters, " + common + "}"
	}
	all := func(names string) string { return `{"all":"` + names + `"}` }
	e.writeEntries(entries("east, west", "/data"))
	s := e.startReplicas(false, append(shortLease, "--denial-grace-period=1s", "--remote-watch-timeout=2s",
		"--max-object-bytes=20000")...)
	e.awaitFields("each.a", v1alpha1.ReasonSynced, all("east/a west/a"))
	before := e.awaitFields("all", v1alpha1.ReasonSynced, all("east/a east/b west/a"))
	east.share("b", "edited")
	e.await("each.b", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Contains(c, string(m.Status.Data.Raw), "edited")
	})
	east.deleteConfigMap("b")
	e.awaitNames("all", "available", "each.a")
	e.awaitFields("all", v1alpha1.ReasonSynced, all("east/a west/a"))
	assert.Contains(t, e.historySince(before), confidential, "its own changes leave the history alone")

	t.Log("A cluster that is down keeps its items through a failover, and one that joins only unsyncs it.")
	west.relay.Refuse()
	late.relay.Refuse()
	e.awaitReason("all", v1alpha1.ReasonClusterUnreachable)
	leader, _ := s.roles()
	leader.Kill()
	require.NoError(t, s.set.Start(t.Context()))
	e.writeEntries(entries("east, west, late", "/data"))
	east.share("c", "3")
	e.awaitFields("all", v1alpha1.ReasonClusterUnreachable, all("east/a east/c west/a"))
	assert.Nil(t, e.awaitReason("each.c", v1alpha1.ReasonClusterUnreachable).Status.Data)

	t.Log("What is no longer shown goes, from the history too.")
	before = e.get("all")
	e.writeEntries(entries("east, west", "/metadata/labels"))
	for _, name := range []string{"all", "available", "each.a"} {
		e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
			assert.Contains(c, fieldsOf(m), "west/a")
			assert.NotContains(c, string(m.Status.Data.Raw), confidential)
		})
	}
	assert.NotContains(t, e.historySince(before), confidential)
	require.NoError(t, west.relay.Pass())
	e.writeEntries(entries("east, west", "/data"))
	before = e.await("all", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Contains(c, string(m.Status.Data.Raw), confidential)
	})
	require.NoError(t, west.Revoke(t.Context(), west.user))
	e.awaitFields("all", v1alpha1.ReasonForbidden, all("east/a east/c"))
	e.awaitFields("available", v1alpha1.ReasonForbidden, all("east/a east/c"))
	e.awaitFields("each.a", v1alpha1.ReasonForbidden, all("east/a"))
	assert.NotContains(t, e.historySince(before), confidential)

	t.Log("One that is too large fails alone.")
	e.writeEntries(entries("east", "/data"))
	east.share("a", strings.Repeat("x", 15000))
	e.awaitFields("each.a", v1alpha1.ReasonSynced, all("east/a"))
	east.share("d", strings.Repeat("x", 15000))
	assert.Contains(t, synced(e.awaitFields("all", v1alpha1.ReasonLimitExceeded, all("east/a east/c"))).Message,
		"--max-object-bytes")
	e.awaitFields("each.d", v1alpha1.ReasonSynced, all("east/d"))
}

func TestAnOptionalMergeGoesOnWithoutTheKind(t *testing.T) {
	e := newEnv(t)
	e.remote("east")
	e.serverArgs = []string{"--denial-grace-period=100ms"}
	e.startEntries(entriesOf("name: all, merge: AllClusters, optional: true, fields: {n: size(items)}, " + fromEast +
		"sourceResource: {apiVersion: example.com/v1, kind: Missing, name: a}"))
	e.awaitFields("all", v1alpha1.ReasonSynced, `{"n":0}`)
}
