package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"example.io/inputmirror/test/testbed"
)

// remote is one test's view of a remote cluster. The server reaches it through relay, as user;
// the test's own edits go around the relay, so they work during an outage.
type remote struct {
	*testbed.Cluster

	t          *testing.T
	name       string
	namespace  string
	user       string
	kubeconfig string
	relay      *testbed.Relay
}

// remote adds a cluster that other tests share, on which the server may read everything.
// Each distinct name costs the suite a control plane, so keep to "east" and "west".
func (e *env) remote(name string) *remote {
	e.t.Helper()
	return e.attach(name, clusters.sharedRemote(e.t, name)).allowAll()
}

// remoteWithoutAccess is like remote, but leaves it to the test to Grant the remote's user anything.
func (e *env) remoteWithoutAccess(name string) *remote {
	e.t.Helper()
	return e.attach(name, clusters.sharedRemote(e.t, name))
}

// privateRemote adds a cluster that the test may kill. It is costly: prefer a shared remote's relay.
func (e *env) privateRemote(name string) *remote {
	e.t.Helper()
	return e.attach(name, clusters.privateCluster(e.t)).allowAll()
}

func (e *env) attach(name string, cluster *testbed.Cluster) *remote {
	e.t.Helper()
	relay, err := testbed.StartRelay(cluster.Address())
	require.NoError(e.t, err)
	e.t.Cleanup(relay.Stop)
	r := &remote{
		Cluster:    cluster,
		t:          e.t,
		name:       name,
		namespace:  e.namespace,
		user:       "reader-" + rand.String(8),
		kubeconfig: filepath.Join(e.dir, name+".kubeconfig"),
		relay:      relay,
	}
	require.NoError(e.t, cluster.EnsureNamespace(e.t.Context(), r.namespace))
	config, err := cluster.UserConfig(r.user)
	require.NoError(e.t, err)
	config.Host = "https://" + relay.Address()
	require.NoError(e.t, testbed.WriteKubeconfig(r.kubeconfig, config))
	e.remotes = append(e.remotes, r)
	return r
}

func (r *remote) allowAll() *remote {
	r.t.Helper()
	require.NoError(r.t, r.Grant(r.t.Context(), r.user, metav1.NamespaceAll, testbed.ReadRule("*", "*")))
	return r
}

// mirrorOf is an entry for an object in the test's namespace, under the same name and namespace on the host.
func (r *remote) mirrorOf(apiVersion, kind, name string) mirror {
	return mirror{
		Name:      name,
		Namespace: r.namespace,
		Source:    source{APIVersion: apiVersion, Kind: kind, Namespace: r.namespace, Name: name},
		Clusters:  []string{r.name},
	}
}

func (r *remote) configMapMirror(name string) mirror {
	return r.mirrorOf("v1", "ConfigMap", name)
}

// setValue creates or edits a ConfigMap whose one key is what valueOf reads.
func (r *remote) setValue(name, value string) {
	r.t.Helper()
	configMap := corev1apply.ConfigMap(name, r.namespace).WithData(map[string]string{"value": value})
	_, err := r.Client.CoreV1().
		ConfigMaps(r.namespace).
		Apply(r.t.Context(), configMap, metav1.ApplyOptions{FieldManager: "e2e"})
	require.NoError(r.t, err)
}

func (r *remote) deleteConfigMap(name string) {
	r.t.Helper()
	require.NoError(r.t, r.Client.CoreV1().ConfigMaps(r.namespace).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

// apply applies any YAML in the test's namespace. Cluster-scoped objects need names that are unique to the test.
func (r *remote) apply(manifest string) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "manifest.yaml")
	writeFile(r.t, path, manifest)
	r.kubectl("apply", "--validate=false", "--filename="+path)
}

func (r *remote) kubectl(args ...string) string {
	r.t.Helper()
	out, err := r.Kubectl(r.t.Context(), append([]string{"--namespace=" + r.namespace}, args...)...)
	require.NoError(r.t, err)
	return out
}
