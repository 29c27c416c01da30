package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestAnExpiredTokenSaysWhenAndWhere(t *testing.T) {
	e := newEnv(t)
	east := e.eastAs("east")
	east.setValue("settings", "east")
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"iat":999996400,"exp":1000000000}`))
	east.presentAs(clientcmdapi.AuthInfo{Token: "e30." + claims + "." + confidential})
	e.grantServer(testbed.ReadRule("", "secrets"))
	e.applyKubeconfigSecret("referenced", east.kubeconfig)
	e.applySecret(e.namespace, "found", "fleet=true", map[string]string{"kubeconfig": e.discoverable(east)})
	e.startEntries(`clusters:
- {name: file, kubeconfig: east.kubeconfig}
- {name: referenced, secretRef: {namespace: NAMESPACE, name: referenced}}
clusterDiscovery: [{format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}]
mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {}, ` + settingsOf + `}]`)
	expiryOf := func(cluster string) string {
		return fmt.Sprintf("mirror_cluster_credential_expiry_timestamp_seconds{remote=%q}", cluster)
	}

	for _, c := range []struct{ mirror, cluster, holder string }{
		{"file", "file", "the kubeconfig"},
		{"referenced", "referenced", "the Secret " + e.namespace + "/referenced"},
		{"found", "found." + e.namespace, "the Secret " + e.namespace + "/found"},
	} {
		want := "the token of " + c.holder + " expired at 2001-09-09T01:46:40Z"
		assert.Contains(t, synced(e.awaitReason(c.mirror, v1alpha1.ReasonUnauthorized)).Message, want)
		assert.Equal(t, want, connected(e.awaitConnected(c.cluster, v1alpha1.ReasonUnauthorized)).Message)
		e.awaitMetric(expiryOf(c.cluster), 1000000000)
		e.awaitMetric(fmt.Sprintf("mirror_cluster_credential_lifetime_seconds{remote=%q}", c.cluster), 3600)
	}
	assertUndisclosed(t, "the log", e.server.Log(), []string{claims, confidential})

	_, token := east.readerToken()
	east.presentAs(clientcmdapi.AuthInfo{Token: token})
	e.awaitValue("file", "east")
	assert.Greater(t, e.metricsOf(e.server)[expiryOf("file")], float64(e.get("file").CreationTimestamp.Unix()))

	east.presentAs(clientcmdapi.AuthInfo{Token: "opaque"})
	assert.Contains(t, synced(e.awaitReason("file", v1alpha1.ReasonUnauthorized)).Message, "was not accepted")
	assert.NotContains(t, e.metricsOf(e.server), expiryOf("file"))
}
