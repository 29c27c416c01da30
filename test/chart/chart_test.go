package chart

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const base = "resources: [../artifacts/deploy]\n"

var valueOfComponent = map[string]string{
	"cert-manager": "certManager", "discovery": "discovery", "monitoring": "monitoring", "network-policy": "networkPolicy",
}

func enabling(components ...string) (kustomization, values string) {
	kustomization = base + "components:\n"
	for _, name := range components {
		kustomization += "- ../artifacts/deploy/components/" + name + "\n"
		values += valueOfComponent[name] + ": {enabled: true}\n"
	}
	return kustomization, values
}

func requireAlike(t *testing.T, kustomization, values string) {
	t.Helper()
	want := kustomize(t, kustomization)
	got, err := helm(t, values)
	require.NoError(t, err)
	require.Contains(t, want, "Deployment/mirror-system/mirror-apiserver")
	require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)))
	for key := range want {
		assert.Equal(t, want[key], got[key], key)
		assert.NotContains(t, strings.ToLower(want[key]), "insecureskip", key)
	}
}

func TestTheChartRendersWhatKustomizeDoes(t *testing.T) {
	entries, err := os.ReadDir("../../artifacts/deploy/components")
	require.NoError(t, err)
	cases := map[string][]string{"base": nil}
	for _, entry := range entries {
		require.Contains(t, valueOfComponent, entry.Name())
		cases[entry.Name()], cases["all"] = []string{entry.Name()}, append(cases["all"], entry.Name())
	}
	for name, components := range cases {
		t.Run(name, func(t *testing.T) {
			kustomization, values := enabling(components...)
			requireAlike(t, kustomization, values)
		})
	}
}

func TestTheGuidesOverlaySetsTheImageAsTheChartDoes(t *testing.T) {
	guide, err := os.ReadFile("../../docs/install.md")
	require.NoError(t, err)
	overlay := regexp.MustCompile("(?s)```yaml\n(# install/kustomization.yaml\n.*?)```").FindSubmatch(guide)
	require.NotNil(t, overlay)
	requireAlike(t, string(overlay[1]), "image: {repository: registry.example.com/mirror-apiserver, tag: v0.1.0}")
}

func TestAnotherNamespaceLeavesNoTraceOfTheDefault(t *testing.T) {
	_, values := enabling(slices.Collect(maps.Keys(valueOfComponent))...)
	rendered, err := helm(t, values+"namespace: {name: other, create: false}")
	require.NoError(t, err)
	assert.Contains(t, rendered, "Deployment/other/mirror-apiserver")
	assert.NotContains(t, rendered, "Namespace//other")
	for key, text := range rendered {
		assert.NotContains(t, text, "mirror-system", key)
	}
}

func TestValuesReachTheirObjects(t *testing.T) {
	const deployment = "Deployment/mirror-system/mirror-apiserver"
	for _, c := range []struct{ values, object, want string }{
		{"replicas: 3", deployment, "replicas: 3"},
		{"extraArgs: [-v=2]", deployment, "- -v=2"},
		{"imagePullSecrets: [{name: pull}]", deployment, "- name: pull"},
		{"nodeSelector: {pool: system}", deployment, "pool: system"},
		{"tolerations: [{key: system}]", deployment, "- key: system"},
		{"priorityClassName: high", deployment, "priorityClassName: high"},
		{"resources: {limits: {memory: 2Gi}}", deployment, "memory: 2Gi"},
		{"monitoring: {enabled: true, labels: {release: p}}", "ServiceMonitor/mirror-system/mirror-apiserver", "release: p"},
		{"monitoring: {enabled: true, labels: {release: p}}", "PrometheusRule/mirror-system/mirror-apiserver", "release: p"},
		{
			"networkPolicy: {enabled: true, from: [{ipBlock: {cidr: 192.0.2.0/24}}]}",
			"NetworkPolicy/mirror-system/mirror-apiserver", "192.0.2.0/24",
		},
	} {
		rendered, err := helm(t, c.values)
		require.NoError(t, err, c.values)
		assert.Contains(t, rendered[c.object], c.want)
	}
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	for values, field := range map[string]string{
		"replica: 2":                          "replica",
		"replicas: 0":                         "replicas",
		"image: {tag: 1.10}":                  "tag",
		"certManager: {enable: true}":         "enable",
		"namespace: {name: Not_A_Label}":      "name",
		"resources: {limits: {memory: null}}": "memory",
	} {
		_, err := helm(t, values)
		assert.ErrorContains(t, err, field, values)
	}
}
