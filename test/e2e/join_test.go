package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// joining is a host that reads ConfigMaps, and a kubeconfig for join and leave.
type joining struct {
	*env

	east *remote
	// name is the cluster's. It is the test's own, since the remote is shared.
	name string
}

func newJoining(t *testing.T) *joining {
	e := newEnv(t)
	j := &joining{env: e, east: e.remote("east"), name: e.namespace}
	down := j.east.AnonymousConfig()
	down.Host = "https://" + j.east.relay.Address()
	j.east.relay.Refuse()
	reader, err := j.east.UserConfig(j.east.user)
	require.NoError(t, err)
	require.NoError(t, testbed.WriteContexts(filepath.Join(e.dir, "contexts"), "host", map[string]*rest.Config{
		"host": e.host.Admin, "east": j.east.Admin, "west": e.remote("west").Admin, "down": down, "reader": reader,
	}))

	j.east.setValue("settings", "initial")
	e.grantConfigMaps()
	e.grantServer(testbed.ReadRule("", "secrets"))
	j.declare("settings")
	e.run("--config-namespace=" + e.namespace)
	return j
}

func (j *joining) declare(names ...string) {
	text := "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\nmirrors:\n"
	for _, name := range names {
		text += strings.NewReplacer("NAMESPACE", j.namespace, "settings", name).Replace(
			"- {name: settings.$(cluster), namespace: NAMESPACE, clusterSelector: {matchLabels: {env: prod}}, " + settingsOf +
				"}\n")
	}
	j.applyConfigMap("mirrors", text)
}

func (j *joining) try(verb string, args ...string) (string, error) {
	j.t.Helper()
	args = append([]string{verb, j.name, "--kubeconfig=" + filepath.Join(j.dir, "contexts"),
		"--namespace=" + j.namespace}, args...)
	out, err := exec.CommandContext(j.t.Context(), serverBinary, args...).CombinedOutput()
	assert.NotRegexp(j.t, `eyJ|ZXlK|PRIVATE KEY|kubeconfig: |password`, string(out), "a credential is printed")
	return string(out), err
}

func (j *joining) must(verb string, args ...string) string {
	j.t.Helper()
	out, err := j.try(verb, args...)
	require.NoError(j.t, err, out)
	return out
}

func (j *joining) fails(want, verb string, args ...string) {
	j.t.Helper()
	out, err := j.try(verb, args...)
	assert.Error(j.t, err, out)
	assert.Regexp(j.t, want, out)
}

// leftovers names the objects of the join, on both sides.
func (j *joining) leftovers() (names []string) {
	for _, side := range []*remote{j.east, j.hostAsRemote("host")} {
		for name := range strings.FieldsSeq(side.kubectl("get", "-A", "-l", "mirror.example.io/join", "-o", "name",
			"configmaps,secrets,serviceaccounts,deployments,roles,rolebindings,clusterroles,clusterrolebindings")) {
			if strings.Contains(name, j.name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (j *joining) secretOn(cluster *testbed.Cluster) *corev1.Secret {
	secrets, err := cluster.Client.CoreV1().Secrets("").
		List(j.t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelRenew})
	require.NoError(j.t, err)
	for i := range secrets.Items {
		if strings.Contains(secrets.Items[i].Name, j.name) {
			return &secrets.Items[i]
		}
	}
	require.FailNow(j.t, "there is no Secret")
	return nil
}

// ageToken makes the token that holder has from issuer half used. It returns the Secret, and a wait for its renewal.
func (j *joining) ageToken(holder, issuer *testbed.Cluster) (aged *corev1.Secret, awaitRenewal func()) {
	secret := j.secretOn(holder)
	tokenIn := func(secret *corev1.Secret) string {
		config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
		require.NoError(j.t, err)
		return config.BearerToken
	}
	old, err := issuer.Redate(tokenIn(secret), time.Now().Add(-time.Hour), time.Now().Add(time.Hour))
	require.NoError(j.t, err)
	secret.Data["kubeconfig"] = []byte(strings.Replace(string(secret.Data["kubeconfig"]), tokenIn(secret), old, 1))
	_, err = holder.Client.CoreV1().Secrets(secret.Namespace).Update(j.t.Context(), secret, metav1.UpdateOptions{})
	require.NoError(j.t, err)
	return secret, func() {
		eventually(j.t, func(c *assert.CollectT) { assert.NotEqual(c, old, tokenIn(j.secretOn(holder))) })
	}
}

func TestJoinAndLeave(t *testing.T) {
	j := newJoining(t)
	mirror := "settings." + j.name
	j.fails(`no context "nowhere" for the remote`, "join", "--context=nowhere")
	j.fails(`remote \(context down\) cannot be reached.*refused; check --context`, "join", "--context=down")
	j.fails(`remote \(context reader\) refused.*forbidden`, "join", "--context=reader", "--labels=env=prod")
	j.fails(`has no mirror-apiserver`, "join", "--context=host", "--host-context=east", "--namespace=")
	j.fails(`--labels`, "join", "--context=east", "--labels=a b=c")
	assert.Regexp(t, `(?s)resourceNames:\s+- settings.*kind: Secret`,
		j.must("join", "--context=east", "--labels=env=prod", "--dry-run"))
	assert.Empty(t, j.leftovers())

	t.Log("An address that the server cannot reach is named, and a second run finishes.")
	j.fails(`ClusterUnreachable: connection refused\n.*--server`, "join", "--context=east", "--labels=env=prod",
		"--server=https://"+j.east.relay.Address(), "--timeout=8s")
	assert.Contains(t, j.must("join", "--context=east", "--server="), "is connected")
	j.awaitValue(mirror, "initial")
	assert.Contains(t, j.metricsOf(j.server), `mirror_cluster_credential_expiry_timestamp_seconds{remote="`+j.name+`"}`)
	j.fails("another cluster", "join", "--context=west")
	j.fails("another cluster", "leave", "--context=west")
	twin := *j
	twin.name += "-twin"
	twin.fails("already joined as "+j.name+"; check --context", "join", "--context=east")
	assert.Empty(t, twin.leftovers())
	j.fails("already declares", "join", "--context=east", "--namespace=default")
	assert.Contains(t, j.must("leave", "--context=east", "--namespace=default"), "nothing")

	t.Log("The rights follow the entries, and stay while a unit is rejected.")
	rules := func() []rbacv1.PolicyRule {
		roles, err := j.east.Client.RbacV1().Roles(j.namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, roles.Items, 1)
		return roles.Items[0].Rules
	}
	j.east.setValue("second", "second")
	j.declare("second")
	j.awaitReason("second."+j.name, v1alpha1.ReasonForbidden)
	assert.Contains(t, j.must("join", "--context=east"),
		fmt.Sprintf("Added the right to read configmaps named \"second\" in %s.\n"+
			"Removed the right to read configmaps named \"settings\" in %[1]s.\n", j.namespace))
	want := []rbacv1.PolicyRule{{
		Verbs: []string{"list", "watch"}, APIGroups: []string{""}, Resources: []string{"configmaps"},
		ResourceNames: []string{"second"},
	}}
	assert.Equal(t, want, rules())
	j.applyConfigMap("mirrors", "a typo")
	assert.Contains(t, j.must("join", "--context=east"), "no right is taken away")
	assert.Equal(t, want, rules())
	j.declare("second")

	t.Log("A wildcard in a grant gives no right to Secrets.")
	j.applyConfigMap("grants", configuration{}.text(t)+`grants: [{name: all, clusterSelector: {},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+j.namespace+`}},
  resources: [{group: "*", kinds: ["*"], namespaces: [$(mirrorNamespace)]}]}]`)
	j.must("join", "--context=east")
	assert.Regexp(t, "configmaps.*deployments", fmt.Sprint(rules()))
	assert.NotRegexp(t, `secrets|nodes|\[\*]`, fmt.Sprint(rules()))
	j.kubectl("delete", "configmap", "grants")

	t.Log("The server renews the token.")
	_, awaitRenewal := j.ageToken(j.host, j.east.Cluster)
	j.restart()
	awaitRenewal()
	j.east.setValue("second", "renewed")
	j.awaitValue("second."+j.name, "renewed")

	j.kubectl("delete", "configmap", "mirrors")
	assert.Equal(t, "Cluster "+j.name+" has left.\n", j.must("leave", "--context=east"))
	assert.Empty(t, j.leftovers())
	assert.Empty(t, j.kubectl("get", "mirrorclusters", "-o", "name"))
	assert.Contains(t, j.must("leave", "--context=east"), "nothing")
}

func TestJoinWithAnAgent(t *testing.T) {
	j := newJoining(t)
	j.fails("give --image", "join", "--context=east", "--agent")
	assert.Empty(t, j.leftovers())
	j.fails(`not connected.*\n.*logs deployment/`, "join", "--context=east", "--agent", "--image=agent:1", "--timeout=1s",
		"--labels=env=prod", "--image-pull-secret=pull")

	// There is no kubelet, so this does what the Deployment would.
	secret, awaitRenewal := j.ageToken(j.east.Cluster, j.host)
	assert.Equal(t, "agent:1 pull "+secret.Name, j.east.kubectl("get", "deployment", secret.Name, "-n", secret.Namespace,
		"-o", "jsonpath={..image} {..imagePullSecrets[*].name} {..serviceAccountName}"))
	own, err := j.east.ServiceAccountConfig(t.Context(), secret.Namespace, secret.Name)
	require.NoError(t, err)
	require.NoError(t, testbed.WriteKubeconfig(j.east.kubeconfig, own))
	writeFile(t, filepath.Join(j.dir, "mounted"), string(secret.Data["kubeconfig"]))
	awaitOutput(t, j.startAgent(j.name, j.host.Admin, j.remotes[1]), "HTTP 409.*another cluster")
	j.runAgent("--name="+string(secret.Data["name"]), "--host-kubeconfig="+filepath.Join(j.dir, "mounted"),
		"--kubeconfig="+j.east.kubeconfig, "--host-kubeconfig-secret="+secret.Namespace+"/"+secret.Name)
	j.awaitValue("settings."+j.name, "initial")
	assert.Contains(t, connected(j.awaitConnected(j.name, v1alpha1.ReasonConnected)).Message, "The token lasts 120m")
	awaitRenewal()

	assert.Contains(t, j.must("join", "--context=east"), "is connected")
	j.must("join", "--context=east", "--agent=false", "--timeout=0")
	assert.NotRegexp(t, "deployment|clusterrole", j.leftovers())
	j.must("leave", "--host-only")
	j.awaitNames()
	j.applyConfigMap("mirrors", "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\nmirrors:\n"+
		strings.ReplaceAll("- {name: pinned, namespace: NAMESPACE, clusters: ["+j.name+"], "+settingsOf+"}",
			"NAMESPACE", j.namespace))
	assert.Regexp(t, "keep its data until you change them: "+j.namespace+"/pinned", j.must("leave", "--context=east"))
	assert.Empty(t, j.leftovers())
}

func TestACRDInTheServersGroupIsNamed(t *testing.T) {
	j := newJoining(t)
	require.NoError(t, j.host.Grant(t.Context(), testbed.ServerUser, "",
		testbed.ReadRule("apiextensions.k8s.io", "customresourcedefinitions")))
	j.hostAsRemote("host").apply(fmt.Sprintf(schemalessCRD, v1alpha1.GroupName, "Clash", "clashes"))
	defer j.kubectl("delete", "crd", "clashes.mirror.example.io")
	const cure = "kubectl delete crd clashes.mirror.example.io"
	j.fails(cure, "join", "--context=east")
	j.restart()
	awaitOutput(t, j.server.Process, cure)
}
