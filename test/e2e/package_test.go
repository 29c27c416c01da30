package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// buildRelease returns a directory with what "make dist" gives for this platform, and the archive unpacked.
func buildRelease(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", `
go run ./hack/dist -version=v1.2.3 -out="$0" 2>&1 | grep -q 'the release is v1.2.3, but'
go run ./hack/dist -version=v1.2.3-rc -platforms=`+runtime.GOOS+"/"+runtime.GOARCH+` -out="$0"
cd "$0"
tar -xzf mirror-apiserver_*.tar.gz
ln -s mirror-apiserver kubectl-mirror`, dir)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dir
}

func TestTheProgramOfARelease(t *testing.T) {
	dir := buildRelease(t)
	e := newEnv(t)
	e.program = filepath.Join(dir, "mirror-apiserver")
	e.startSynced("settings", "second", "other")
	run := func(t *testing.T, script string) string {
		out, err := e.host.Shell(t.Context(), dir, "PATH=$PWD:$PATH\n"+script)
		require.NoError(t, err)
		return out
	}
	assert.Contains(t, run(t, "kubectl mirror --version"), "v1.2.3")
	assert.Contains(t, run(t, "kubectl mirror wait settings -n "+e.namespace), "1 of 1 done")

	t.Run("checksums and the krew manifest match it", func(t *testing.T) {
		assert.Regexp(t, `^(\S+: OK\n){4}$`, run(t, "shasum -a 256 -c checksums.txt"))
		var manifest struct {
			Spec struct {
				Platforms []struct{ URI, SHA256, Bin string }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(run(t, "cat mirror.yaml")), &manifest))
		require.Len(t, manifest.Spec.Platforms, 1)
		own := manifest.Spec.Platforms[0]
		assert.Contains(t, run(t, "cat checksums.txt"), own.SHA256+"  "+filepath.Base(own.URI))
		assert.FileExists(t, filepath.Join(dir, own.Bin))
	})
	t.Run("the charts are whole", func(t *testing.T) {
		artifacts, err := filepath.Abs("../../artifacts")
		require.NoError(t, err)
		assert.Empty(t, run(t, `mkdir charts; for chart in *.tgz; do tar -xzf "$chart" -C charts; done
diff -r charts/mirror-apiserver '`+artifacts+`/chart'; diff -r charts/mirror-agent '`+artifacts+`/agent-chart'`))
	})
	t.Run("the shell completes it", func(t *testing.T) {
		assert.Contains(t, run(t, "mirror-apiserver completion bash"), "__start_mirror-apiserver")
		for typed, want := range map[string]string{
			"wa": `wait\t.*`, "wait --mi": `--min\t.*`, "join east --context ''": "default",
			"wait -n " + e.namespace + " se": "second\nsettings", "leave ea": "east", "wait -n " + e.namespace: e.namespace,
			"wait -n " + e.namespace + " second se": "settings",
		} {
			assert.Regexp(t, "^"+want+"\n:4\n", run(t, "mirror-apiserver __complete "+typed), typed)
			assert.Regexp(t, "^"+want+"\n:4\n", run(t, "kubectl __complete mirror "+typed+" 2>/dev/null"), typed)
		}
	})
}
