package e2e

import (
	"os"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

var applyAsTest = metav1.ApplyOptions{FieldManager: "e2e", Force: true}

// grantServer gives the server a rule on the host, in the test's namespace only, since hosts are reused.
func (e *env) grantServer(rule rbacv1.PolicyRule) {
	e.t.Helper()
	require.NoError(e.t, e.host.Grant(e.t.Context(), testbed.ServerUser, e.namespace, rule))
}

// applyConfigMap puts configuration where --config-namespace, given the test's namespace, finds it.
func (e *env) applyConfigMap(name, content string) {
	e.t.Helper()
	configMap := corev1apply.ConfigMap(name, e.namespace).
		WithLabels(map[string]string{v1alpha1.LabelConfig: "true"}).WithData(map[string]string{"mirrors.yaml": content})
	_, err := e.host.Client.CoreV1().ConfigMaps(e.namespace).Apply(e.t.Context(), configMap, applyAsTest)
	require.NoError(e.t, err)
}

// applyKubeconfigSecret copies a kubeconfig into a Secret on the host, in the test's namespace.
func (e *env) applyKubeconfigSecret(name, kubeconfigPath string) *secretRef {
	e.t.Helper()
	content, err := os.ReadFile(kubeconfigPath)
	require.NoError(e.t, err)
	secret := corev1apply.Secret(name, e.namespace).WithData(map[string][]byte{"kubeconfig": content})
	_, err = e.host.Client.CoreV1().Secrets(e.namespace).Apply(e.t.Context(), secret, applyAsTest)
	require.NoError(e.t, err)
	return &secretRef{Namespace: e.namespace, Name: name}
}

// hostAsRemote lets a test edit the host's objects as it does a remote's.
func (e *env) hostAsRemote(name string) *remote {
	return &remote{Cluster: e.host, t: e.t, name: name, namespace: e.namespace}
}

// grantConfigMaps lets the server use the test's namespace as its --config-namespace.
func (e *env) grantConfigMaps() {
	e.t.Helper()
	e.grantServer(testbed.ReadRule("", "configmaps"))
	e.grantServer(
		rbacv1.PolicyRule{Verbs: []string{"create", "patch"}, APIGroups: []string{""}, Resources: []string{"events"}},
	)
}

func (e *env) awaitEvent(configMap, text string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		assert.Contains(c, e.kubectl("get", "events", "--field-selector=involvedObject.name="+configMap), text)
	})
}
