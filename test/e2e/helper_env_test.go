package e2e

import (
	"cmp"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

var serverFault = regexp.MustCompile(`DATA RACE|Observed a panic|(?m)^(panic|fatal error): .*`)

// env is one test's world: a borrowed host, its remotes, and a server of its own.
type env struct {
	t   *testing.T
	dir string
	// namespace is unique to the test. It exists on the host and on each remote.
	namespace string
	host      *testbed.Cluster
	remotes   []*remote
	// server is set by start.
	server *testbed.MirrorServer
	// serverArgs are flags to add, before start.
	serverArgs []string
	// program replaces the server's, if it is set before start.
	program string
}

// newEnv marks the test as parallel and waits for a host.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	e := &env{t: t, dir: t.TempDir(), namespace: "test-" + rand.String(8), host: clusters.borrowHost(t)}
	require.NoError(t, e.host.EnsureNamespace(t.Context(), e.namespace))
	return e
}

// in returns a view of the env that reports to a subtest.
func (e *env) in(t *testing.T) *env {
	view := *e
	view.t = t
	return &view
}

// start configures the remotes made so far and these mirrors, then runs a server until the test ends.
// It returns when reads work through the aggregator.
func (e *env) start(mirrors ...mirror) {
	e.t.Helper()
	e.writeConfig(mirrors...)
	e.run("--config=" + e.configPath())
}

// run is start for a configuration that is already in place.
func (e *env) run(args ...string) {
	e.t.Helper()
	e.prepareServer(args...)
	require.NoError(e.t, e.server.Start(e.t.Context()))
	require.NoError(e.t, e.server.Register(e.t.Context()))
}

// startSynced mirrors a new ConfigMap with the value "initial" for each name, from the remote that it returns.
func (e *env) startSynced(names ...string) *remote {
	e.t.Helper()
	east := e.remote("east")
	var mirrors []mirror
	for _, name := range names {
		east.setValue(name, "initial")
		mirrors = append(mirrors, east.configMapMirror(name))
	}
	e.start(mirrors...)
	for _, name := range names {
		e.awaitValue(name, "initial")
	}
	return east
}

// prepareServer sets e.server without running it. A data race or a panic in any of its runs fails the test.
func (e *env) prepareServer(args ...string) {
	e.t.Helper()
	server, err := testbed.NewMirrorServer(e.t.Context(), testbed.MirrorServerOptions{
		Binary: cmp.Or(e.program, serverBinary),
		Dir:    filepath.Join(e.dir, "server"),
		Host:   e.host,
		Args:   append(args, e.serverArgs...),
	})
	require.NoError(e.t, err)
	e.server = server
	e.t.Cleanup(func() {
		server.Stop()
		if server.Process == nil {
			return
		}
		log := server.Log()
		assert.Empty(e.t, serverFault.FindString(log), "see the server's log")
		if e.t.Failed() {
			e.t.Logf("server log:\n%s", log)
		}
	})
}

// restart kills the server if it still runs, and starts it again with the configuration that is on disk.
func (e *env) restart() {
	e.t.Helper()
	e.server.Kill()
	require.NoError(e.t, e.server.Start(e.t.Context()))
	require.NoError(e.t, e.server.AwaitServing(e.t.Context()))
}

// kubectl runs a command on the host, in the test's namespace, and requires it to succeed.
func (e *env) kubectl(args ...string) string {
	e.t.Helper()
	out, err := e.host.Kubectl(e.t.Context(), append([]string{"--namespace=" + e.namespace}, args...)...)
	require.NoError(e.t, err)
	return out
}

// newUser returns the name and credentials of a user of the host who has no permissions yet.
func (e *env) newUser() (string, *rest.Config) {
	e.t.Helper()
	name := "user-" + rand.String(8)
	config, err := e.host.UserConfig(name)
	require.NoError(e.t, err)
	return name, config
}

// onBothRoutes runs a subtest with the credentials sent through the aggregator, and one with them sent directly.
func (e *env) onBothRoutes(config *rest.Config, test func(t *testing.T, config *rest.Config)) {
	e.t.Run("through the aggregator", func(t *testing.T) { test(t, config) })
	e.t.Run("directly", func(t *testing.T) { test(t, e.server.Direct(config)) })
}
