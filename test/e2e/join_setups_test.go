package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func (j *joining) addContext(name string, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
	path := filepath.Join(j.dir, "contexts")
	all, err := clientcmd.LoadFromFile(path)
	require.NoError(j.t, err)
	all.Clusters[name], all.AuthInfos[name] = cluster, user
	all.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	require.NoError(j.t, clientcmd.WriteToFile(*all, path))
}

func (j *joining) storedAddress() *clientcmdapi.Cluster {
	stored, err := clientcmd.Load(j.secretOn(j.host).Data["kubeconfig"])
	require.NoError(j.t, err)
	return stored.Clusters[j.name]
}

func TestAfterOneJoinTheRightsFollowGit(t *testing.T) {
	j := newJoining(t)
	role, admin := "reader-"+j.name, "--kubeconfig="+j.east.Kubeconfig
	printRBAC := func(args ...string) string {
		path := filepath.Join(j.dir, "git.yaml")
		writeFile(t, path, j.kubectl("get", "configmap", "mirrors", "-o", "yaml"))
		out, err := exec.CommandContext(t.Context(), serverBinary,
			append([]string{"rbac", "--config", path}, args...)...).Output()
		require.NoError(t, err)
		return strings.Replace(string(out), "mirror-remote-reader", role, 1) // The remote is shared.
	}
	assert.Regexp(t, "(?s)no ClusterRole "+role+" yet.*lasts 30d.*Added the right to read what the ClusterRole "+role,
		j.must("join", "--context=east", "--labels=env=prod", "--cluster-role="+role))
	j.east.setValue("second", "second")
	j.declare("settings", "second")
	j.east.apply(printRBAC())
	j.awaitValue("second."+j.name, "second")

	j.fails("no ClusterRole typo.*--cluster-role", "join", "--context=east", "--cluster-role=typo")

	t.Log("The narrowest rights can come from git too.")
	j.east.setValue("third", "third")
	j.declare("third")
	j.awaitReason("third."+j.name, v1alpha1.ReasonForbidden)
	j.east.apply(printRBAC("--cluster="+j.name, "--labels=env=prod", admin))
	j.awaitValue("third."+j.name, "third")

	t.Log("A Secret gets a Role, and the ClusterRole is kept until it is taken away.")
	j.applyConfigMap("secrets", configHeader+"mirrors: [{name: s.$(cluster), namespace: a, clusterSelector: {}, "+
		"allowSecret: true, sourceResource: {apiVersion: v1, kind: Secret, namespace: "+j.namespace+", name: s}}]")
	out := j.must("join", "--context=east")
	assert.Contains(t, out, `Added the right to read secrets named "s"`)
	assert.NotRegexp(t, "Removed|configmaps", out)
	assert.Contains(t, j.must("join", "--context=east", "--cluster-role="),
		"Removed the right to read what the ClusterRole")
	j.must("leave", "--context=east")
	assert.Empty(t, j.leftovers())
}

func TestJoinStoresNothingOfTheOperatorsWayIn(t *testing.T) {
	j := newJoining(t)
	j.east.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt}, data: {ca.crt: %q}}",
		j.east.CA.CertPEM))
	published := j.east.kubectl("get", "--raw", "/api/v1/namespaces/"+j.namespace+"/configmaps/kube-root-ca.crt")
	j.east.kubectl("create", "clusterrolebinding", j.name, "--clusterrole=cluster-admin",
		"--serviceaccount="+j.namespace+":operator")
	operator, err := j.east.ServiceAccountConfig(t.Context(), j.namespace, "operator")
	require.NoError(t, err)
	login, err := testbed.StartGateway(j.east.Cluster)
	require.NoError(t, err)
	t.Cleanup(login.Stop)
	login.SetFilter(when(pathEndsIn("/kube-root-ca.crt"), func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(published)) // No controller publishes it here.
	}))
	proxy := testbed.StartProxy(strings.TrimPrefix(login.URL(), "https://"), "operator:password")
	t.Cleanup(proxy.Close)
	oidc := &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
		"client-id": "kubectl", "idp-issuer-url": login.URL(), "id-token": operator.BearerToken,
	}}}
	j.addContext("login", &clientcmdapi.Cluster{
		Server: login.URL(), CertificateAuthorityData: login.CAData(),
		ProxyURL: "http://operator:password@" + proxy.Listener.Addr().String(),
	}, oidc)
	j.addContext("typo", &clientcmdapi.Cluster{Server: login.URL(), ProxyURL: "htp://operator:password@proxy"}, oidc)
	j.addContext("insecure", &clientcmdapi.Cluster{Server: operator.Host, InsecureSkipTLSVerify: true}, oidc)

	j.addContext("space", &clientcmdapi.Cluster{Server: login.URL(), ProxyURL: "http://operator:a password@proxy"}, oidc)
	limited := j.name + "-limited"
	limitedConfig, err := j.east.UserConfig(limited)
	require.NoError(t, err)
	require.NoError(t, j.east.Grant(t.Context(), limited, "", rbacv1.PolicyRule{
		Verbs: []string{"*"}, APIGroups: []string{"", "apps", rbacv1.GroupName}, Resources: []string{
			"namespaces", "serviceaccounts", "roles", "rolebindings", "clusterroles", "clusterrolebindings", "secrets",
			"configmaps", "deployments",
		},
	}))
	j.addContext("limited", &clientcmdapi.Cluster{Server: operator.Host, CertificateAuthorityData: j.east.CA.CertPEM},
		&clientcmdapi.AuthInfo{ClientCertificateData: limitedConfig.CertData, ClientKeyData: limitedConfig.KeyData})

	j.fails("proxy-url", "join", "--context=typo")
	j.fails("proxy-url", "join", "--context=space")
	j.fails("refused issuing a token.*check --context", "join", "--context=limited")
	j.fails("give --certificate-authority", "join", "--context=insecure")
	j.fails("without a login.*--server", "join", "--context=east", "--server=https://operator:password@east")
	j.fails("--proxy-url is not", "join", "--context=east", "--proxy-url=operator:password@proxy")
	j.fails("--certificate-authority has no PEM", "join", "--context=east", "--certificate-authority="+j.east.Kubeconfig)
	assert.Empty(t, j.leftovers())

	assert.Regexp(t, "(?s)give --proxy-url.*is connected",
		j.must("join", "--context=login", "--server="+operator.Host, "--labels=env=prod"))
	j.awaitValue("settings."+j.name, "initial")
	assert.Empty(t, j.storedAddress().ProxyURL)

	t.Log("What the Pods are given is kept, and is only in the Secret.")
	forPods := testbed.StartProxy(j.east.Address(), "pods:password")
	t.Cleanup(forPods.Close)
	proxyURL, authority := "http://pods:password@"+forPods.Listener.Addr().String(), filepath.Join(j.dir, "ca.pem")
	writeFile(t, authority, "\uFEFF"+strings.ReplaceAll(string(j.east.CA.CertPEM), "\n", "\r\n"))
	j.must("join", "--context=insecure", "--proxy-url="+proxyURL, "--certificate-authority="+authority)
	j.must("join", "--context=login")
	assert.Equal(t, proxyURL, j.storedAddress().ProxyURL)
	assert.Equal(t, string(j.east.CA.CertPEM), string(j.storedAddress().CertificateAuthorityData))
	assert.NotContains(t, j.kubectl("get", "configmaps", "-o", "yaml"), "password")

	t.Log("After a change of proxy, the status of the old one does not count.")
	began := time.Now()
	out, _ := j.try("join", "--context=login", "--image=unused", "--timeout=4s", "--proxy-url=")
	assert.Greater(t, time.Since(began), 2*time.Second)
	assert.Contains(t, out, "--image has no effect")
	j.must("leave", "--context=east")
}

// applyFirstVersion makes on both sides what a fixture has. A line "# On the SIDE" comes before each object.
func (j *joining) applyFirstVersion(fixture string) (account string) {
	text, err := os.ReadFile(filepath.Join("testdata", fixture))
	require.NoError(j.t, err)
	hashed := func(name, scope string) string {
		return fmt.Sprintf("%s-%.4x", name[:min(len(name), 38)], sha256.Sum256([]byte(scope+"/"+name)))
	}
	sides := map[string]*remote{"remote": j.east, "host": j.hostAsRemote("host")}
	uidOf := func(side string) string {
		return sides[side].kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
	}
	account = "mirror-" + hashed(j.name, uidOf("host")+"/"+j.namespace)
	require.NoError(j.t, j.east.EnsureNamespace(j.t.Context(), "mirror-system"))
	filled := strings.NewReplacer(
		"REMOTE_OWNER", hashed(account, "mirror-system"), "HOST_OWNER", hashed("mirror-cluster-"+j.name, j.namespace),
		"REMOTE_UID", uidOf("remote"), "REMOTE_URL", j.east.Admin.Host, "HOST_URL", j.host.Admin.Host,
		"ACCOUNT", account, "NAMESPACE", j.namespace, "CLUSTER", j.name,
	).Replace(string(text))
	for _, document := range strings.Split(filled, "---\n# On the ")[1:] {
		side, manifest, _ := strings.Cut(document, "\n")
		path := filepath.Join(j.t.TempDir(), "object.yaml")
		writeFile(j.t, path, manifest)
		_, err := sides[side].Kubectl(j.t.Context(), "apply", "--server-side", "--field-manager=mirror-apiserver-join", "-f",
			path)
		require.NoError(j.t, err)
	}
	return account
}

// storeToken fills in the kubeconfig, which a fixture cannot have.
func (j *joining) storeToken(holder, issuer *testbed.Cluster, namespace, account string) (*corev1.Secret, string) {
	config, err := issuer.ServiceAccountConfig(j.t.Context(), namespace, account)
	require.NoError(j.t, err)
	kubeconfig := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: %s,
  clusters: [{name: %[1]s, cluster: {server: %q, certificate-authority-data: %s}}],
  contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}], users: [{name: %[1]s, user: {token: %[4]s}}]}`,
		j.name, config.Host, base64.StdEncoding.EncodeToString(issuer.CA.CertPEM), config.BearerToken)
	secret := j.secretOn(holder)
	_, err = holder.Kubectl(j.t.Context(), "patch", "secret", secret.Name, "-n", secret.Namespace,
		"--patch", fmt.Sprintf(`{"stringData": {"name": %q, "kubeconfig": %q}}`, j.name, kubeconfig))
	require.NoError(j.t, err)
	return secret, kubeconfig
}

func TestWhatTheFirstVersionOfJoinMadeIsTakenOver(t *testing.T) {
	takeOver := func(j *joining) {
		j.awaitValue("settings."+j.name, "initial")
		assert.NotRegexp(j.t, "Added|Removed|changes", j.must("join", "--context=east"))
		j.must("leave", "--context=east")
		assert.Empty(j.t, j.leftovers())
	}
	t.Run("directly", func(t *testing.T) {
		j := newJoining(t)
		j.storeToken(j.host, j.east.Cluster, "mirror-system", j.applyFirstVersion("join-version-1.yaml"))
		_, awaitRenewal := j.ageToken(j.host, j.east.Cluster)
		j.restart()
		awaitRenewal()
		takeOver(j)
	})
	t.Run("by agent", func(t *testing.T) {
		j := newJoining(t)
		own, err := j.east.ServiceAccountConfig(t.Context(), "mirror-system",
			j.applyFirstVersion("join-agent-version-1.yaml"))
		require.NoError(t, err)
		require.NoError(t, testbed.WriteKubeconfig(j.east.kubeconfig, own))
		_, kubeconfig := j.storeToken(j.east.Cluster, j.host, j.namespace, "mirror-cluster-"+j.name)
		writeFile(t, filepath.Join(j.dir, "mounted"), kubeconfig)
		j.runAgent("--name="+j.name, "--host-kubeconfig="+filepath.Join(j.dir, "mounted"), "--kubeconfig="+j.east.kubeconfig)
		takeOver(j)
	})
}
