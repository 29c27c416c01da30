package main

import (
	"crypto/x509"
	"debug/elf"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var login = &authn.Basic{Username: "operator", Password: "for-this-test"}

func TestThePushedImageRuns(t *testing.T) {
	o := options{
		source:        "../..",
		version:       "v0.0.0-test",
		architectures: runtime.GOARCH, // A cold build for another one takes minutes.
		archive:       filepath.Join(t.TempDir(), "bin", "image.tar"),
		push:          startRegistry(t) + "/mirror-apiserver:test",
	}
	require.NoError(t, o.run(t.Context(), io.Discard))

	tag, err := name.NewTag(o.push)
	require.NoError(t, err)
	platform := v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	pulled, err := remote.Get(tag, remote.WithAuth(login), remote.WithPlatform(platform))
	require.NoError(t, err)
	image, err := pulled.Image()
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "65532:65532", config.Config.User)
	assert.Equal(t, &platform, config.Platform())
	require.Equal(t, []string{"/mirror-apiserver"}, config.Config.Entrypoint)
	root := untar(t, mutate.Extract(image))
	binary := filepath.Join(root, config.Config.Entrypoint[0])
	credentials := filepath.Join(root, "mirror-credentials")

	t.Run("the binaries are static, and anyone may run them", func(t *testing.T) {
		for _, path := range []string{binary, credentials} {
			file, err := elf.Open(path)
			require.NoError(t, err)
			assert.Nil(t, file.Section(".interp"), path)
			require.NoError(t, file.Close())
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o755), info.Mode(), path)
		}
	})
	t.Run("the binaries run", func(t *testing.T) {
		if runtime.GOOS != platform.OS {
			t.Skip("only Linux can run it")
		}
		output, err := exec.CommandContext(t.Context(), binary, "--version").CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "mirror-apiserver version v0.0.0-test (")

		output, err = exec.CommandContext(t.Context(), credentials).CombinedOutput()
		assert.EqualError(t, err, "exit status 2")
		assert.Contains(t, string(output), "usage: mirror-credentials")
	})
	t.Run("it holds public roots", func(t *testing.T) {
		roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
		require.NoError(t, err)
		assert.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
	})
	t.Run("the archive holds the same image", func(t *testing.T) {
		file, err := os.Open(o.archive)
		require.NoError(t, err)
		outer, err := layout.ImageIndexFromPath(untar(t, file))
		require.NoError(t, err)
		index, err := outer.ImageIndex(pulled.Digest)
		require.NoError(t, err)
		digest, err := image.Digest()
		require.NoError(t, err)
		archived, err := index.Image(digest)
		require.NoError(t, err)
		files := untar(t, mutate.Extract(archived))
		assert.FileExists(t, filepath.Join(files, program))
		assert.FileExists(t, filepath.Join(files, plugin))
	})
}

func TestAnIncompleteNameIsRefusedBeforeTheBuild(t *testing.T) {
	for _, image := range []string{"mirror-apiserver:test", "127.0.0.1:1/mirror-apiserver"} {
		// With no source, nothing could be pushed even if the name passed.
		err := options{source: t.TempDir(), push: image}.run(t.Context(), io.Discard)
		assert.ErrorContains(t, err, "is not REGISTRY/REPOSITORY:TAG")
	}
}

// startRegistry returns the address of a registry that needs a login, and stores that login as Docker does.
func startRegistry(t *testing.T) string {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != login.Username || password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	address, dir := server.Listener.Addr().String(), t.TempDir()
	config := fmt.Appendf(nil, `{"auths": {%q: {"username": %q, "password": %q}}}`, address, login.Username,
		login.Password)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	return address
}

func untar(t *testing.T, archive io.ReadCloser) string {
	t.Helper()
	defer archive.Close()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "tar", "-xpf", "-", "-C", dir)
	cmd.Stdin = archive
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}
