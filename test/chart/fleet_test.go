package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Neither Flux nor Argo CD runs here. This builds each path that they are given, as they do.
func TestEachToolOfTheExampleFleetAppliesAllOfIt(t *testing.T) {
	kubectl := strings.Split(output(t, "../../hack/controlplane/locate.sh"), "\n")[2]
	for _, tool := range []string{"flux", "argocd"} {
		files, err := filepath.Glob("../../examples/fleet/" + tool + "/*.yaml")
		require.NoError(t, err)
		applied := objects{}
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			objects{}.add(t, string(text))
			for _, path := range regexp.MustCompile(`path: (\S+)`).FindAllStringSubmatch(string(text), -1) {
				applied.add(t, output(t, kubectl, "kustomize", "../../"+path[1]))
			}
		}
		assert.Contains(t, applied["Deployment/mirror-system/mirror-apiserver"], "image: registry.example.com/", tool)
		assert.Contains(t, applied["Namespace//mirror-system"], "Prune=false", tool)
		for _, key := range []string{
			"CustomResourceDefinition//mirrordefinitions.config.mirror.example.io", "ClusterRole//mirror-remote-reader",
			"ConfigMap/mirror-system/platform", "ConfigMap/mirror-system/teams",
		} {
			assert.Contains(t, applied, key, tool)
		}
	}
}
