package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestSecretsThatGiveOneNameAreEachACluster(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.setValue("settings", "east")
	west.setValue("settings", "west")
	ofEast, ofWest := e.discoverable(east), e.discoverable(west)
	e.grantServer(testbed.ReadRule("", "secrets"))
	// The hashes are of the Secrets' names. Those also sort by age, which decides within one second.
	const second, third = "prod--75a0cd5bf20f1451b824", "prod--6754af9632a2745e85c2"
	e.applySecret(e.namespace, "argo-first", argoLabel+",fleet=true", argoSecret(t, "prod", ofEast))
	e.applySecret(e.namespace, "argo-other", argoLabel, argoSecret(t, "other", ofEast))
	e.applySecret(e.namespace, "argo-second", argoLabel, argoSecret(t, "prod", ofWest))
	e.applySecret(e.namespace, "prod", "fleet=true", map[string]string{"kubeconfig": ofWest})
	e.startEntries(`clusterDiscovery:
- {format: ArgoCD, namespaces: [NAMESPACE]}
- {format: ArgoCD, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}
- {format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}
mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {}, ` + settingsOf + `}]`)
	secretOf := func(name string) string {
		return e.awaitConnected(name+"."+e.namespace, v1alpha1.ReasonConnected).Spec.SecretRef.Name
	}

	e.awaitNames("other", "prod", third, second)
	e.awaitValue("prod", "east")
	e.awaitValue(second, "west")
	e.awaitValue(third, "west")
	assert.Equal(t, "argo-first", secretOf("prod"))
	assert.Equal(t, "argo-second", secretOf(second))
	assert.Equal(t, "prod", secretOf(third))

	// Not even an older Secret gets the name by asking for it.
	e.applySecret(e.namespace, "argo-other", argoLabel, argoSecret(t, second, ofEast))
	assert.Equal(t, "argo-other", secretOf(second+"--234185c1"))
	assert.Equal(t, "argo-second", secretOf(second))
	e.awaitValue(second, "west")
}
