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
	"targets": "targets", "inventory": "inventory",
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
	want.add(t, output(t, "cat", "../../artifacts/crd/mirrordefinitions.yaml"))
	got, err := helm(t, values)
	require.NoError(t, err)
	require.Contains(t, want, "Deployment/mirror-system/mirror-apiserver")
	require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)))
	for key := range want {
		assert.Equal(t, want[key], got[key], key)
		assert.NotContains(t, strings.ToLower(want[key]), "insecureskip", key)
		assert.NotRegexp(t, "runAsUser|runAsGroup", want[key], "OpenShift refuses a fixed ID")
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
	requireAlike(t, string(overlay[1]), "image: {repository: registry.example.com/mirror-apiserver, tag: v0.3.0}")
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
		{"port: 10250", deployment, "--secure-port=10250"},
		{"port: 10250", deployment, "containerPort: 10250"},
		{"port: 443", deployment, "ip_unprivileged_port_start"},
		{"{port: 10250, networkPolicy: {enabled: true}}", "NetworkPolicy/mirror-system/mirror-apiserver", "port: 10250"},
		{"hostNetwork: true", deployment, "hostNetwork: true"},
		{"hostNetwork: true", deployment, "dnsPolicy: ClusterFirstWithHostNet"},
		{"hostNetwork: true", deployment, "maxSurge: 0\n      maxUnavailable: 1"},
		{"hostNetwork: true", "Namespace//mirror-system", "enforce: privileged"},
		{"{hostNetwork: true, dnsPolicy: Default}", deployment, "dnsPolicy: Default"},
		{"serviceAccount: {annotations: {role: r}}", "ServiceAccount/mirror-system/mirror-apiserver", "role: r"},
		{"podLabels: {team: a}", deployment, "team: a"},
		{"podAnnotations: {note: b}", deployment, "note: b"},
		{"env: [{name: HTTPS_PROXY, value: p}]", deployment, "name: HTTPS_PROXY"},
		{"volumes: [{name: plugins, emptyDir: {}}]", deployment, "name: plugins"},
		{"volumeMounts: [{name: plugins, mountPath: /plugins}]", deployment, "mountPath: /plugins"},
		{"initContainers: [{name: copy, image: plugin}]", deployment, "image: plugin"},
		{"affinity: {nodeAffinity: {}}", deployment, "affinity:\n        nodeAffinity: {}\n      containers:"},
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

func TestEnvReplacesTheDefaults(t *testing.T) {
	rendered, err := helm(t, "env: [{name: HOME, value: /home}, {name: GOMEMLIMIT, value: 1GiB}]")
	require.NoError(t, err)
	for _, name := range []string{"HOME", "GOMEMLIMIT"} {
		assert.Equal(t, 1, strings.Count(rendered["Deployment/mirror-system/mirror-apiserver"], "name: "+name))
	}
}

func TestInlineConfiguration(t *testing.T) {
	rendered, err := helm(t, `config: {clusters: [{name: "no", host: true}]}`)
	require.NoError(t, err)
	assert.YAMLEq(t, `
apiVersion: v1
kind: ConfigMap
metadata: {name: mirror-apiserver-config, namespace: mirror-system, labels: {mirror.example.io/config: "true"}}
data:
  mirrors.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    clusters:
    - host: true
      name: "no"
    kind: MirrorConfiguration
`, rendered["ConfigMap/mirror-system/mirror-apiserver-config"])
}

// Argo CD applies `helm template`, and prunes what goes missing from it.
func TestATemplateNeitherRestrictsNorLosesOthersNamespaces(t *testing.T) {
	rendered, err := render(t, serverChart, "mirror-system", "")
	require.NoError(t, err)
	assert.Contains(t, rendered["Namespace//mirror-system"], "Prune=false,Delete=false")
	assert.NotContains(t, rendered["Namespace//mirror-system"], "pod-security")
	for _, system := range []string{"kube-system", "default"} {
		rendered, err = render(t, serverChart, "argocd", "namespace: {name: "+system+"}")
		require.NoError(t, err)
		assert.NotContains(t, rendered, "Namespace//"+system)
	}
}

func TestOneReplicaIsNotExpectedToHaveAStandby(t *testing.T) {
	for replicas, isExpected := range map[string]bool{"1": false, "2": true} {
		rendered, err := helm(t, "{monitoring: {enabled: true}, replicas: "+replicas+"}")
		require.NoError(t, err)
		assert.Equal(t, isExpected, strings.Contains(rendered["PrometheusRule/mirror-system/mirror-apiserver"], "NoStandby"))
	}
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	for values, field := range map[string]string{
		"replica: 2":                             "replica",
		"port: 70000":                            "port",
		"{hostNetwork: true, port: 10250}":       "kubelet",
		"{hostNetwork: true, port: 443}":         "below 1024",
		"podLabels: {app.kubernetes.io/name: x}": "podLabels",
		"podAnnotations: {scrape: true}":         "scrape",
		"env: [{name: A, value: 1}]":             "value",
		"volumes: [{name: tmp}]":                 "volumes",
		"volumeMounts: [{name: plugins}]":        "mountPath",
		"config: text":                           "config",
		"replicas: 0":                            "replicas",
		"image: {tag: 1.10}":                     "tag",
		"certManager: {enable: true}":            "enable",
		"namespace: {name: Not_A_Label}":         "name",
		"resources: {limits: {memory: null}}":    "memory",
	} {
		_, err := helm(t, values)
		assert.ErrorContains(t, err, field, values)
	}
}
