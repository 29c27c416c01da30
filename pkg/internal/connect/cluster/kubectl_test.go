package cluster

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// refused stands for the answer to a request that was not sent.
const refused = "refused"

// echoIdentity answers with the path, and the headers that say who asks.
func echoIdentity(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.URL.Path)
	for _, name := range []string{
		"Authorization", "Impersonate-User", "Impersonate-Uid", "Impersonate-Group", "Impersonate-Extra-Scope",
	} {
		for _, value := range r.Header.Values(name) {
			fmt.Fprint(w, " ", value)
		}
	}
}

func identityByClientGo(t *testing.T, path string) string {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return refused
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return refused
	}
	body, err := client.RESTClient().Get().AbsPath("/api").DoRaw(t.Context())
	if err != nil {
		return refused
	}
	return string(body)
}

func identityOf(t *testing.T, access Access) string {
	connection, err := Connect(t.Context(), &access, SocketOptions{PingInterval: time.Minute})
	if err != nil {
		return refused
	}
	body, err := get(t.Context(), connection, "/api")
	if err != nil {
		return refused
	}
	return body
}

func TestAKubeconfigGivesTheIdentityThatItGivesClientGo(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(echoIdentity))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.HandlerFunc(echoIdentity))
	defer secure.Close()
	authority, err := cert.EncodeCertificates(secure.Certificate())
	require.NoError(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey("user", nil, nil)
	require.NoError(t, err)
	const version = pluginGroup + "/v1beta1"
	const prints = "#!/bin/sh\necho 'apiVersion: " + version + "\nkind: ExecCredential\nstatus: "
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"ca": string(authority), "crt": string(certificate), "key": string(key), "token": "file\n", "blank": "\n",
		"yaml":     prints + "{token: plugin}'",
		"capital":  prints + "{Token: plugin}'",
		"lone-key": prints + "{token: plugin, clientKeyData: a}'",
	} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o700))
	}
	encode := base64.StdEncoding.EncodeToString
	overHTTP := "server: " + plain.URL
	overTLS := "certificate-authority: ca, server: " + secure.URL
	const plugin = "exec: {apiVersion: " + version + ", command: ./yaml}"
	const pair = "client-certificate: crt, client-key: key"
	edit := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }

	for name, c := range map[string]struct{ cluster, user, want string }{
		"as over HTTP":        {overHTTP, "token: t, as: a, as-uid: u, as-groups: [g]", "/api a u g"},
		"as over TLS":         {overTLS, "token: t, as: a, as-user-extra: {scope: [s]}", "/api Bearer t a s"},
		"as-groups alone":     {overTLS, "token: t, as-groups: [g]", refused},
		"as-uid alone":        {overHTTP, "as-uid: u", refused},
		"as-user-extra alone": {overTLS, "token: t, as-user-extra: {scope: [s]}", refused},

		"untidy path":          {overTLS + "/a//b//", "token: t", "/a/b/api Bearer t"},
		"login in the URL":     {edit(overTLS, "://", "://a:b@"), "token: t", "/api Basic YTpi"},
		"unused over HTTP":     {overHTTP + ", certificate-authority-data: YQ==", "tokenFile: absent", "/api"},
		"provider over HTTP":   {overHTTP, "auth-provider: {name: a}", "/api"},
		"token and username":   {overTLS, "token: t, username: a", refused},
		"token and password":   {overTLS, "token: t, password: b", refused},
		"tokenFile and login":  {overTLS, "tokenFile: token, username: a", refused},
		"password alone":       {overTLS, "password: b", "/api"},
		"two authorities":      {overTLS + ", certificate-authority-data: " + encode(authority), "token: t", refused},
		"one certificate":      {overTLS, pair, "/api"},
		"two certificates":     {overTLS, pair + ", client-certificate-data: " + encode(certificate), refused},
		"two keys":             {overTLS, pair + ", client-key-data: " + encode(key), refused},
		"key alone":            {overTLS, "token: t, client-key: absent", "/api Bearer t"},
		"readable tokenFile":   {overTLS, "token: t, tokenFile: token", "/api Bearer file"},
		"missing tokenFile":    {overTLS, "token: t, tokenFile: absent", "/api Bearer t"},
		"blank tokenFile":      {overTLS, "token: t, tokenFile: blank", "/api Bearer t"},
		"blank file, no token": {overTLS, "tokenFile: blank, " + plugin, refused},

		"plugin prints YAML":     {overTLS, plugin, "/api Bearer plugin"},
		"plugin and token":       {overTLS, plugin + ", token: t", "/api Bearer t"},
		"plugin and certificate": {overTLS, plugin + ", " + pair, "/api"},
		"plugin misspells":       {overTLS, edit(plugin, "yaml", "capital"), refused},
		"plugin prints a key":    {overTLS, edit(plugin, "yaml", "lone-key"), refused},
		"plugin of v1alpha1":     {overTLS, edit(plugin, "beta", "alpha"), refused},
		"plugin mistakes v1":     {overTLS, edit(plugin, "v1beta1", "v1, interactiveMode: Never"), refused},
		"plugin needs a user":    {overTLS, edit(plugin, "}", ", interactiveMode: Always}"), refused},
	} {
		content := edit(string(kubeconfigWith(c.cluster, c.user)), "{", "{current-context: only, ")
		require.NoError(t, os.WriteFile("kubeconfig", []byte("---\n"+content), 0o600))
		_, err := clientcmd.LoadFromFile("kubeconfig")
		require.NoError(t, err, name)
		assert.Equal(t, c.want, identityByClientGo(t, "kubeconfig"), "client-go: %s", name)
		assert.Equal(t, c.want, identityOf(t, (&File{Path: "kubeconfig"}).Resolve()), name)
	}

	undefinedUser := edit(string(kubeconfigWith(overHTTP, "")), "user: u", "user: absent")
	assert.Equal(t, "/api", identityOf(t, Parse([]byte(undefinedUser), "", "").Resolve()))
}

func TestAPeerGetsOnlyWhatTheHostWould(t *testing.T) {
	peer := httptest.NewTLSServer(http.HandlerFunc(echoIdentity))
	defer peer.Close()
	authority, err := cert.EncodeCertificates(peer.Certificate())
	require.NoError(t, err)
	identityAtPeer := func(host string, user api.AuthInfo) string {
		access := FromParts(api.Cluster{Server: host}, user).Resolve()
		return identityOf(t, access.ToPeer(peer.Listener.Addr().String(), "", authority))
	}
	user := api.AuthInfo{Token: "t", Impersonate: "a"}
	assert.Equal(t, "/api Bearer t a", identityAtPeer("https://host.invalid", user))
	assert.Equal(t, "/api a", identityAtPeer("http://host.invalid", user))

	byCluster := script(`case $KUBERNETES_EXEC_INFO in *host.invalid*) echo 'status: {token: host}';; esac`)
	byCluster.Exec.ProvideClusterInfo = true
	assert.Equal(t, "/api Bearer host", identityAtPeer("https://host.invalid", byCluster))
}
