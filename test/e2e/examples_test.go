package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

// startExample runs a program as a user who may read the test's mirrors.
func (e *env) startExample(binary string) *testbed.Process {
	e.t.Helper()
	user, config := e.newUser()
	require.NoError(e.t, e.host.Grant(e.t.Context(), user, e.namespace,
		testbed.ReadRule(v1alpha1.GroupName, "inputmirrors")))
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

func TestTheControllerExampleLogsEachState(t *testing.T) {
	binary := buildProgram(t, "examples/controller")
	e := newEnv(t)
	east := e.startSynced("settings")
	program := e.startExample(binary)
	awaitOutput(t, program, `has data.*state="Live".*initial`)

	east.relay.Refuse()
	awaitOutput(t, program, `has data.*state="Stale".*initial`)
	e.restart()
	awaitOutput(t, program, `is unknown.*name="settings"`)
	east.deleteConfigMap("settings")
	require.NoError(t, east.relay.Pass())
	awaitOutput(t, program, `is gone.*name="settings"`)
	assert.NotContains(t, program.Log(), "forbidden")
}
