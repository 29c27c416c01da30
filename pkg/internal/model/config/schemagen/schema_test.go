package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const root = "../../../../../"

func shippedSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(root + "artifacts/schema/mirrorconfiguration.json")
	require.NoError(t, err)
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	require.NoError(t, err)
	return schema.Validate(document)
}

func TestTheSchemaAcceptsEveryConfigurationInTheDocs(t *testing.T) {
	schema := shippedSchema(t)
	pages, err := filepath.Glob(root + "docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range append(pages, root+"docs/guides/tenants.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			for document := range strings.SplitSeq(block[1], "\n---\n") {
				if strings.Contains(document, "\nkind: MirrorConfiguration") {
					assert.NoError(t, validate(t, schema, document), page)
					found++
				}
			}
		}
	}
	assert.GreaterOrEqual(t, found, 5)
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	const valid = `
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorConfiguration
clusterDiscovery:
- {format: ArgoCD, namespaces: [argocd], selector: {matchExpressions: [{key: a, operator: Exists}]}}
mirrors:
- name: settings
  namespace: team-a
  clusters: [east, {name: west, apiVersion: v2}]
  fallbackPolicy: IfUnavailable
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: settings}
`
	schema := shippedSchema(t)
	require.NoError(t, validate(t, schema, valid))
	for _, mistake := range []struct{ right, wrong, message string }{
		{"mirrors:", "mirors:", "'mirors' not allowed"},
		{"fallbackPolicy", "fallBackPolicy", "'fallBackPolicy' not allowed"},
		{"apiVersion: v2", "version: v2", "'version' not allowed"},
		{"[east,", "[[east],", "/mirrors/0/clusters/0"},
		{"IfUnavailable", "Always", "/mirrors/0/fallbackPolicy"},
		{"ArgoCD", "Argo", "/clusterDiscovery/0/format"},
		{"Exists", "Is", "/operator"},
		{"MirrorConfiguration", "Configuration", "/kind"},
		{"  namespace: team-a\n", "", "missing property 'namespace'"},
	} {
		assert.ErrorContains(t, validate(t, schema, strings.Replace(valid, mistake.right, mistake.wrong, 1)), mistake.message)
	}
}

func TestTheSchemaDescribesEveryField(t *testing.T) {
	described := map[string]bool{}
	var walk func(path string, schema *jsonschema.Schema)
	walk = func(path string, schema *jsonschema.Schema) {
		for name, field := range schema.Properties {
			assert.Regexp(t, `^[^+]+$`, field.Description, "%s.%s needs a description without markers", path, name)
			described[path+"."+name] = true
			walk(path+"."+name, field)
		}
		for _, inner := range append([]*jsonschema.Schema{schema.Ref, schema.Items2020}, schema.OneOf...) {
			if inner != nil {
				walk(path, inner)
			}
		}
	}
	walk("", shippedSchema(t))
	assert.Contains(t, described, ".mirrors.clusters.apiVersion")
	assert.Contains(t, described, ".mirrors.clusterSelector.matchExpressions.operator")
}
