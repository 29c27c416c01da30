package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestHostRBACDecidesAccess(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	otherNamespace := e.namespace + "-other"
	e.start(east.configMapMirror("a"), east.configMapMirror("b"), east.configMapMirror("a").inNamespace(otherNamespace))

	const watch = "watch=true&timeoutSeconds=1"
	paths := map[string]string{
		"get a":               e.mirrorsPath() + "/a",
		"get b":               e.mirrorsPath() + "/b",
		"list a":              e.mirrorsPath() + "?fieldSelector=metadata.name%3Da",
		"list b":              e.mirrorsPath() + "?fieldSelector=metadata.name%3Db",
		"list":                e.mirrorsPath(),
		"watch a":             e.mirrorsPath() + "?fieldSelector=metadata.name%3Da&" + watch,
		"watch":               e.mirrorsPath() + "?" + watch,
		"get a elsewhere":     apiPath + "/namespaces/" + otherNamespace + "/inputmirrors/a",
		"list all namespaces": apiPath + "/inputmirrors",
		"list clusters":       apiPath + "/mirrorclusters",
	}
	expectOnly := func(t *testing.T, config *rest.Config, allowed ...string) {
		e.in(t).onBothRoutes(config, func(t *testing.T, config *rest.Config) {
			var got []string
			for name, path := range paths {
				if answer := send(t, config, request{path: path}); answer.code != http.StatusForbidden {
					assert.Equal(t, http.StatusOK, answer.code, "%s: %s", name, answer.body)
					got = append(got, name)
				}
			}
			assert.ElementsMatch(t, allowed, got)
		})
	}

	t.Run("no role", func(t *testing.T) {
		_, config := e.in(t).newUser()
		expectOnly(t, config)
	})
	t.Run("anonymous", func(t *testing.T) {
		expectOnly(t, e.host.AnonymousConfig())
	})
	t.Run("one namespace", func(t *testing.T) {
		t.Parallel()
		user, config := e.in(t).newUser()
		require.NoError(t, e.host.Grant(t.Context(), user, e.namespace, testbed.ReadRule(v1alpha1.GroupName, "inputmirrors")))
		expectOnly(t, config, "get a", "get b", "list a", "list b", "list", "watch a", "watch")
	})
	t.Run("one name, with a ServiceAccount token", func(t *testing.T) {
		t.Parallel()
		config, err := e.host.ServiceAccountConfig(t.Context(), e.namespace, "consumer")
		require.NoError(t, err)
		user := "system:serviceaccount:" + e.namespace + ":consumer"
		require.NoError(t,
			e.host.Grant(t.Context(), user, e.namespace, testbed.ReadRule(v1alpha1.GroupName, "inputmirrors", "a")))
		expectOnly(t, config, "get a", "list a", "watch a")
	})
}

func TestProxyHeadersCountOnlyFromTheAggregator(t *testing.T) {
	e := newEnv(t)
	e.startSynced("a")
	asAdmin := request{
		path:   e.mirrorsPath() + "/a",
		header: http.Header{"X-Remote-User": {"admin"}, "X-Remote-Group": {"system:masters"}},
	}
	signedBy := func(authority *testbed.Authority, name string) *rest.Config {
		pair, err := authority.IssueClient(name)
		require.NoError(t, err)
		config := e.host.AnonymousConfig()
		config.CertData, config.KeyData = pair.Cert, pair.Key
		return config
	}
	stranger, err := testbed.NewAuthority("front-proxy-ca")
	require.NoError(t, err)
	token, err := e.host.ServiceAccountConfig(t.Context(), e.namespace, "consumer")
	require.NoError(t, err)

	// The headers do work with the aggregator's own credentials, so the refusals below are about the sender.
	send(t, e.server.Direct(signedBy(e.host.FrontProxyCA, testbed.FrontProxyUser)), asAdmin).require(t, http.StatusOK)

	for name, config := range map[string]*rest.Config{
		"no credentials":                       e.host.AnonymousConfig(),
		"a token":                              token,
		"a user's certificate":                 signedBy(e.host.CA, "user"),
		"the proxy's name from the users' CA":  signedBy(e.host.CA, testbed.FrontProxyUser),
		"the proxy's name from an unknown CA":  signedBy(stranger, testbed.FrontProxyUser),
		"another name from the proxy's own CA": signedBy(e.host.FrontProxyCA, "user"),
	} {
		t.Run(name, func(t *testing.T) {
			e.in(t).onBothRoutes(config, func(t *testing.T, config *rest.Config) {
				answer := send(t, config, asAdmin)
				assert.Contains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, answer.code, "%s", answer.body)
			})
		})
	}
}
