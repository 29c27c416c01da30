package token

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/test/testbed"
)

func TestAStoredKubeconfigFollowsItsClustersAuthority(t *testing.T) {
	authorities, serving := map[rune][]byte{}, map[rune]*tls.Config{}
	for _, name := range "ABP" { // The old one, the new one, and a proxy's.
		authority, err := testbed.NewAuthority(string(name))
		require.NoError(t, err)
		pair, err := authority.IssueServing("127.0.0.1")
		require.NoError(t, err)
		certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
		require.NoError(t, err)
		authorities[name], serving[name] = authority.CertPEM, &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	bundle := func(names string) (text []byte) {
		for _, name := range names {
			text = append(text, authorities[name]...)
		}
		return text
	}
	type step struct {
		served             rune
		published, trusted string
	}
	var current atomic.Pointer[step]
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		assert.Equal(t, "/api/v1/namespaces/own/configmaps/kube-root-ca.crt", in.URL.Path)
		data := map[string]string{"ca.crt": string(bundle(current.Load().published))}
		assert.NoError(t, json.NewEncoder(w).Encode(corev1.ConfigMap{Data: data}))
	}))
	server.TLS = &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return serving[current.Load().served], nil },
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	bearer := "x." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"system:serviceaccount:own:own","exp":1e11}`)) +
		".x"

	for name, test := range map[string]struct {
		stored string
		steps  []step
	}{
		"a rotation":             {"PA", []step{{'A', "A", "PA"}, {'A', "AB", "PAB"}, {'B', "AB", "PAB"}, {'B', "B", "PB"}}},
		"the old one goes early": {"A", []step{{'A', "A", "A"}, {'A', "B", "AB"}, {'B', "B", "B"}}},
		"another's certificate":  {"P", []step{{'P', "A", "P"}, {'P', "B", "P"}}},
		"nothing is published":   {"A", []step{{'A', "", "A"}}},
	} {
		kubeconfig, err := clientcmd.Write(api.Config{
			Clusters:  map[string]*api.Cluster{"c": {Server: server.URL, CertificateAuthorityData: bundle(test.stored)}},
			AuthInfos: map[string]*api.AuthInfo{"c": {Token: bearer}},
			Contexts:  map[string]*api.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		})
		require.NoError(t, err)
		secrets := fake.NewClientset(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "own", Name: "own"}, Data: map[string][]byte{KubeconfigKey: kubeconfig},
		}).CoreV1().Secrets("own")
		for each := range slices.Values(test.steps) {
			current.Store(&each)
			require.NoError(t, update(t.Context(), secrets, "own"))
			secret, err := secrets.Get(t.Context(), "own", metav1.GetOptions{})
			require.NoError(t, err)
			stored, err := clientcmd.Load(secret.Data[KubeconfigKey])
			require.NoError(t, err)
			var trusted string
			for _, certificate := range certificates(stored.Clusters["c"].CertificateAuthorityData) {
				trusted += certificate.Subject.CommonName
			}
			assert.Equal(t, each.trusted, trusted, "%s: %+v", name, each)
		}
	}
}
