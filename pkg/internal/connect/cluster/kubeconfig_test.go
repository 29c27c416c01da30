package cluster

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func kubeconfigWith(cluster, user string) []byte {
	return []byte(`{clusters: [{name: c, cluster: {` + cluster + `}}], users: [{name: u, user: {` + user + `}}],
		contexts: [{name: only, context: {cluster: c, user: u}}]}`)
}

// No test sends anything to this server.
const someServer = `server: "https://127.0.0.1:6443"`

func TestABadKubeconfigIsExplainedWithoutBeingQuoted(t *testing.T) {
	for want, content := range map[string][]byte{
		"cannot be parsed":          []byte("users: private"),
		"no usable current-context": []byte("current-context: private"),
		"does not define":           []byte("contexts: [{name: a, context: {cluster: private}}]"),
		"not an http or https URL":  kubeconfigWith(`server: "ftp://private"`, ""),
		"proxy-url":                 kubeconfigWith(someServer+`, proxy-url: "ftp://private"`, ""),
		"not a PEM certificate":     kubeconfigWith(someServer+`, certificate-authority-data: cHJpdmF0ZQ==`, ""),
		"not a matching PEM pair":   kubeconfigWith(someServer, `client-certificate-data: YQ==, client-key-data: YQ==`),
		"tokenFile cannot be read":  kubeconfigWith(someServer, `tokenFile: private`),
		"not a regular file":        kubeconfigWith(someServer, `tokenFile: "."`),
		"line break":                kubeconfigWith(someServer, `token: "private\nprivate"`),
		"auth-provider":             kubeconfigWith(someServer, `auth-provider: {name: private}`),
	} {
		access := Parse(content, "", t.TempDir()).Resolve()
		_, err := Connect(t.Context(), &access, SocketOptions{PingInterval: time.Minute})
		require.ErrorContains(t, err, want)
		assert.Equal(t, v1alpha1.ReasonClusterMisconfigured, Classify(err).Reason, want)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestAnUntrustedKubeconfigMayNotRunOrReadAnything(t *testing.T) {
	for field, content := range map[string][]byte{
		"exec":                  kubeconfigWith(someServer, "exec: {command: a}"),
		"auth-provider":         kubeconfigWith(someServer, "auth-provider: {name: a}"),
		"tokenFile":             kubeconfigWith(someServer, "tokenFile: a"),
		"client-certificate":    kubeconfigWith(someServer, "client-certificate: a"),
		"client-key":            kubeconfigWith(someServer, "client-key: a"),
		"certificate-authority": kubeconfigWith(someServer+", certificate-authority: a", ""),
	} {
		access := Parse(content, "", t.TempDir()).Untrusted().Resolve()
		assert.ErrorContains(t, access.Fault(), "may not use "+field)
	}
	inline := Parse(kubeconfigWith(someServer, "token: a"), "", "").Untrusted().Resolve()
	assert.Zero(t, inline.Fault())
}

func TestAccessChangesOnlyWithWhatItIsMadeOf(t *testing.T) {
	dir := t.TempDir()
	file := &File{Path: filepath.Join(dir, "kubeconfig")}
	resolve := func(comment, token string) *Access {
		require.NoError(t, os.WriteFile(file.Path, append(kubeconfigWith(someServer, "tokenFile: token"), comment...), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(token), 0o600))
		return new(file.Resolve())
	}
	first := resolve("", "a")
	require.Zero(t, first.Fault())
	assert.True(t, first.Equal(resolve("\n# edited", "a\n")))
	assert.False(t, first.Equal(resolve("", "b")))
}

func TestServerIsShownWithoutCredentials(t *testing.T) {
	access := Parse(kubeconfigWith(`server: "https://user:private@127.0.0.1:6443/prefix/?token=private"`, ""), "",
		"").Resolve()
	assert.Equal(t, "https://127.0.0.1:6443/prefix", access.Server())
}
