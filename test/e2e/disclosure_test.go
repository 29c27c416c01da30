package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const (
	// Every made-up credential and hidden value holds confidential, so one search finds them all.
	confidential = "confidential"
	shownValue   = "value-for-readers-only"
)

func TestNoCredentialOrSecretValueIsDisclosed(t *testing.T) {
	e := newEnv(t)
	auditPolicy, auditLog := filepath.Join(e.dir, "audit-policy"), filepath.Join(e.dir, "audit.log")
	writeFile(t, auditPolicy, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: RequestResponse}]")
	e.serverArgs = []string{"-v=10", "--audit-policy-file=" + auditPolicy, "--audit-log-path=" + auditLog}

	east := e.remote("east")
	east.setValue("plain", "initial")
	_, token := east.readerToken()
	pair := east.readerCertificate()
	reasons := map[string]string{"secret": v1alpha1.ReasonSynced}
	mirrors := []mirror{projectedSecret(east)}
	add := func(name, reason string) *remote {
		r := e.eastAs(name)
		m := r.configMapMirror("plain")
		m.Name, reasons[name] = name, reason
		mirrors = append(mirrors, m)
		return r
	}
	add("token", v1alpha1.ReasonSynced).presentAs(clientcmdapi.AuthInfo{Token: token})
	add("bad-token", v1alpha1.ReasonUnauthorized).presentAs(clientcmdapi.AuthInfo{Token: confidential})
	add("token-as-path", v1alpha1.ReasonClusterMisconfigured).presentAs(clientcmdapi.AuthInfo{TokenFile: confidential})
	add("key",
		v1alpha1.ReasonSynced).presentAs(clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
	add("proxy", v1alpha1.ReasonSynced).allowAll().behindProxy(confidential, confidential)
	add("bad-proxy", v1alpha1.ReasonClusterMisconfigured).behindProxy("another", confidential)
	add("plugin", v1alpha1.ReasonSynced).
		presentPlugin("echo confidential >&2\n" + printCredential(t, authentication.ExecCredentialStatus{Token: token}))
	add("bad-plugin", v1alpha1.ReasonClusterMisconfigured).
		presentPlugin("echo confidential; echo confidential >&2; exit 1")
	add("userinfo", v1alpha1.ReasonSynced).allowAll().
		editKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			cluster.Server = strings.Replace(cluster.Server, "://", "://user:"+confidential+"@", 1)
		})
	writeFile(t, add("unparsable", v1alpha1.ReasonClusterMisconfigured).kubeconfig, "users: "+confidential)
	e.start(mirrors...)
	for name, reason := range reasons {
		e.awaitReason(name, reason)
	}

	reader, err := e.host.ServiceAccountConfig(t.Context(), e.namespace, "reader")
	require.NoError(t, err)
	require.NoError(
		t,
		e.host.Grant(t.Context(), "system:serviceaccount:"+e.namespace+":reader", "",
			testbed.ReadRule(v1alpha1.GroupName, "*")),
	)
	responses := readEveryForm(e, e.host.Admin) + readEveryForm(e, e.server.Direct(reader))
	stranger := e.server.Direct(e.host.AnonymousConfig())
	stranger.BearerToken = confidential
	responses += string(send(t, stranger, request{path: e.mirrorsPath()}).require(t, http.StatusUnauthorized).body)
	metrics := string(send(t, e.server.Direct(e.host.Admin), request{path: "/metrics"}).require(t, http.StatusOK).body)
	require.NoError(t, e.server.Terminate(t.Context()))
	audit, err := os.ReadFile(auditLog)
	require.NoError(t, err)

	require.Contains(t, responses, base64.StdEncoding.EncodeToString([]byte(shownValue)))
	require.Contains(t, metrics, "bad-proxy")
	require.Contains(t, string(audit), e.mirrorsPath()+"/secret")
	require.Contains(t, e.server.Log(), e.mirrorsPath()+"/secret", "the log is not verbose")
	credentials := []string{confidential, token, reader.BearerToken, strings.Split(string(pair.Key), "\n")[1]}
	assertUndisclosed(t, "a response", responses, credentials)
	outputs := map[string]string{"the metrics": metrics, "the log": e.server.Log(), "the audit log": string(audit)}
	for where, text := range outputs {
		assertUndisclosed(t, where, text, append(credentials, shownValue))
	}
}

// projectedSecret creates a Secret as kubectl apply would, and returns an entry that hides one of its values.
func projectedSecret(r *remote) mirror {
	_, err := r.Client.CoreV1().Secrets(r.namespace).Create(r.t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "secret", Annotations: map[string]string{
			corev1.LastAppliedConfigAnnotation: fmt.Sprintf(`{"stringData":{"hidden":%q}}`, confidential),
		}},
		StringData: map[string]string{"shown": shownValue, "hidden": confidential},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	m := r.mirrorOf("v1", "Secret", "secret")
	m.AllowSecret, m.Projection = true, &projection{Exclude: []string{"/data/hidden"}}
	return m
}

// readEveryForm returns the headers and bodies of gets, lists and watches of both resources.
func readEveryForm(e *env, config *rest.Config) string {
	var all strings.Builder
	for _, r := range []request{
		{path: e.mirrorsPath() + "/secret"},
		{path: e.mirrorsPath()},
		{path: e.mirrorsPath(), header: accept("application/yaml")},
		{path: e.mirrorsPath() + "?includeObject=Object", header: accept("application/json;as=Table;g=meta.k8s.io;v=v1")},
		{path: e.mirrorsPath() + "?watch=true&timeoutSeconds=1"},
		{path: apiPath + "/mirrorclusters"},
	} {
		answer := send(e.t, config, r).require(e.t, http.StatusOK)
		fmt.Fprintln(&all, answer.header, string(answer.body))
	}
	return all.String()
}

// assertUndisclosed looks for each value as it is, as Go prints bytes, and at each alignment within base64.
func assertUndisclosed(t *testing.T, where, text string, values []string) {
	t.Helper()
	for _, value := range values {
		forms := []string{value, strings.Trim(fmt.Sprintf("%d", []byte(value)), "[]")}
		for skip := range 3 {
			tail := value[skip:]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(tail[:len(tail)/3*3])))
		}
		for _, form := range forms {
			if before, _, found := strings.Cut(text, form); found {
				assert.Failf(t, "disclosure", "%s holds %q after %q", where, form, before[max(len(before)-200, 0):])
			}
		}
	}
}
