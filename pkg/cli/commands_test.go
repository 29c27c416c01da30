package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const header = "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\n"

func entryOf(apiVersion, kind string) string {
	return fmt.Sprintf("mirrors: [{name: web, namespace: team, clusters: [east], "+
		"sourceResource: {apiVersion: %s, kind: %s, namespace: apps, name: web}}]\n", apiVersion, kind)
}

// asManifest writes a ConfigMap that holds text, and returns its path.
func asManifest(t *testing.T, text string) string {
	t.Helper()
	return tempFile(t, "apiVersion: v1\nkind: ConfigMap\n"+
		"metadata: {name: c, labels: {mirror.example.io/config: 'true'}}\ndata: {a: "+strconv.Quote(text)+"}\n")
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func execute(t *testing.T, command *cobra.Command, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, warnings strings.Builder
	command.SilenceErrors = true
	command.SilenceUsage = true
	command.SetOut(&out)
	command.SetErr(&warnings)
	command.SetArgs(args)
	err = command.ExecuteContext(t.Context())
	return out.String(), warnings.String(), err
}

func TestValidateAloneNeedsNoClusters(t *testing.T) {
	path := asManifest(t, header+entryOf("v1", "ConfigMap"))
	_, _, err := execute(t, newValidateCommand(), "--config", path)
	require.ErrorContains(t, err, "no such cluster")
	out, _, err := execute(t, newValidateCommand(), "--config", path, "--alone")
	require.NoError(t, err)
	assert.Contains(t, out, "entries: 1")
}

func TestRBACNeverInventsAResource(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/apis" {
			_, _ = io.WriteString(w, `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1"}]}]}`)
			return
		}
		if r.URL.Path != "/apis/apps/v1" {
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"NotFound","code":404}`)
			return
		}
		_, _ = io.WriteString(w, `{"kind":"APIResourceList","groupVersion":"apps/v1","resources":[
			{"name":"deployments","kind":"Deployment","namespaced":true,"verbs":["list","watch"],"shortNames":["deploy"]}]}`)
	}))
	defer server.Close()
	asked := "kubeconfig: " + tempFile(t, "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]\n")
	const notAsked = "secretRef: {namespace: a, name: a}"

	for _, test := range []struct{ access, apiVersion, kind, granted, warning, failure string }{
		{access: asked, apiVersion: "apps/v1", kind: "Deployment", granted: "- deployments\n"},
		{access: asked, apiVersion: "apps/v1", kind: "deployments", failure: `did you mean "Deployment"?`},
		{access: asked, apiVersion: "apps/v1", kind: "Deploymnet", failure: "entry team/web: Deploymnet is not served"},
		{access: asked, apiVersion: "apps/v1beta2", kind: "Deployment", warning: "entry team/web is left out"},
		{access: asked, apiVersion: "example.io/v1", kind: "Widget", warning: "entry team/web is left out"},
		{access: asked, apiVersion: "example.io/v1", kind: "widgets", failure: "is the name of a resource"},
		{access: notAsked, apiVersion: "example.io/v1", kind: "Widget", granted: "- widgets\n", warning: "is assumed"},
		{access: notAsked, apiVersion: "apps/v1", kind: "deployments", failure: "is the name of a resource"},
	} {
		path := asManifest(t, header+"clusters: [{name: east, "+test.access+"}]\n"+entryOf(test.apiVersion, test.kind))
		out, warnings, err := execute(t, newRBACCommand(), "--config", path, "--cluster", "east", "--user", "mirror")
		if test.failure == "" {
			assert.NoError(t, err, test)
		} else {
			assert.ErrorContains(t, err, test.failure, test)
		}
		assert.Contains(t, warnings, test.warning, test)
		assert.Contains(t, out, test.granted, test)
		assert.Equal(t, test.granted == "", out == "", test)
	}
}

const grantAndCluster = header + `clusters: [{name: east, secretRef: {namespace: a, name: a}}]
grants:
- name: own
  namespaces: [team-a, team-b]
  clusters: [east]
  resources: [{kinds: [ConfigMap], namespaces: [$(mirrorNamespace)]}]
`

func definitionOf(namespace string) string {
	return "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorDefinition\nmetadata: {name: d}\nspec:\n" +
		"  clusters: [east]\n  sourceResource: {apiVersion: v1, kind: ConfigMap, name: a, namespace: " + namespace + "}\n"
}

func TestValidateChecksDefinitionsAgainstTheGrantsThatItIsGiven(t *testing.T) {
	path := tempFile(t, definitionOf("team-b"))
	out, warnings, err := execute(t, newValidateCommand(), "--config", path)
	require.NoError(t, err)
	assert.Contains(t, out, "definitions: 1")
	assert.Contains(t, warnings, "no grant")
	_, _, err = execute(t, newValidateCommand(), "--config", tempFile(t, definitionOf("a")+"  optinal: true\n"))
	assert.ErrorContains(t, err, "file.yaml:7: spec.optinal")

	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "grants.yaml"), []byte(grantAndCluster), 0o600))
	for _, path := range []string{filepath.Dir(path), tempFile(t, grantAndCluster+"---\n"+definitionOf("team-b"))} {
		_, _, err = execute(t, newValidateCommand(), "--config", path, "-n", "team-b")
		require.NoError(t, err)
		_, _, err = execute(t, newValidateCommand(), "--config", path, "-n", "team-a")
		assert.ErrorContains(t, err, "MirrorDefinition team-a/d: NotGranted")
	}
}

func TestRBACCoversWhatTheGrantsAllow(t *testing.T) {
	out, _, err := execute(t, newRBACCommand(), "--config", tempFile(t, grantAndCluster), "--cluster=east", "--user=u")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)namespace: team-a\nrules:.*configmaps.*namespace: team-b\nrules:.*configmaps`, out)
	assert.NotContains(t, out, "ClusterRole")
}
