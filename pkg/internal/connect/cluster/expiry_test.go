package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

func TestARefusedCredentialSaysWhenItExpired(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	certificate, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	require.NoError(t, err)
	withCertificate := func(token string) api.AuthInfo {
		return api.AuthInfo{Token: token, ClientCertificateData: certificate, ClientKeyData: []byte("unread")}
	}
	expired, valid := jwt(`{"exp":1000000000.5}`), jwt(`{"exp":9000000000}`)
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte(expired+"\n"), 0o600))

	for want, users := range map[string][]api.AuthInfo{
		"the token of the kubeconfig expired at 2001-09-09T01:46:40Z": {
			{Token: expired}, {Token: expired, TokenFile: file + ".absent"}, withCertificate(expired),
		},
		"the token in the tokenFile of the kubeconfig expired at 2001-09-09T01:46:40Z": {
			{Token: valid, TokenFile: file},
		},
		"the client certificate of the kubeconfig expired at 2010-01-01T00:00:00Z": {
			withCertificate(""), withCertificate(valid),
		},
		"the credential was not accepted": {
			{}, {Token: valid}, {Token: "opaque"}, {Token: "a.!.c"},
			{Token: jwt(`{}`)}, {Token: jwt(`{"exp":"soon"}`)}, {Token: jwt(`{"exp":1e300}`)},
		},
	} {
		for i, user := range users {
			access := FromParts(api.Cluster{Server: "https://host.invalid"}, user).Resolve()
			assert.Equal(t, Fault{Reason: v1alpha1.ReasonUnauthorized, Cause: want}, access.Unauthorized(), "user %d", i)
		}
	}

	unsent := FromParts(api.Cluster{Server: "http://host.invalid"}, api.AuthInfo{Token: expired}).Resolve()
	assert.Zero(t, unsent.Validity())
}
