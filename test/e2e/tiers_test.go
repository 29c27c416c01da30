package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// tierEntries returns the guide's entries for the regions and for the top, in the test's namespace.
func tierEntries(t *testing.T) (regional, top string) {
	inOwnNamespace := strings.NewReplacer("namespace: web", "namespace: NAMESPACE",
		"namespace: fleet", "namespace: NAMESPACE")
	blocks := codeBlocks(t, "docs/fleet.md", "Use two tiers of hosts", "yaml")
	return inOwnNamespace.Replace(blocks[0]), inOwnNamespace.Replace(blocks[1])
}

func (e *env) awaitImages(reason, images string) {
	e.t.Helper()
	e.await("web", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, reason, synced(m).Reason, synced(m).Message)
		require.NotNil(c, m.Status.Fields)
		assert.JSONEq(c, `{"images":[`+images+`]}`, string(m.Status.Fields.Raw))
	})
}

func TestATopHostShowsWhatIsStaleInItsRegions(t *testing.T) {
	top := newEnv(t)
	regionalEntries, topEntries := tierEntries(t)
	regionalEntries += `- {name: plain.$(cluster), namespace: NAMESPACE, clusterSelector: {}, labels: {tier: plain},
   sourceResource: {apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE, name: web}}
`
	topEntries += `- {name: $(cluster).$(name), namespace: NAMESPACE, clusterSelector: {},
   fields: {replicas: object.status.data.spec.replicas},
   sourceResource: {apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, namespace: NAMESPACE,
     selector: {matchLabels: {tier: plain}}, filter: has(object.status.data)}}
`
	startRegion := func(name, member, image string) (*env, *remote) {
		region := &env{t: t, dir: t.TempDir(), namespace: top.namespace, host: clusters.privateHost(t)}
		r := region.attach(member, region.host).allowAll() // The host doubles as the member, which saves a control plane.
		r.deploy(r.namespace, image)
		r.reportReady(r.namespace, 2)
		region.startEntries(regionalEntries)
		upstream := top.attach(name, region.host)
		require.NoError(t, upstream.Grant(t.Context(), upstream.user, top.namespace,
			testbed.ReadRule(v1alpha1.GroupName, v1alpha1.ResourceInputMirrors)))
		return region, r
	}
	europe, east := startRegion("europe", "east", "tier:1")
	america, west := startRegion("america", "west", "tier:1")
	top.startEntries(topEntries)
	top.awaitImages(v1alpha1.ReasonSynced, `"tier:1"`)
	top.awaitHealth("web", v1alpha1.ReasonHealthy)
	top.awaitReason("europe.plain.east", v1alpha1.ReasonSynced)

	t.Log("a rollout on one cluster")
	east.deploy(east.namespace, "tier:2")
	top.awaitImages(v1alpha1.ReasonSynced, `"tier:1","tier:2"`)
	top.awaitHealth("web", v1alpha1.ReasonGenerationNotObserved)
	east.reportReady(east.namespace, 2)
	top.awaitHealth("web", v1alpha1.ReasonHealthy)

	t.Log("an outage of that cluster")
	east.relay.Refuse()
	top.awaitImages(v1alpha1.ReasonSourceNotSynced, `"tier:1","tier:2"`)
	top.awaitHealth("web", v1alpha1.ReasonSourceNotSynced)
	stale := top.awaitReason("europe.plain.east", v1alpha1.ReasonSourceNotSynced)
	assert.Equal(t, v1alpha1.ReasonStale, ready(stale).Reason)
	assert.Equal(t, []string{"america.plain.west"},
		namesOf(top.list(metav1.ListOptions{LabelSelector: v1alpha1.LabelSynced + "=true"})))

	t.Log("a cold start of its region, which loses the data")
	europe.restart()
	top.await("europe.plain.east", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, v1alpha1.ReasonSourceNotSynced, synced(m).Reason)
		assert.Nil(c, m.Status.Data)
		assert.Nil(c, m.Status.Fields)
	})
	top.awaitImages(v1alpha1.ReasonSourceNotSynced, `"tier:1"`)
	require.NoError(t, east.relay.Pass())
	top.awaitImages(v1alpha1.ReasonSynced, `"tier:1","tier:2"`)

	t.Log("a source that is known to be gone")
	west.kubectl("delete", "deployment/web")
	top.awaitImages(v1alpha1.ReasonSynced, `"tier:2"`)
	top.awaitHealth("web", v1alpha1.ReasonUnhealthy)
	top.awaitNames("europe.plain.east", "web")

	t.Log("the loss of a region's server")
	america.server.Kill()
	top.awaitImages(v1alpha1.ReasonClusterUnreachable, `"tier:2"`)
}

func TestATopHostKeepsNothingThatARegionHasWithdrawn(t *testing.T) {
	top := newEnv(t)
	region := &env{t: t, dir: t.TempDir(), namespace: top.namespace, host: clusters.privateHost(t)}
	east, _ := region.attach("east", region.host).allowAll(), region.attach("west", region.host).allowAll()
	east.setValue("a", "confidential")
	east.setValue("gone", "old")
	region.serverArgs = []string{"--denial-grace-period=1s"}
	region.startEntries(entriesOf("name: a, clusters: [east], "+sourceNamed("a"),
		"name: gone, clusters: [east], "+sourceNamed("gone"),
		`name: both, clusters: [east, west], merge: AllClusters, fields: {from: "items.map(i, 'from-' + i.cluster)"}, `+
			sourceNamed("a")))
	top.attach("europe", region.host).allowAll()
	const value = "fields: {value: object.status.data.data.value}, "
	mirrorOf := func(name string) string {
		return "clusters: [europe], sourceResource: " +
			"{apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, namespace: NAMESPACE, name: " + name + "}"
	}
	top.startEntries(entriesOf("name: plain, "+mirrorOf("a"), "name: bare, dataOnly: true, "+value+mirrorOf("a"),
		"name: gone, "+value+mirrorOf("gone"),
		`name: merged, merge: AllClusters, fields: {value: "items[0].object.status.data.data.value"}, `+mirrorOf("a"),
		`name: second, projection: {include: [/status/fields]}, fields: {second: "object.status.fields.from[1]"}, `+
			mirrorOf("both")))
	for _, name := range []string{"plain", "gone", "merged", "second"} {
		top.awaitReason(name, v1alpha1.ReasonSynced)
	}
	top.awaitNames("bare", "gone", "merged", "plain", "second")

	east.deleteConfigMap("gone")
	assert.Nil(t, top.awaitReason("gone", v1alpha1.ReasonSourceNotFound).Status.Data)

	before := top.list(metav1.ListOptions{}).ResourceVersion
	require.NoError(t, east.Revoke(t.Context(), east.user))
	east.relay.Refuse() // The open watch would go on for a minute.
	require.NoError(t, east.relay.Pass())
	eventually(t, func(c *assert.CollectT) {
		shown := top.kubectl("get", "inputmirrors", "-o", "json")
		assert.NotContains(c, shown, "confidential")
		assert.NotContains(c, shown, "from-east")
	})
	top.awaitNames("bare", "gone", "merged", "plain", "second")
	_, err := top.mirrors().List(t.Context(),
		metav1.ListOptions{ResourceVersion: before, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	requireStatus(t, http.StatusGone, err)
}

func TestARegionsColdStartInAnOutageDeletesNothingAtTheTop(t *testing.T) {
	top := newEnv(t)
	top.allowTargets()
	region := &env{t: t, dir: t.TempDir(), namespace: top.namespace, host: clusters.privateHost(t)}
	east, other := region.attach("east", region.host).allowAll(), top.remote("other")
	east.share("a", "initial")
	east.share("goes", "initial")
	east.setValue("unshared", "initial")
	region.startEntries(entriesOf("name: $(name), clusters: [east], copyLabels: [share], " +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {}}"))
	top.attach("europe", region.host).allowAll()
	const shared = "clusters: [europe], target: {kind: ConfigMap, from: Fields}, sourceResource: {namespace: NAMESPACE, " +
		"apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, selector: {matchLabels: {share: 'true'}}}"
	top.startEntries(entriesOf("name: probe, clusters: [other], "+toConfigMap+sourceNamed("probe"),
		"name: top-$(name), fields: {value: object.status.data.data.value}, "+shared,
		"name: all, merge: AvailableClusters, fields: {value: 'string(size(items))'}, "+shared))
	plain, merged := top.awaitCopy("top-a", "initial"), top.awaitCopy("all", "2")
	region.awaitRoster("a", "goes", "unshared")

	east.relay.Refuse()
	requireKept := func() {
		top.await("top-a", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
			assert.Equal(c, v1alpha1.ReasonSourceNotSynced, synced(m).Reason)
			assert.Nil(c, m.Status.Data)
		})
		top.awaitReason("all", v1alpha1.ReasonSourceNotSynced)
		top.outlastDeletions(other)
		top.awaitNames("all", "probe", "top-a", "top-goes")
		top.requireUntouched(plain, merged)
	}
	t.Log("With its roster, the region lists the mirrors without their copied labels.")
	region.restart()
	requireKept()

	t.Log("Without it, the region lists none, and warns of that.")
	region.server.Kill()
	top.awaitReason("top-a", v1alpha1.ReasonClusterUnreachable)
	region.kubectl("delete", "configmaps", "--all", "--namespace="+region.server.Namespace)
	region.restart()
	requireKept()

	east.deleteConfigMap("goes")
	require.NoError(t, east.relay.Pass())
	top.awaitNoCopy("top-goes")
	top.awaitCopy("all", "1")
	top.awaitReason("top-a", v1alpha1.ReasonSynced)
	top.requireUntouched(plain)
}

func TestARegionsDeadClusterHoldsUpNoOtherItemOfATarget(t *testing.T) {
	top := newEnv(t)
	top.allowTargets()
	region := &env{t: t, dir: t.TempDir(), namespace: top.namespace, host: clusters.privateHost(t)}
	east, dead := region.attach("east", region.host).allowAll(), region.attach("dead", region.host).allowAll()
	dead.relay.Refuse()
	east.setValue("a", "initial")
	east.setValue("b", "private")
	unread := "name: dead-$(name), clusters: [dead], " +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {}}"
	region.startEntries(entriesOf(copyOf("a", ""), copyOf("b", ""), unread))
	region.awaitReason("b", v1alpha1.ReasonSynced)
	top.attach("europe", region.host).allowAll()
	top.startEntries(entriesOf("name: all, clusters: [europe], merge: AvailableClusters, " +
		`fields: {value: "items.map(i, i.object.status.data.data.value).join(',')"}, ` +
		"target: {kind: ConfigMap, from: Fields}, " +
		"sourceResource: {namespace: NAMESPACE, apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, selector: {}}"))
	top.awaitCopy("all", "initial,private")

	top.restart()
	east.setValue("a", "edited")
	top.awaitCopy("all", "edited,private")
	region.writeEntries(entriesOf(copyOf("a", ""), unread))
	top.awaitCopy("all", "edited")
}
