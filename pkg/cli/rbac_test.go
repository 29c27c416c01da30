package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestTheFleetsRoleCoversAllButSecrets(t *testing.T) {
	out, warnings, err := execute(t, newRBACCommand(), "--config", tempFile(t, header+`mirrors:
- {name: a, namespace: a, clusters: [joined], sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: a, name: a}}
- {name: b, namespace: a, clusters: [other], sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: b, name: b}}
- {name: e.$(cluster), namespace: a, clusters: [joined, {name: other, apiVersion: old.example.io/v1}],
   sourceResource: {apiVersion: new.example.io/v1, kind: Route, namespace: a, name: e}}
- {name: c, namespace: a, clusters: [joined], allowSecret: true,
   sourceResource: {apiVersion: v1, kind: Secret, namespace: a, name: c}}
- {name: d.$(cluster).$(name), namespace: a, clusterSelector: {matchLabels: {env: prod}},
   sourceResource: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, namespace: a, selector: {}}}
grants:
- name: teams
  namespaceSelector: {}
  clusterSelector: {matchLabels: {env: test}}
  resources:
  - {kinds: [Service, Secret], namespaces: [$(mirrorNamespace)]}
  - {group: cert-manager.io, kinds: ["*"], namespaces: [certificates]}
`))
	require.NoError(t, err)
	var role rbacv1.ClusterRole
	require.NoError(t, yaml.UnmarshalStrict([]byte(out), &role))
	var rules []string
	for _, rule := range role.Rules {
		assert.Equal(t, []string{"list", "watch"}, rule.Verbs)
		rules = append(rules, rule.APIGroups[0]+"/"+rule.Resources[0]+" "+strings.Join(rule.ResourceNames, ","))
	}
	assert.Equal(t, "mirror-remote-reader", role.Name)
	assert.Equal(t, []string{"/configmaps a,b", "/services ", "cert-manager.io/* ",
		"gateway.networking.k8s.io/gateways ", "new.example.io/routes e", "old.example.io/routes e"}, rules)
	assert.Contains(t, warnings, "Secrets are left out")
}

func TestRBACRefusesWhatItWouldGetWrong(t *testing.T) {
	const wildcard = `grants: [{name: g, namespaces: [a], clusterSelector: {}, resources: [{kinds: ["*"]}]}]`
	for _, test := range []struct{ text, flag, want string }{
		{entryOf("apps/v1", "Deploymnet"), "--namespace=a", "Deploymnet.apps is no kind of Kubernetes"},
		{wildcard, "--namespace=a", "--kubeconfig"},
		{strings.Replace(wildcard, "*", "ConfigMpa", 1), "--namespace=a", "ConfigMpa is no kind of Kubernetes"},
		{entryOf("v1", "Pod"), "--context=no-such-context", `no context "no-such-context"`},
		{entryOf("v1", "Pod"), "--user=a", "need --cluster"},
		{entryOf("v1", "Pod"), "--cluster=east", "--context, or --service-account"},
	} {
		out, _, err := execute(t, newRBACCommand(), "--config", tempFile(t, header+test.text), test.flag)
		assert.ErrorContains(t, err, test.want)
		assert.Empty(t, out)
	}
}

// These are the two commands of the example's check.sh.
func TestTheExampleFleetIsValidAndHasItsRights(t *testing.T) {
	const config = "../../examples/fleet/config"
	_, _, err := execute(t, newValidateCommand(), "--alone", "--config", config)
	require.NoError(t, err)
	out, _, err := execute(t, newRBACCommand(), "--config", config)
	require.NoError(t, err)
	committed, err := os.ReadFile("../../examples/fleet/remotes/reader.yaml")
	require.NoError(t, err)
	assert.Equal(t, out, string(committed))
}
