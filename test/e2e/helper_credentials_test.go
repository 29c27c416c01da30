package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/test/testbed"
)

// eastAs adds the shared remote "east" under another name, with a relay and a user of its own.
func (e *env) eastAs(name string) *remote {
	e.t.Helper()
	return e.attach(name, clusters.sharedRemote(e.t, "east"))
}

// reportingTo returns a view of the remote for a subtest.
func (r *remote) reportingTo(t *testing.T) *remote {
	view := *r
	view.t = t
	return &view
}

// editKubeconfig changes the server's kubeconfig for the remote in one step.
func (r *remote) editKubeconfig(edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) {
	r.t.Helper()
	config, err := clientcmd.LoadFromFile(r.kubeconfig)
	require.NoError(r.t, err)
	edit(config.Clusters["default"], config.AuthInfos["default"])
	text, err := clientcmd.Write(*config)
	require.NoError(r.t, err)
	writeFile(r.t, r.kubeconfig, string(text))
}

func (r *remote) presentAs(user clientcmdapi.AuthInfo) {
	r.t.Helper()
	r.editKubeconfig(func(_ *clientcmdapi.Cluster, old *clientcmdapi.AuthInfo) { *old = user })
}

// readerToken creates a ServiceAccount that may read the named ConfigMaps, or all, and returns its name and token.
func (r *remote) readerToken(configMaps ...string) (account, token string) {
	r.t.Helper()
	account = "reader-" + rand.String(8)
	config, err := r.ServiceAccountConfig(r.t.Context(), r.namespace, account)
	require.NoError(r.t, err)
	user := "system:serviceaccount:" + r.namespace + ":" + account
	require.NoError(r.t, r.Grant(r.t.Context(), user, r.namespace, testbed.ReadRule("", "configmaps", configMaps...)))
	return account, config.BearerToken
}

// readerCertificate is like readerToken, for a client certificate.
func (r *remote) readerCertificate(configMaps ...string) testbed.KeyPair {
	r.t.Helper()
	user := "reader-" + rand.String(8)
	pair, err := r.CA.IssueClient(user)
	require.NoError(r.t, err)
	require.NoError(r.t, r.Grant(r.t.Context(), user, r.namespace, testbed.ReadRule("", "configmaps", configMaps...)))
	return pair
}

// behindGateway makes the server reach the remote through a gateway, with a token.
func (r *remote) behindGateway() *testbed.Gateway {
	r.t.Helper()
	gateway, err := testbed.StartGateway(r.Cluster)
	require.NoError(r.t, err)
	r.t.Cleanup(gateway.Stop)
	_, token := r.readerToken()
	r.editKubeconfig(func(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		cluster.Server, cluster.CertificateAuthorityData = gateway.URL(), gateway.CAData()
		*user = clientcmdapi.AuthInfo{Token: token}
	})
	return gateway
}

// behindProxy leaves the server only a proxy to reach the remote by.
// The proxy wants one password and is given the other.
func (r *remote) behindProxy(wanted, given string) {
	r.t.Helper()
	proxy := testbed.StartProxy(r.Address(), "mirror:"+wanted)
	r.t.Cleanup(proxy.Close)
	r.relay.Refuse()
	r.editKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.ProxyURL = "http://mirror:" + given + "@" + proxy.Listener.Addr().String()
	})
}

// presentPlugin makes the server authenticate with a shell script.
func (r *remote) presentPlugin(script string) {
	r.t.Helper()
	require.NoError(r.t, os.WriteFile(r.kubeconfig+".sh", []byte(script), 0o600))
	r.presentAs(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: authentication.SchemeGroupVersion.String(), Command: "sh", Args: []string{r.kubeconfig + ".sh"},
	}})
}

// printCredential is a line of a plugin's script.
func printCredential(t *testing.T, status authentication.ExecCredentialStatus) string {
	t.Helper()
	text, err := json.Marshal(authentication.ExecCredential{Status: &status})
	require.NoError(t, err)
	return "printf %s '" + string(text) + "'\n"
}
