package e2e

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	rolloutRecipe = "Wait for a rollout on every cluster"
	searchRecipe  = "Find an image, and what is unhealthy"
	addressRecipe = "List every load balancer address"
	bundleRecipe  = "Join every cluster's CA"
)

func recipe(t *testing.T, heading, language string) []string {
	page := map[string]string{rolloutRecipe: "rollouts", "Make Flux wait": "rollouts", searchRecipe: "search"}[heading]
	return codeBlocks(t, "docs/guides/"+cmp.Or(page, "merging")+".md", heading, language)
}

// deploy sets the image of a Deployment of two replicas. No controller runs, so its status stays as it was.
func (r *remote) deploy(namespace, image string) {
	require.NoError(r.t, r.EnsureNamespace(r.t.Context(), namespace))
	r.in(namespace).apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2,
  selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: "` + image + `"}]}}}}`)
}

func (r *remote) reportReady(namespace string, replicas int) {
	generation := r.in(namespace).kubectl("get", "deployment/web", "-o", "jsonpath={.metadata.generation}")
	r.in(namespace).kubectl("patch", "deployment/web", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status": {"observedGeneration": %s, "replicas": 2, "updatedReplicas": 2, "readyReplicas": %d,
		"availableReplicas": %[2]d, "conditions": [{"type": "Available", "status": "True"},
		{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`, generation, replicas))
}

func (r *remote) in(namespace string) *remote {
	view := *r
	view.namespace = namespace
	return &view
}

func (e *env) awaitHealth(name, reason string) *v1alpha1.InputMirror {
	e.t.Helper()
	return e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		healthy := condition(m.Status.Conditions, v1alpha1.ConditionHealthy)
		assert.Equal(c, reason, healthy.Reason, healthy.Message)
	})
}

func TestTheRecipesOfComputedStatus(t *testing.T) {
	render := buildProgram(t, "test/chart/render")
	t.Parallel()
	clusters.borrowHost(t) // Unused, but the pool is what limits how many tests run at once.
	e := &env{t: t, dir: t.TempDir(), namespace: "fleet", host: clusters.privateHost(t)}
	require.NoError(t, e.host.EnsureNamespace(t.Context(), e.namespace))
	east, west := e.remote("east"), e.remote("west")
	e.remotes = nil
	// The remotes are shared, and a test may run twice.
	unique := strings.NewReplacer("namespace: web", "namespace: web-"+rand.String(8), "namespace: ingress",
		"namespace: ingress-"+rand.String(8))
	web, ingress := unique.Replace("namespace: web")[len("namespace: "):],
		unique.Replace("namespace: ingress")[len("namespace: "):]
	for r, address := range map[*remote]string{east: `"ip": "192.0.2.9"`, west: `"hostname": "1.example.com"`} {
		r.deploy(web, "web:1")
		r.reportReady(web, 2)
		t.Cleanup(func() { _, _ = r.Kubectl(context.Background(), "delete", "deployment/web", "-n", web) })
		require.NoError(t, r.EnsureNamespace(t.Context(), ingress))
		r.in(ingress).kubectl("create", "configmap", "kube-root-ca.crt", "--from-literal=ca.crt="+r.name)
		r.in(ingress).kubectl("create", "service", "loadbalancer", "gateway", "--tcp=443")
		r.in(ingress).kubectl("patch", "service/gateway", "--subresource=status", "-p",
			`{"status": {"loadBalancer": {"ingress": [{`+address+`}]}}}`)
	}
	entries := `clusters:
- {name: east, kubeconfig: east.kubeconfig, labels: {env: prod, region: us}}
- {name: west, kubeconfig: west.kubeconfig, labels: {env: prod, region: eu}}
mirrors:
`
	for _, heading := range []string{rolloutRecipe, searchRecipe, addressRecipe, bundleRecipe} {
		entries += unique.Replace(recipe(t, heading, "yaml")[0])
	}
	e.startEntries(entries)
	try := func(script string) (string, error) { return e.host.Shell(t.Context(), e.dir, e.withPlugin(script)) }
	run := func(heading string, command int) string {
		out, err := try(recipe(t, heading, "sh")[command])
		require.NoError(t, err)
		return out
	}
	requireNoRollout := func(reason string) {
		t.Helper()
		e.awaitHealth("web.west", reason)
		_, err := try(strings.Replace(recipe(t, rolloutRecipe, "sh")[0], "10m", "0", 1))
		require.Error(t, err)
		byExpression, byDefault := e.askFlux(t)
		require.False(t, byExpression)
		require.Equal(t, reason == v1alpha1.ReasonHealthy, byDefault)
	}
	helm := func() (string, error) {
		return try(render + " <<'EOF'\n" + recipe(t, "Read it in Helm", "gotemplate")[0] + "EOF")
	}
	const addresses = `["1.example.com","192.0.2.9"]`

	e.awaitHealth("web.east", v1alpha1.ReasonHealthy)
	requireNoRollout(v1alpha1.ReasonHealthy)
	west.deploy(web, "web:2")
	requireNoRollout(v1alpha1.ReasonGenerationNotObserved)
	west.reportReady(web, 0)
	requireNoRollout(v1alpha1.ReasonInProgress)
	e.awaitHealth("app.west."+web+".web", v1alpha1.ReasonInProgress)
	assert.Regexp(t, `^NAME.*HEALTHY.*\napp\.west\.web-\w+\.web .* False .*\nweb.west .*\n$`, run(searchRecipe, 0))
	assert.Regexp(t, `\napp\.west\.web-`, run(searchRecipe, 1))
	assert.NotContains(t, run(searchRecipe, 1), "east")
	assert.Regexp(t, `<merged>.* addresses=1.example.com,`, e.kubectl("get", "im/addresses", "-o", "wide"))
	east.deploy(web, "web:2")
	east.reportReady(web, 2)
	west.reportReady(web, 2)
	run(rolloutRecipe, 0)
	byExpression, _ := e.askFlux(t)
	assert.True(t, byExpression)
	assert.Equal(t, "east\nwest\n", run(bundleRecipe, 0))

	policy := filepath.Join(e.dir, "policy.yaml")
	writeFile(t, policy, recipe(t, "Read it in an admission policy", "yaml")[0])
	e.kubectl("apply", "-f", policy)
	admits := func(address string) error {
		_, err := try(`kubectl -n fleet create --dry-run=server -f - <<< '{"apiVersion": "v1", "kind": "ConfigMap",
			"metadata": {"name": "a", "labels": {"upstream": "true"}}, "data": {"address": "` + address + `"}}'`)
		return err
	}
	eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, admits("192.0.2.1"), "no cluster has this address") })

	t.Log("An outage passes no rollout, and shortens no list.")
	west.relay.Refuse()
	requireNoRollout(v1alpha1.ReasonClusterUnreachable)
	e.awaitReason("addresses", v1alpha1.ReasonClusterUnreachable)
	assert.Equal(t, addresses, run(addressRecipe, 0))
	assert.NoError(t, admits("1.example.com"))
	rendered, err := helm()
	require.NoError(t, err)
	assert.Contains(t, rendered, "allow: "+addresses)

	t.Log("Nor does a cold start in it.")
	e.restart()
	assert.Nil(t, e.get("addresses").Status.Data)
	assert.Regexp(t, `\napp\.west\.web-`, run(searchRecipe, 1))
	_, err = helm()
	assert.ErrorContains(t, err, "the addresses are not known")
	require.NoError(t, west.relay.Pass())
	e.awaitReason("addresses", v1alpha1.ReasonSynced)
	assert.Equal(t, addresses, run(addressRecipe, 0))
}
