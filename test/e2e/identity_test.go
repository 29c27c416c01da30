package e2e

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

var realTokenLifetime = flag.Bool("real-token-lifetime", false, "wait for a token of ten minutes to expire")

// trustIssuerOf restarts the remote so that it knows the host's ServiceAccounts, as host:<name>.
func (r *remote) trustIssuerOf(host *testbed.Cluster, audience string) {
	path := filepath.Join(r.t.TempDir(), "authentication.yaml")
	writeFile(r.t, path, fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: "https://%s", certificateAuthority: %q, audiences: [%q]}
  claimMappings: {username: {claim: sub, prefix: "host:"}}`, host.Address(), host.CA.CertPEM, audience))
	r.KillAPIServer()
	require.NoError(r.t, r.StartAPIServer(r.t.Context(), "--authentication-config="+path))
}

// reachHostThroughGateway comes between prepareServer and the server's start.
func (e *env) reachHostThroughGateway() *testbed.Gateway {
	gateway, err := testbed.StartGateway(e.host)
	require.NoError(e.t, err)
	e.t.Cleanup(gateway.Stop)
	config, err := clientcmd.BuildConfigFromFlags("", e.server.HostKubeconfig())
	require.NoError(e.t, err)
	config.Host, config.CAData = gateway.URL(), gateway.CAData()
	require.NoError(e.t, testbed.WriteKubeconfig(e.server.HostKubeconfig(), config))
	return gateway
}

func TestAServiceAccountTokenIsRenewedWithoutAnEvent(t *testing.T) {
	e := newEnv(t)
	lifetime := 12 * time.Second
	if *realTokenLifetime {
		lifetime = 10 * time.Minute
	}
	e.kubectl("create", "clusterrolebinding", e.namespace,
		"--clusterrole=system:service-account-issuer-discovery", "--group=system:unauthenticated")
	require.NoError(t, e.host.EnsureNamespace(t.Context(), testbed.ServiceNamespace))
	require.NoError(t, e.host.Grant(t.Context(), testbed.ServerUser, testbed.ServiceNamespace, rbacv1.PolicyRule{
		Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"},
	}))
	east := e.attach("east", clusters.privateCluster(t))
	e.discoverable(east)
	east.trustIssuerOf(e.host, "https://"+east.relay.Address())
	require.NoError(t, east.Grant(t.Context(), "host:"+testbed.ServerUser, e.namespace,
		testbed.ReadRule("", "configmaps")))
	east.setValue("settings", "initial")
	e.writeEntries(`clusters:
- {name: east, kubeconfig: east.kubeconfig, identity: {provider: ServiceAccountToken}}
- {name: wrong, kubeconfig: east.kubeconfig, identity: {provider: ServiceAccountToken, audience: other}}
- {name: own, kubeconfig: east.kubeconfig,
   identity: {provider: ServiceAccountToken, audience: "https://kubernetes.default.svc"}}
mirrors: [{name: settings, namespace: NAMESPACE, clusters: [east], ` + settingsOf + `}]`)
	e.prepareServer("--config="+e.configPath(), "--remote-watch-timeout=2s")

	var latest atomic.Pointer[string]
	e.reachHostThroughGateway().SetFilter(when(pathEndsIn("/token"),
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.Header.Set("Accept", "application/json")
			answer, issued := httptest.NewRecorder(), authenticationv1.TokenRequest{}
			next.ServeHTTP(answer, r)
			if json.Unmarshal(answer.Body.Bytes(), &issued) != nil || answer.Code != http.StatusCreated {
				w.WriteHeader(answer.Code)
				return
			}
			if status := &issued.Status; !*realTokenLifetime {
				status.ExpirationTimestamp.Time = time.Now().Add(lifetime)
				status.Token, _ = e.host.Redate(status.Token, time.Now(), status.ExpirationTimestamp.Time)
			}
			if issued.Spec.Audiences[0] == "https://"+east.relay.Address() {
				latest.Store(&issued.Status.Token)
			}
			w.Header().Set("Content-Type", "application/json")
			assert.NoError(t, json.NewEncoder(w).Encode(issued))
		}))
	require.NoError(t, e.server.Start(t.Context()))
	require.NoError(t, e.server.Register(t.Context()))
	e.awaitValue("settings", "initial")
	events, first := e.watchFromNow(), *latest.Load()

	assert.Contains(t, connected(e.awaitConnected("wrong", v1alpha1.ReasonUnauthorized)).Message, "for the audience other")
	assert.Contains(t, connected(e.awaitConnected("own", v1alpha1.ReasonClusterMisconfigured)).Message, "host's own")
	isRefusedBy := func(cluster *testbed.Cluster) bool {
		config := cluster.AnonymousConfig()
		config.BearerToken = first
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(e.namespace).List(t.Context(),
			metav1.ListOptions{})
		return apierrors.IsUnauthorized(err)
	}
	assert.True(t, isRefusedBy(e.host), "it is good nowhere else")
	require.Eventually(t, func() bool { return isRefusedBy(east.Cluster) }, lifetime+patience, time.Second)

	east.relay.Refuse() // So that the next watch needs a token.
	require.NoError(t, east.relay.Pass())
	east.setValue("settings", "after the expiry")
	m := events.expect(watch.Modified, "settings")
	assert.Equal(t, "after the expiry", valueOf(t, m))
	assert.Equal(t, v1alpha1.ReasonSynced, synced(m).Reason)
	assertUndisclosed(t, "the log", e.server.Log(), []string{first})
}

// eksStandIn takes an AWS token for the remote's own, and notes where each was sent.
type eksStandIn struct {
	*testbed.Gateway
	// seen has the presigned URL of each token, by the first step of the path.
	seen sync.Map
}

func (r *remote) standInForEKS() *eksStandIn {
	s := &eksStandIn{Gateway: r.behindGateway()}
	_, token := r.readerToken()
	s.SetFilter(func(w http.ResponseWriter, in *http.Request, next http.Handler) {
		prefix, rest, _ := strings.Cut(in.URL.Path[1:], "/")
		encoded, isAWS := strings.CutPrefix(in.Header.Get("Authorization"), "Bearer k8s-aws-v1.")
		presigned, _ := base64.RawURLEncoding.DecodeString(encoded)
		s.seen.Store(prefix, string(presigned))
		if isAWS {
			in.Header.Set("Authorization", "Bearer "+token)
		}
		in.URL.Path = "/" + rest
		next.ServeHTTP(w, in)
	})
	return s
}

func TestADiscoveredClusterGetsATokenOnlyWhereTheRuleAllows(t *testing.T) {
	e := newEnv(t)
	east := e.eastAs("east")
	east.setValue("settings", "east")
	eks := east.standInForEKS()
	e.discoverable(east)
	authority := base64.StdEncoding.EncodeToString(eks.CAData())
	verified := fmt.Sprintf(`"tlsClientConfig": {"caData": %q}`, authority)
	const aws = `"awsAuthConfig": {"clusterName": "prod"}, `
	byName := strings.Replace(eks.URL(), "127.0.0.1", "localhost", 1)
	refused := map[string]struct{ server, config, cause string }{
		"host":     {byName, aws + verified, "allowedHosts"},
		"login":    {strings.Replace(byName, "//", "//127.0.0.1@", 1), aws + verified, "allowedHosts"},
		"plain":    {strings.Replace(eks.URL(), "https", "http", 1), aws + verified, "https"},
		"insecure": {eks.URL(), aws + `"tlsClientConfig": {"insecure": true}`, "verified"},
		"renamed":  {eks.URL(), aws + `"tlsClientConfig": {"serverName": "other"}`, "another name"},
		"proxied":  {eks.URL(), aws + verified + `, "proxyUrl": "` + byName + `"`, "proxy"},
		"region":   {eks.URL(), `"execProviderConfig": {"args": ["-i", "a", "--region=a.example/"]}`, "region"},
		"nameless": {eks.URL(), verified, "clusterName"},
		"role": {
			eks.URL(), `"awsAuthConfig": {"clusterName": "a", "roleARN": "arn:aws:iam::1:role/admin"}`, "allowedRoles",
		},
	}
	declare := func(name, server, config string) {
		e.applySecret(e.namespace, name, "argocd.argoproj.io/secret-type=cluster",
			map[string]string{"server": server + "/" + name, "config": "{" + config + "}"})
	}
	for name, c := range refused {
		declare(name, c.server, c.config)
	}
	marker := filepath.Join(e.dir, "ran")
	declare("argo", eks.URL(), aws+verified)
	declare("exec", eks.URL(), verified+`, "execProviderConfig": {"command": "touch", "args": ["`+marker+
		`", "--cluster-name", "prod"], "env": {"AWS_REGION": "eu-west-1"}}`)
	host := e.hostAsRemote("host")
	host.apply(strings.Replace(
		fmt.Sprintf(schemalessCRD, "multicluster.x-k8s.io", "ClusterProfile", "clusterprofiles"), "name: v1,",
		"name: v1alpha1,", 1))
	e.kubectl("wait", "crd/clusterprofiles.multicluster.x-k8s.io", "--for=condition=Established")
	host.apply(fmt.Sprintf(`
apiVersion: multicluster.x-k8s.io/v1alpha1
kind: ClusterProfile
metadata: {name: profile, labels: {env: prod}}
status:
  accessProviders:
  - {name: far, cluster: {server: "%s/far"}}
  - {name: near, cluster: {server: "%s/profile", certificate-authority-data: %s}}`, byName, eks.URL(), authority))
	e.grantServer(testbed.ReadRule("", "secrets"))
	e.grantServer(testbed.ReadRule("multicluster.x-k8s.io", "clusterprofiles"))
	e.startEntries(`clusterDiscovery:
- format: ArgoCD
  namespaces: [NAMESPACE]
  identity: {provider: AWS, allowedHosts: [127.0.0.0/8], allowedRoles: ["arn:aws:iam::1:role/mirror-*"]}
- {format: ClusterProfile, namespaces: [NAMESPACE],
   identity: {provider: AWS, region: us-west-2, allowedHosts: [127.0.0.1]}}
mirrors: [{name: $(cluster), namespace: NAMESPACE, clusterSelector: {}, ` + settingsOf + `}]`)

	for name, region := range map[string]string{"argo": "ap-south-1", "exec": "eu-west-1", "profile": "us-west-2"} {
		e.awaitValue(name, "east")
		presigned, _ := eks.seen.Load(name)
		assert.Contains(t, presigned, "https://sts."+region+".amazonaws.com/")
	}
	profile := e.awaitConnected("profile."+e.namespace, v1alpha1.ReasonConnected)
	assert.Equal(t, "prod", profile.Labels["env"])
	assert.Equal(t, "profile", profile.Spec.ProfileRef.Name)
	for name, c := range refused {
		assert.Contains(t, synced(e.awaitReason(name, v1alpha1.ReasonClusterMisconfigured)).Message, c.cause)
		_, reached := eks.seen.Load(name)
		assert.False(t, reached, name)
	}
	assert.NoFileExists(t, marker)
}
