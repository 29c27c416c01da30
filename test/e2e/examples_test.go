package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// buildProgram comes before newEnv, so that no host is held while it compiles.
func buildProgram(t *testing.T, directory string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(directory))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".")
	cmd.Dir, cmd.Env = filepath.Join("../..", directory), append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// startExample runs a program as a user who may read the test's mirrors, and do what the rules allow.
func (e *env) startExample(binary string, rules ...rbacv1.PolicyRule) *testbed.Process {
	e.t.Helper()
	user, config := e.newUser()
	for _, rule := range append(rules, testbed.ReadRule(v1alpha1.GroupName, "inputmirrors")) {
		require.NoError(e.t, e.host.Grant(e.t.Context(), user, e.namespace, rule))
	}
	kubeconfig := filepath.Join(e.dir, "example.kubeconfig")
	require.NoError(e.t, testbed.WriteKubeconfig(kubeconfig, config))
	program, err := testbed.StartProcess(filepath.Join(e.dir, "example.log"), binary, "--kubeconfig="+kubeconfig,
		"--namespace="+e.namespace)
	require.NoError(e.t, err)
	e.t.Cleanup(func() {
		program.Kill()
		if e.t.Failed() {
			e.t.Logf("example log:\n%s", program.Log())
		}
	})
	return program
}

func awaitOutput(t *testing.T, program *testbed.Process, pattern string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, pattern, program.Log()) })
}

func TestTheInformerExamplePrintsEachState(t *testing.T) {
	binary := buildProgram(t, "examples/informer")
	e := newEnv(t)
	east := e.startSynced("settings")
	program := e.startExample(binary)
	awaitOutput(t, program, `settings Live map\[value:initial\]`)

	east.relay.Refuse()
	awaitOutput(t, program, `settings Stale map\[value:initial\]`)
	e.writeConfig(east.configMapMirror("settings"), east.configMapMirror("new"))
	awaitOutput(t, program, `new Unknown\n`)
	east.deleteConfigMap("settings")
	require.NoError(t, east.relay.Pass())
	awaitOutput(t, program, `settings Absent\n`)
	e.writeConfig(east.configMapMirror("new"))
	awaitOutput(t, program, `settings removed\n`)

	assert.NoError(t, program.Terminate(t.Context()))
}

func TestTheControllerExampleKeepsAConfigMap(t *testing.T) {
	binary := buildProgram(t, "examples/configmap-controller")
	e := newEnv(t)
	east := e.remote("east")
	for _, name := range []string{"settings", "taken", "unlabelled"} {
		east.setValue(name, "initial")
	}
	east.kubectl("create", "secret", "generic", "password", "--from-literal=value=hidden")
	e.kubectl("create", "configmap", "taken", "--from-literal=value=theirs")
	wanted := map[string]string{"example.io/configmap": "true"}
	settings := east.configMapMirror("settings").withLabels(wanted)
	secret := east.mirrorOf("v1", "Secret", "password").withLabels(wanted)
	secret.AllowSecret = true
	others := []mirror{east.configMapMirror("taken").withLabels(wanted), east.configMapMirror("unlabelled"), secret}
	e.start(append(others, settings)...)
	program := e.startExample(binary, rbacv1.PolicyRule{
		APIGroups: []string{
			"",
		},
		Resources: []string{"configmaps"},
		Verbs:     []string{"list", "watch", "create", "update", "delete"},
	})

	read := func(c require.TestingT, name string) *corev1.ConfigMap {
		configMap, err := e.host.Client.CoreV1().ConfigMaps(e.namespace).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		require.NoError(c, err)
		return configMap
	}
	awaitCopy := func(name, value string) (configMap *corev1.ConfigMap) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			configMap = read(c, name)
			require.NotNil(c, configMap)
			assert.Equal(c, map[string]string{"value": value}, configMap.Data)
		})
		return configMap
	}

	t.Log("It follows the source, and undoes an edit of the copy.")
	awaitCopy("settings", "initial")
	east.kubectl("patch", "configmap", "settings", "--patch", `{"data":{"value":"second"},"binaryData":{"blob":"AAE="}}`)
	assert.Equal(t, []byte{0, 1}, awaitCopy("settings", "second").BinaryData["blob"])
	e.kubectl("patch", "configmap", "settings", "--patch", `{"data":{"extra":"edit"}}`)
	before := awaitCopy("settings", "second")
	awaitOutput(t, program, `not ours.*name="taken"`)
	awaitOutput(t, program, `another kind.*name="password"`)

	t.Log("It writes nothing while the mirror is stale, then unknown after a restart, then live again.")
	east.relay.Refuse()
	e.awaitReason("settings", v1alpha1.ReasonClusterUnreachable)
	seen := len(program.Log())
	e.restart()
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, `is unknown.*name="settings"`, program.Log()[seen:]) })
	assert.Equal(t, before, read(t, "settings"))
	require.NoError(t, east.relay.Pass())
	e.awaitValue("settings", "second")

	t.Log("It deletes its own ConfigMap with the source, and no other.")
	east.deleteConfigMap("taken")
	e.awaitReason("taken", v1alpha1.ReasonSourceNotFound)
	assert.Equal(t, before, read(t, "settings"))
	east.deleteConfigMap("settings")
	eventually(t, func(c *assert.CollectT) { assert.Nil(c, read(c, "settings")) })
	awaitCopy("taken", "theirs")

	t.Log("It keeps a ConfigMap whose entry is removed, and takes a name that becomes free.")
	east.setValue("settings", "back")
	before = awaitCopy("settings", "back")
	e.writeConfig(others...)
	e.awaitNames("password", "taken", "unlabelled")
	east.setValue("taken", "ours")
	e.awaitValue("taken", "ours")
	e.kubectl("delete", "configmap", "taken")
	awaitCopy("taken", "ours")
	assert.Equal(t, before, read(t, "settings"))
	assert.Nil(t, read(t, "unlabelled"))
	assert.Nil(t, read(t, "password"))
	assert.NotContains(t, program.Log(), "forbidden")
}
