package e2e

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const configHeader = `apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorConfiguration
`

func TestValidateAcceptsAGoodConfigurationOffline(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "mirrors.yaml")
	writeFile(t, path, configHeader+`
clusters:
- {name: east, kubeconfig: absent.kubeconfig}
mirrors:
- {name: a, namespace: team, clusters: [east], `+
		`sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}}
`)

	output, code := validate(t, path)
	assert.Zero(t, code, output)
}

func TestValidateNamesAMissingFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "absent.yaml")

	output, code := validate(t, path)
	assert.Equal(t, 1, code)
	assert.Contains(t, output, path)
}

func TestValidateReportsAllErrorsAtOnce(t *testing.T) {
	t.Parallel()

	output, code := validate(t, writeBadConfiguration(t))
	assert.Equal(t, 1, code)
	assertAllErrorsReported(t, output)
}

func TestStartReportsAllErrorsAtOnce(t *testing.T) {
	e := newEnv(t)
	e.prepareServer("--config=" + writeBadConfiguration(t))
	require.NoError(t, e.server.Launch())

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var exit *exec.ExitError
	require.ErrorAs(t, e.server.Wait(ctx), &exit)
	assert.Positive(t, exit.ExitCode())
	assertAllErrorsReported(t, e.server.Log())
}

// writeBadConfiguration returns a directory with errors of several sorts, in two files.
func writeBadConfiguration(t *testing.T) string {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "first.yaml"), configHeader+`clusters:
- {name: east, kubeconfig: east.kubeconfig}
mirrors:
- {name: a, namespace: team, clusters: [east], sourceResource: {apiVersion: v1, namespace: apps, name: a}}
- {name: b, namespace: team, clusters: [nowhere], `+
		`sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: b}}
`)
	writeFile(t, filepath.Join(dir, "second.yaml"), configHeader+`mirrors:
- {name: c, namespace: team, clusters: [east], sourceResource: {apiVersion: v1, kind: Secret, namespace: apps, name: c}}
- {name: d, namespace: team, clusters: [east], `+
		`sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: d}, typo: 1}
`)
	return dir
}

func assertAllErrorsReported(t *testing.T, output string) {
	t.Helper()
	for _, want := range []string{
		"first.yaml:6: mirrors[0].sourceResource.kind: Required value",
		"first.yaml:7: mirrors[1].clusters[0]",
		"second.yaml:4: mirrors[0].allowSecret",
		"second.yaml:5: mirrors[1].typo",
	} {
		assert.Contains(t, output, want)
	}
}
