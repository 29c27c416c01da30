package config

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	configLabel = `labels: {mirror.example.io/config: "true"}`
	metadata    = "metadata: {name: c, namespace: ns, " + configLabel + "}"
	configMap   = "apiVersion: v1\nkind: ConfigMap\n" + metadata + "\n"
	secret      = "apiVersion: v1\nkind: Secret\nstringData: {token: hunter2}\n"
)

var onHost = strings.Replace(clean, "kubeconfig: east.kubeconfig", "host: true", 1)

func literal(text string) string {
	return "data:\n  a.yaml: |\n    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

// loadManifests loads a directory that has the contents as f0.yaml and so on, and a kustomization.
func loadManifests(t *testing.T, contents ...string) (*Configuration, error) {
	t.Helper()
	path := &Path{Name: t.TempDir(), MaxBytes: DefaultMaxBytes}
	write(t, filepath.Join(path.Name, "kustomization.yaml"), "resources: [f0.yaml]\n")
	for i, content := range contents {
		write(t, filepath.Join(path.Name, fmt.Sprintf("f%d.yaml", i)), content)
	}
	return path.LoadWithManifests(false)
}

func TestManifestsReadLikeTheFilesInThem(t *testing.T) {
	want, err := parse(onHost)
	require.NoError(t, err)
	clusters, mirrors, _ := strings.Cut(onHost, "mirrors:")
	item := metadata + ", data: {a: " + strconv.Quote(onHost) + "}"
	unrelated := "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}\n"
	for name, contents := range map[string][]string{
		"literal":       {configMap + literal(onHost)},
		"binaryData":    {configMap + "binaryData: {a: " + base64.StdEncoding.EncodeToString([]byte(onHost)) + "}"},
		"List":          {"apiVersion: v1\nkind: List\nitems: [{kind: Secret}, {kind: ConfigMap, " + item + "}]"},
		"ConfigMapList": {"apiVersion: v1\nkind: ConfigMapList\nitems: [{" + item + "}]"},
		"other objects": {secret + "---\n" + configMap + literal(onHost), secret, unrelated},
		"a plain file":  {configMap + literal(header+"mirrors:"+mirrors), clusters},
	} {
		got, err := loadManifests(t, contents...)
		if assert.NoError(t, err, name) {
			assert.Equal(t, want.Clusters, got.Clusters, name)
			assert.Equal(t, want.Mirrors, got.Mirrors, name)
		}
	}
}

func TestAManifestsErrorIsNamedWithItsPlace(t *testing.T) {
	wrong := header + "mirors: []"
	edited := func(from, to string) string { return strings.Replace(configMap, from, to, 1) + literal(onHost) }
	aliased := configMap + "data:\n  a: &a " + strings.Repeat("x", 100_000) + "\n" + numbered(100, "  kN: *a\n")
	for _, test := range []struct{ content, want string }{
		{configMap + literal(wrong), "f0.yaml:8: ConfigMap ns/c, key a.yaml:3: mirors: Forbidden"},
		{configMap + "data:\n  a: " + strconv.Quote(wrong), "f0.yaml:5: ConfigMap ns/c, key a:3: mirors: Forbidden"},
		{configMap + literal(clean), "must be an absolute path"},
		{edited(configLabel, ""), `f0.yaml:3: ConfigMap ns/c holds a MirrorConfiguration, but`},
		{edited(`"true"`, `"false"`), `only with the label mirror.example.io/config: "true"`},
		{edited(`"true"`, "true"), `must be "true", in quotes`},
		{configMap, "there is no key"},
		{configMap + "data: {a: {kind: MirrorConfiguration}}", `key a: must be text; write "|"`},
		{configMap + "data: [a]", "f0.yaml:4: data: Invalid value: must be a map"},
		{configMap + "data: {a: b, a: c}", "is given twice"},
		{configMap + "binaryData: {a: '?'}", "must be base64"},
		{configMap + "data: [", "not valid YAML"},
		{aliased, "aliases expand the file too far"},
		{secret, "no ConfigMap labelled mirror.example.io/config=true"},
	} {
		_, err := loadManifests(t, test.content)
		assert.ErrorContains(t, err, test.want)
	}
}

func TestWithoutAConfigMapOtherObjectsAreRefusedAsByTheServer(t *testing.T) {
	_, err := loadManifests(t, clean, secret)
	require.ErrorContains(t, err, "f1.yaml:2: kind: Unsupported value")
	assert.NotContains(t, err.Error(), "hunter2")
}

// numbered repeats text, with the count in place of each N.
func numbered(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "N", fmt.Sprint(i)))
	}
	return all.String()
}
