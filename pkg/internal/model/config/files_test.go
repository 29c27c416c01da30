package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(t *testing.T, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
}

func TestADirectoryGivesItsConfigurationFilesOnly(t *testing.T) {
	path := &Path{Name: t.TempDir(), MaxBytes: DefaultMaxBytes}
	_, err := path.Load()
	require.ErrorContains(t, err, "has no *.yaml")

	write(t, filepath.Join(path.Name, "a.yml"), clean)
	for _, other := range []string{"east.kubeconfig", ".#a.yaml", "old/a.yaml"} {
		write(t, filepath.Join(path.Name, other), "not a configuration")
	}
	loaded, err := path.Load()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(path.Name, "east.kubeconfig"), loaded.Clusters[0].Kubeconfig)

	path.MaxBytes = int64(len(clean) - 1)
	_, err = path.Load()
	assert.ErrorContains(t, err, "--max-config-bytes")
}
