package client_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "example.io/inputmirror"

// goOffline runs the go command with the module cache alone.
func goOffline(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

func TestTheClientCompilesNoServerPackage(t *testing.T) {
	packages := strings.Fields(goOffline(t, ".", "list", "-deps", "./..."))
	require.Contains(t, packages, module+"/pkg/client/clientset/versioned/fake")
	for _, name := range packages {
		assert.NotRegexp(t, `^(k8s\.io/(apiserver|component-base)|go\.etcd\.io)(/|$)`, name)
		if strings.HasPrefix(name, module) {
			assert.Regexp(t, `^`+module+`/pkg/(apis|client)(/|$)`, name)
		}
	}
}

func TestAModuleOutsideTheCheckoutUsesTheClient(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/consumer")))
	// Our requirements stand in for "go mod tidy", which would need the network.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(checkout, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	goOffline(t, dir, "mod", "edit", "-module=example.com/consumer", "-require="+module+"@v0.0.0",
		"-replace="+module+"="+checkout)

	assert.Equal(t, "Unchecked blue\n", goOffline(t, dir, "run", "."))
}
