package cluster

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/source"
)

func script(text string) api.AuthInfo {
	return command("sh", "-c", text)
}

func command(name string, args ...string) api.AuthInfo {
	return api.AuthInfo{Exec: &api.ExecConfig{APIVersion: pluginGroup + "/v1", Command: name, Args: args}}
}

// tokenOfEachRun prints the shell's process ID as the token.
func tokenOfEachRun(expiry string) api.AuthInfo {
	return script(`printf '{"status":{"token":"%s","expirationTimestamp":"` + expiry + `"}}' $$`)
}

func TestAFailingPluginIsExplainedWithoutItsOutput(t *testing.T) {
	server, absent := startEcho(t), filepath.Join(t.TempDir(), "absent")
	for want, user := range map[string]api.AuthInfo{
		`"sh" failed with exit status 3`: script(
			"echo private; echo private >&2; exit 3"),
		`"sh" did not print an ExecCredential`: script("echo private"),
		`"absent" cannot be started`:           command(absent),
		`"sh" returned a certificate and key that are not a matching PEM pair`: script(
			`echo '{"status":{"clientCertificateData":"private"}}'`),
	} {
		_, err := get(t.Context(), connect(t, server, user), "/")
		assert.Equal(t, source.Misconfigured("the exec plugin %s", want), Classify(err))
	}
}

func TestAPluginRunsAgainOnceItsTokenIsExpiredOrRefused(t *testing.T) {
	server := startEcho(t)
	tokenAt := func(connection *Connection, path string) string {
		token, err := get(t.Context(), connection, path)
		assert.NoError(t, err)
		return token
	}
	expired := connect(t, server, tokenOfEachRun("2000-01-01T00:00:00Z"))
	first := tokenAt(expired, "/")
	assert.NotEqual(t, first, tokenAt(expired, "/"))

	lasting := connect(t, server, tokenOfEachRun("2200-01-01T00:00:00Z"))
	first = tokenAt(lasting, "/")
	require.Equal(t, first, tokenAt(lasting, "/refuse"))
	require.Eventually(t, func() bool { return tokenAt(lasting, "/") != first }, time.Minute, 50*time.Millisecond)
}
