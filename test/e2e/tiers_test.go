package e2e

import (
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
