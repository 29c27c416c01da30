package e2e

import (
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// startEntries is start for entries in YAML, where NAMESPACE stands for the test's.
func (e *env) startEntries(entries string) {
	e.t.Helper()
	e.writeEntries(entries)
	e.run("--config=" + e.configPath())
}

// share is setValue for a ConfigMap that the label selector share=true finds.
func (r *remote) share(name, value string) {
	r.t.Helper()
	configMap := corev1apply.ConfigMap(name, r.namespace).
		WithLabels(map[string]string{"share": "true", "test": r.namespace}).WithData(map[string]string{"value": value})
	_, err := r.Client.CoreV1().ConfigMaps(r.namespace).Apply(r.t.Context(), configMap, applyAsTest)
	require.NoError(r.t, err)
}

// discoverable takes a remote out of the configuration, and returns its kubeconfig for a Secret.
func (e *env) discoverable(r *remote) string {
	e.t.Helper()
	e.remotes = slices.DeleteFunc(e.remotes, func(other *remote) bool { return other == r })
	content, err := os.ReadFile(r.kubeconfig)
	require.NoError(e.t, err)
	return string(content)
}

// applySecret writes a Secret on the host. labels is like "a=b,c=d".
func (e *env) applySecret(namespace, name, labels string, data map[string]string) {
	e.t.Helper()
	secret := corev1apply.Secret(name, namespace)
	for label := range strings.SplitSeq(labels, ",") {
		key, value, _ := strings.Cut(label, "=")
		secret.WithLabels(map[string]string{key: value})
	}
	for key, value := range data {
		secret.WithData(map[string][]byte{key: []byte(value)})
	}
	_, err := e.host.Client.CoreV1().Secrets(namespace).Apply(e.t.Context(), secret, applyAsTest)
	require.NoError(e.t, err)
}

func (e *env) mirrorClusters() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(e.host.Admin).Resource(v1alpha1.SchemeGroupVersion.WithResource("mirrorclusters"))
}

func (e *env) awaitCluster(
	name string, check func(c *assert.CollectT, cluster *v1alpha1.MirrorCluster),
) (cluster *v1alpha1.MirrorCluster) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		object, err := e.mirrorClusters().Get(e.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		cluster = typed[v1alpha1.MirrorCluster](c, object)
		check(c, cluster)
	})
	return cluster
}

func (e *env) awaitConnected(name, reason string) *v1alpha1.MirrorCluster {
	e.t.Helper()
	return e.awaitCluster(name, func(c *assert.CollectT, cluster *v1alpha1.MirrorCluster) {
		assert.Equal(c, reason, connected(cluster).Reason, connected(cluster).Message)
	})
}

func connected(cluster *v1alpha1.MirrorCluster) metav1.Condition {
	return condition(cluster.Status.Conditions, v1alpha1.ConditionConnected)
}

func (e *env) awaitNames(names ...string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) { assert.Equal(c, names, namesOf(e.list(metav1.ListOptions{}))) })
}

// listWarnings returns the Warning headers of a list of the test's namespace.
func (e *env) listWarnings() string {
	e.t.Helper()
	return strings.Join(send(e.t, e.host.Admin, request{path: e.mirrorsPath()}).header.Values("Warning"), "\n")
}
