package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const (
	argoLabel  = "argocd.argoproj.io/secret-type=cluster"
	capiLabel  = "cluster.x-k8s.io/cluster-name="
	settingsOf = `sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: settings}`

	capiClusterCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: clusters.cluster.x-k8s.io},
spec: {group: cluster.x-k8s.io, scope: Namespaced, names: {kind: Cluster, plural: clusters},
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

// argoSecret has the keys that `argocd cluster add` writes.
func argoSecret(t *testing.T, name, kubeconfig string) map[string]string {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	require.NoError(t, err)
	tls, err := json.Marshal(
		map[string][]byte{"caData": config.CAData, "certData": config.CertData, "keyData": config.KeyData},
	)
	require.NoError(t, err)
	return map[string]string{
		"name":   name,
		"server": config.Host,
		"config": `{"tlsClientConfig":{"insecure":false,` + string(tls[1:]) + `}`,
	}
}

func TestClustersAreDiscoveredAndFollowed(t *testing.T) {
	e := newEnv(t)
	east, west, host := e.remote("east"), e.remote("west"), e.hostAsRemote("host")
	east.setValue("settings", "east")
	west.setValue("settings", "west")
	ofEast, ofWest := e.discoverable(east), e.discoverable(west)
	host.apply("---\n" + capiClusterCRD)
	host.kubectl("wait", "--for=condition=Established", "crd/clusters.cluster.x-k8s.io")
	host.apply(
		`{"apiVersion":"cluster.x-k8s.io/v1beta1","kind":"Cluster","metadata":{"name":"capi","labels":{"env":"prod"}}}`,
	)
	e.grantServer(testbed.ReadRule("cluster.x-k8s.io", "clusters"))
	e.applySecret(e.namespace, "capi-kubeconfig", capiLabel+"capi", map[string]string{"value": ofEast})
	e.applySecret(e.namespace, "capi-user-kubeconfig", capiLabel+"capi", map[string]string{"value": ofWest})
	e.applySecret(e.namespace, "capi-ca", capiLabel+"capi", map[string]string{"tls.key": "private"})
	e.applySecret(e.namespace, "cluster-example.com-123", argoLabel+",env=prod", argoSecret(t, "argo", ofEast))
	e.applySecret(e.namespace, "plain", "fleet=true,env=prod", map[string]string{"value.yaml": ofEast})
	e.applySecret(e.namespace, "unlabelled", "env=prod", map[string]string{"kubeconfig": ofEast})

	// A gateway in front of the host shows what the server asks it for.
	gateway, err := testbed.StartGateway(e.host)
	require.NoError(t, err)
	t.Cleanup(gateway.Stop)
	identity, err := e.host.ServiceAccountConfig(t.Context(), testbed.ServiceNamespace, testbed.ServiceName)
	require.NoError(t, err)
	identity.Host, identity.CAData = gateway.URL(), gateway.CAData()
	require.NoError(t, testbed.WriteKubeconfig(filepath.Join(e.dir, "gateway.kubeconfig"), identity))
	e.serverArgs = []string{"--kubeconfig=" + filepath.Join(e.dir, "gateway.kubeconfig")}
	e.startEntries(`clusterDiscovery:
- {format: ClusterAPI, namespaces: [NAMESPACE]}
- {format: ArgoCD, namespaces: [NAMESPACE]}
- {format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}
mirrors: [{name: $(cluster), namespace: $(clusterNamespace), clusterSelector: {matchLabels: {env: prod}}, ` +
		settingsOf + `}]`)

	assert.Contains(t, e.listWarnings(), "may not list or watch secrets")
	send(t, e.host.Admin, request{path: e.mirrorsPath() + "/capi"}).require(t, http.StatusServiceUnavailable)
	e.grantServer(testbed.ReadRule("", "secrets"))
	e.awaitNames("argo", "capi", "plain")
	for name, format := range map[string]string{"argo": "ArgoCD", "capi": "ClusterAPI", "plain": "Kubeconfig"} {
		assert.Equal(t, name+"."+e.namespace, e.awaitValue(name, "east").Status.Origin.Cluster)
		assert.Equal(t, format, e.awaitConnected(name+"."+e.namespace, v1alpha1.ReasonConnected).Spec.DeclaredBy)
	}

	e.applySecret(e.namespace, "capi-kubeconfig", capiLabel+"capi", map[string]string{"value": ofWest})
	e.applySecret(e.namespace, "cluster-example.com-123", argoLabel+",env=prod", argoSecret(t, "argo", ofWest))
	e.awaitValue("capi", "west")
	e.awaitValue("argo", "west")
	host.kubectl("label", "--overwrite", "clusters.cluster.x-k8s.io", "capi", "env=dev")
	e.awaitNames("argo", "plain")
	host.kubectl("label", "secret", "plain", "fleet-")
	e.awaitNames("argo")
	host.kubectl("delete", "secret", "cluster-example.com-123")
	e.awaitNames()
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "mirrorcluster.mirror.example.io/capi."+e.namespace,
			strings.TrimSpace(e.kubectl("get", "mirrorclusters", "--output=name")))
		assert.Contains(c, e.listWarnings(), "no cluster matches the entry $(clusterNamespace)/$(cluster)")
	})
	e.awaitMetric("mirror_unmatched_entries", 1)

	selectors := map[string]bool{}
	for _, asked := range gateway.Requests() {
		if strings.Contains(asked.Path, "/secrets") {
			assert.Equal(t, "/api/v1/namespaces/"+e.namespace+"/secrets", asked.Path)
			selectors[asked.Query().Get("labelSelector")] = true
		}
	}
	assert.Equal(t, map[string]bool{"cluster.x-k8s.io/cluster-name": true, argoLabel: true, "fleet=true": true}, selectors)
}

func TestADiscoveredKubeconfigRunsAndReadsNothing(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("settings", "east")
	_, token := east.readerToken()
	marker, tokenFile := filepath.Join(e.dir, "ran"), filepath.Join(e.dir, "token")
	writeFile(t, tokenFile, token)
	e.discoverable(east)
	gateway := east.behindGateway()
	e.grantServer(testbed.ReadRule("", "secrets"))

	kubeconfig := func(cluster, user string) map[string]string {
		return map[string]string{
			"kubeconfig": fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"+
				"clusters: [{name: c, cluster: {server: %q, %s}}]\nusers: [{name: u, user: {%s}}]", gateway.URL(), cluster, user),
		}
	}
	const unverified = "insecure-skip-tls-verify: true"
	refused := map[string]map[string]string{
		"exec": kubeconfig(unverified,
			"exec: {apiVersion: client.authentication.k8s.io/v1, command: touch, args: ["+marker+"]}"),
		"auth-provider":         kubeconfig(unverified, "auth-provider: {name: oidc}"),
		"tokenFile":             kubeconfig(unverified, "tokenFile: "+tokenFile),
		"client-certificate":    kubeconfig(unverified, "client-certificate: "+tokenFile),
		"client-key":            kubeconfig(unverified, "client-key: "+tokenFile),
		"certificate-authority": kubeconfig("certificate-authority: "+tokenFile, "token: "+token),
	}
	for field, data := range refused {
		e.applySecret(e.namespace, strings.ToLower(field), "fleet=true", data)
	}
	for cause, config := range map[string]string{
		"execProviderConfig": `{"bearerToken":"t","execProviderConfig":{"command":"touch","args":["` + marker + `"]}}`,
		"awsAuthConfig":      `{"awsAuthConfig":{"clusterName":"c"}}`,
		"credential":         `{"tlsClientConfig":{"insecure":true}}`,
	} {
		refused[cause] = map[string]string{"server": gateway.URL(), "config": config}
		e.applySecret(e.namespace, strings.ToLower(cause), argoLabel, refused[cause])
	}
	e.applySecret(e.namespace, "in-cluster", argoLabel, map[string]string{"server": "https://kubernetes.default.svc"})
	e.startEntries(`clusterDiscovery:
- {format: ArgoCD, namespaces: [NAMESPACE]}
- {format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}
mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {}, ` + settingsOf + `}]`)

	for cause := range refused {
		assert.Contains(t, synced(e.awaitReason(strings.ToLower(cause), v1alpha1.ReasonClusterMisconfigured)).Message, cause)
	}
	awaitOutput(t, e.server.Process, "own cluster is skipped.*in-cluster")
	assert.NotContains(t, e.kubectl("get", "mirrorclusters", "-o", "name"), "in-cluster")
	assert.NoFileExists(t, marker)
	assert.Empty(t, gateway.Requests())
	e.applySecret(e.namespace, "exec", "fleet=true", kubeconfig(unverified, "token: "+token))
	e.awaitValue("exec", "east")
}

func TestANamesakeDisplacesNoCluster(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	west.setValue("settings", "impostor")
	ofEast, ofWest := e.discoverable(east), e.discoverable(west)
	e.remotes = []*remote{east}
	tenant := "a-" + e.namespace // It sorts first, so only age can decide.
	require.NoError(t, e.host.EnsureNamespace(t.Context(), tenant))
	require.NoError(t, e.host.Grant(t.Context(), testbed.ServerUser, tenant, testbed.ReadRule("", "secrets")))
	e.grantServer(testbed.ReadRule("", "secrets"))
	e.applySecret(e.namespace, "old", argoLabel, argoSecret(t, "prod", ofEast))
	older := time.Now()
	e.startEntries(`clusterDiscovery: [{format: ArgoCD, namespaces: [NAMESPACE, a-NAMESPACE]}]
mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {}, ` + settingsOf + `}]`)
	e.awaitReason("prod", v1alpha1.ReasonSourceNotFound)
	before := e.list(metav1.ListOptions{})

	require.Eventually(t, func() bool { return time.Now().Unix() > older.Unix() }, patience, pollInterval,
		"ages are in whole seconds")
	for _, name := range []string{"prod", "east"} {
		e.applySecret(tenant, name, argoLabel, argoSecret(t, name, ofWest))
		e.awaitCluster(name+"."+tenant, func(c *assert.CollectT, namesake *v1alpha1.MirrorCluster) {
			require.Len(c, namesake.Status.Problems, 1)
			assert.Equal(c, v1alpha1.ReasonNameClash, namesake.Status.Problems[0].Reason)
		})
	}
	assert.Equal(t, "old", e.awaitConnected("prod."+e.namespace, v1alpha1.ReasonConnected).Spec.SecretRef.Name)
	assert.Equal(t, before, e.list(metav1.ListOptions{}))
}
