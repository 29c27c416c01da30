package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryConfigurationInTheDocsIsValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	found := map[string]int{}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			if strings.Contains(block[1], "\nkind: MirrorConfiguration") {
				path := filepath.Join(t.TempDir(), "example.yaml")
				writeFile(t, path, block[1])
				output, code := validate(t, path)
				assert.Zero(t, code, "%s: %s", page, output)
				found[filepath.Base(page)]++
			}
		}
	}
	assert.GreaterOrEqual(t, found["fleet.md"], 2)
	assert.Positive(t, found["connecting.md"])
}
