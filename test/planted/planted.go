// Package planted builds copies of the server that have a bug, to show that a checker finds it.
package planted

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Bug is one change to a file of the server.
type Bug struct{ file, from, to string }

// Replace returns the Bug that replaces the one occurrence of a text. The path is from the module's root.
func Replace(file, from, to string) Bug { return Bug{file, from, to} }

// Overlay returns the value of the go command's -overlay that plants the bug.
func (b Bug) Overlay(t *testing.T) string {
	module, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	require.NoError(t, err)
	original := filepath.Join(filepath.Dir(string(module)), b.file)
	text, err := os.ReadFile(original)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(text), b.from), "%s must hold %q once; update the bug", b.file, b.from)

	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(changed, []byte(strings.Replace(string(text), b.from, b.to, 1)), 0o600))
	description, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, description, 0o600))
	return overlay
}
