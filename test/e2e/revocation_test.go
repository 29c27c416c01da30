package e2e

import (
	"bufio"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestRevocationEndsWatches(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "initial")
	e.writeConfig(east.configMapMirror("a"))
	s := e.startReplicas(false, "--authorization-webhook-cache-authorized-ttl=500ms")
	s.awaitValue("a", "initial")
	leader, followers := s.roles()

	grant := func(user, namespace string, rule rbacv1.PolicyRule) {
		require.NoError(t, e.host.Grant(t.Context(), user, namespace, rule))
	}
	newUser := func(namespace string, rule rbacv1.PolicyRule) (string, *rest.Config) {
		name, config := e.newUser()
		grant(name, namespace, rule)
		return name, config
	}
	readMirrors := testbed.ReadRule(v1alpha1.GroupName, "inputmirrors")
	readOneMirror := testbed.ReadRule(v1alpha1.GroupName, "inputmirrors", "a")
	reader, asReader := newUser(e.namespace, readMirrors)
	nameReader, asNameReader := newUser(e.namespace, readOneMirror)
	clusterReader, asClusterReader := newUser("", testbed.ReadRule(v1alpha1.GroupName, "mirrorclusters"))
	bystander, asBystander := newUser(e.namespace, readOneMirror)
	impersonate := rbacv1.PolicyRule{
		Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{"users"},
	}
	impersonator, asImpersonator := newUser("", impersonate)
	asImpersonator.Impersonate.UserName = bystander
	_, asLastingImpersonator := newUser("", impersonate)
	asLastingImpersonator.Impersonate.UserName = bystander
	asImpersonatedReader := rest.CopyConfig(e.host.Admin)
	asImpersonatedReader.Impersonate.UserName = reader
	newAccount := func(name string) *rest.Config {
		config, err := e.host.ServiceAccountConfig(t.Context(), e.namespace, name)
		require.NoError(t, err)
		grant("system:serviceaccount:"+e.namespace+":"+name, e.namespace, readMirrors)
		return config
	}
	asDeletedAccount, asLastingAccount := newAccount("deleted"), newAccount("lasting")

	all := e.mirrorsPath() + "?watch=true"
	byName := all + "&fieldSelector=metadata.name%3Da"
	legacy := apiPath + "/watch/namespaces/" + e.namespace + "/inputmirrors/a"
	revoked := map[string]<-chan error{}
	var lasting []*watcher
	for route, via := range map[string]func(*rest.Config) *rest.Config{
		"aggregator": rest.CopyConfig, "leader": leader.Direct, "follower": followers[0].Direct,
	} {
		revoked[route+": namespace"] = streamHTTP(t, via(asReader), all)
		revoked[route+": name"] = streamHTTP(t, via(asNameReader), byName)
		revoked[route+": legacy path"] = streamHTTP(t, via(asNameReader), legacy)
		revoked[route+": clusters"] = streamHTTP(t, via(asClusterReader), apiPath+"/mirrorclusters?watch=true")
		revoked[route+": impersonated"] = streamHTTP(t, via(asImpersonatedReader), all)
		revoked[route+": websocket"] = streamWebsocket(t, via(asReader), all)
		if route != "aggregator" { // It passes on neither the token nor who impersonates.
			revoked[route+": impersonator"] = streamHTTP(t, via(asImpersonator), byName)
			revoked[route+": token"] = streamHTTP(t, via(asDeletedAccount), all)
			revoked[route+": websocket token"] = streamWebsocket(t, via(asDeletedAccount), all)
		}
		for _, config := range []*rest.Config{asBystander, asLastingImpersonator, asLastingAccount} {
			client := mirrorClient(via(config)).Namespace(e.namespace)
			w := openWatch(t, client, metav1.ListOptions{FieldSelector: "metadata.name=a"})
			w.expect(watch.Added, "a")
			lasting = append(lasting, w)
		}
	}
	for name, ended := range revoked {
		require.Empty(t, ended, "%s ended before its revocation", name)
	}

	for _, user := range []string{reader, nameReader} {
		bindings := e.host.Client.RbacV1().RoleBindings(e.namespace)
		list, err := bindings.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, binding := range list.Items {
			if binding.Subjects[0].Name == user {
				require.NoError(t, bindings.Delete(t.Context(), binding.Name, metav1.DeleteOptions{}))
			}
		}
	}
	require.NoError(t, e.host.Revoke(t.Context(), clusterReader))
	require.NoError(t, e.host.Revoke(t.Context(), impersonator))
	// The host itself remembers a valid token for 10 s.
	accounts := e.host.Client.CoreV1().ServiceAccounts(e.namespace)
	require.NoError(t, accounts.Delete(t.Context(), "deleted", metav1.DeleteOptions{}))

	deadline := time.After(patience)
	for name, ended := range revoked {
		select {
		case err := <-ended:
			assert.NoError(t, err, "%s must end cleanly", name)
		case <-deadline:
			require.FailNow(t, "a watch outlived its revocation", name)
		}
	}
	east.setValue("a", "later")
	for _, w := range lasting {
		assert.Equal(t, "later", valueOf(t, w.expect(watch.Modified, "a")))
	}
}

// streamHTTP opens a watch, and returns the channel that tells how it ended.
func streamHTTP(t *testing.T, config *rest.Config, path string) <-chan error {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, nil)
	require.NoError(t, err)
	resp, err := client.Do(req) //nolint:bodyclose // drain closes it.
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, path)
	return drain(t, resp.Body)
}

// streamWebsocket is streamHTTP for a websocket. It sends a token as a browser does.
func streamWebsocket(t *testing.T, config *rest.Config, path string) <-chan error {
	t.Helper()
	options, err := websocket.NewConfig(strings.Replace(config.Host, "https", "wss", 1)+path, config.Host)
	require.NoError(t, err)
	options.TlsConfig, err = rest.TLSConfigFor(config)
	require.NoError(t, err)
	if config.BearerToken != "" {
		token := base64.RawURLEncoding.EncodeToString([]byte(config.BearerToken))
		options.Protocol = []string{"base64url.bearer.authorization.k8s.io." + token, "binary.k8s.io"}
	}
	conn, err := options.DialContext(t.Context())
	require.NoError(t, err)
	return drain(t, conn)
}

func drain(t *testing.T, stream io.ReadCloser) <-chan error {
	t.Helper()
	t.Cleanup(func() { stream.Close() })
	events := bufio.NewReader(stream)
	first, err := events.ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, first, `"ADDED"`)
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, events)
		ended <- err
	}()
	return ended
}
