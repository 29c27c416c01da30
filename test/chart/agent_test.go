package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAgentChartRendersWhatKustomizeDoes(t *testing.T) {
	for _, namespace := range []string{"mirror-system", "other"} {
		got, err := render(t, agentChart, namespace, "")
		require.NoError(t, err)
		require.Contains(t, got, "Deployment/"+namespace+"/mirror-agent")
		assert.Equal(t, kustomize(t, "resources: [../artifacts/agent]\nnamespace: "+namespace), got)
	}
}

func TestTheAgentsValuesReachTheirObjects(t *testing.T) {
	const (
		deployment = "Deployment/edge/mirror-agent"
		rules      = `rules: [{apiGroups: [""], resources: [nodes], verbs: [list, watch]}]`
	)
	for _, c := range []struct{ values, object, want string }{
		{"image: {repository: r, tag: t}", deployment, "image: r:t"},
		{"imagePullSecrets: [{name: pull}]", deployment, "- name: pull"},
		{"replicas: 2", deployment, "replicas: 2"},
		{"resources: {limits: {memory: 2Gi}}", deployment, "memory: 2Gi"},
		{"env: [{name: HTTPS_PROXY, value: p}]", deployment, "name: HTTPS_PROXY"},
		{"nodeSelector: {pool: system}", deployment, "pool: system"},
		{"tolerations: [{key: system}]", deployment, "- key: system"},
		{"affinity: {nodeAffinity: {}}", deployment, "nodeAffinity"},
		{"podLabels: {team: a}", deployment, "team: a"},
		{"podAnnotations: {note: b}", deployment, "note: b"},
		{rules, "ClusterRole//mirror-agent-rules-edge", "- nodes"},
		{rules, "ClusterRoleBinding//mirror-agent-rules-edge", "name: mirror-agent-rules-edge\nsubjects:"},
		{rules, "ClusterRoleBinding//mirror-agent-rules-edge", "name: mirror-agent\n  namespace: edge"},
	} {
		rendered, err := render(t, agentChart, "edge", c.values)
		require.NoError(t, err, c.values)
		assert.Contains(t, rendered[c.object], c.want)
	}
}

func TestTheAgentsSchemaRefusesMistakes(t *testing.T) {
	for values, field := range map[string]string{
		"replica: 2":                            "replica",
		"env: [{name: CLUSTER_NAME, value: x}]": "env",
		"rules: [{resources: [pods]}]":          "apiGroups",
		`rules: [{apiGroups: [""], resources: [pods], verbs: ["*"]}]`: "verbs",
	} {
		_, err := render(t, agentChart, "edge", values)
		assert.ErrorContains(t, err, field, values)
	}
}
