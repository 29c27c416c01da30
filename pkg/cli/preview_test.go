package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func previewOf(t *testing.T, entry string, sources ...string) (mirrors []v1alpha1.InputMirror) {
	t.Helper()
	args := []string{"--config", tempFile(t, header+"mirrors: [{namespace: team, "+entry+"}]")}
	for _, source := range sources {
		cluster, text, _ := strings.Cut(source, "=")
		args = append(args, "--source", strings.TrimPrefix(cluster+"="+tempFile(t, text), "="))
	}
	out, _, err := execute(t, newPreviewCommand(), args...)
	require.NoError(t, err)
	for _, text := range strings.Split(out, "---\n")[1:] {
		mirrors = append(mirrors, v1alpha1.InputMirror{})
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &mirrors[len(mirrors)-1]))
	}
	return mirrors
}

func TestHealth(t *testing.T) {
	const available = "conditions: [{type: Available, status: 'True'}, " +
		"{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]"
	const oneIsOld = "conditions: [{type: %s, status: 'True', observedGeneration: 1}, " +
		"{type: Available, status: 'True', observedGeneration: 2}]"
	const allReady = "replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2, " + available
	for _, c := range []struct{ apiVersion, kind, status, check, want string }{
		{"apps/v1", "Deployment", "observedGeneration: 2, " + allReady, "", "Healthy"},
		{"apps/v1", "Deployment", "observedGeneration: 2, replicas: 2, updatedReplicas: 2", "", "InProgress"},
		{"apps/v1", "Deployment", "observedGeneration: 1, " + allReady, "", "GenerationNotObserved"},
		{"apps/v1", "Deployment", "", "expression: 'true'", "GenerationNotObserved"},
		{"v1", "Pod", "phase: Failed", "", "Failed"},
		{"v1", "Pod", "phase: Running, conditions: [{type: Ready, status: 'True'}]", "", "Healthy"},
		{"batch/v1", "Job", "active: 1, startTime: '2027-01-01T00:00:00Z'", "", "InProgress"},
		{"batch/v1", "Job", "conditions: [{type: Complete, status: 'True'}]", "", "Healthy"},
		{"batch/v1", "Job", "conditions: [{type: Failed, status: 'True'}]", "", "Failed"},
		{"v1", "ConfigMap", "", "", "Healthy"},
		{"a.io/v1", "A", "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", "", "GenerationNotObserved"},
		{"a.io/v1", "A", fmt.Sprintf(oneIsOld, "Ready"), "", "GenerationNotObserved"},
		{"a.io/v1", "A", fmt.Sprintf(oneIsOld, "Other"), "", "Healthy"},
		{"a.io/v1", "A", fmt.Sprintf(oneIsOld, "Other"), `expression: "'Other' != ''"`, "GenerationNotObserved"},
		{"a.io/v1", "A", "observedGeneration: '1'", "", "GenerationNotObserved"},
		{"a.io/v1", "A", "conditions: [{type: Ready, status: 'False', message: hidden}]", "", "InProgress"},
		{"a.io/v1", "A", "conditions: 7", "", "NoHealthRule"},
		{"a.io/v1", "A", "phase: Bound", "expression: object.status.phase == 'Bound'", "Healthy"},
		{"a.io/v1", "A", "phase: Lost", "expression: object.status.phase == 'Bound'", "Unhealthy"},
		{"a.io/v1", "A", "", "expression: object.status.phase == 'Bound'", "ExpressionFailed"},
	} {
		kind := "apiVersion: " + c.apiVersion + ", kind: " + c.kind
		m := previewOf(t, "name: a, clusters: [east], healthCheck: {"+c.check+"}, sourceResource: {"+kind+
			", namespace: n, name: a}",
			"={"+kind+", metadata: {name: a, generation: 2}, spec: {replicas: 2}, status: {"+c.status+"}}")[0]
		healthy := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionHealthy)
		assert.Equal(t, c.want, healthy.Reason, c)
		assert.Equal(t, c.want == "Healthy", m.Labels[v1alpha1.LabelHealthy] == "true", c)
		assert.NotContains(t, healthy.Message, "hidden")
	}
}

func TestPreviewFiltersProjectsAndMerges(t *testing.T) {
	const list = "\ufeff# saved on Windows\r\n---\r\napiVersion: v1\r\nkind: PodList\r\nitems:\r\n" +
		"- {metadata: {name: b, namespace: n}, spec: {containers: [{name: x, image: i2}, {name: y, image: i1}]}}\r\n" +
		"- {metadata: {name: a, namespace: n}, spec: {containers: [{name: x, image: i1}]}}\r\n" +
		"- {metadata: {name: c, namespace: n}, spec: {containers: []}}\r\n---\r\n"
	const pods = "clusterSelector: {matchLabels: {env: prod}}, " +
		"sourceResource: {apiVersion: v1, kind: Pod, namespace: n, selector: {}, " +
		"filter: \"size(object.spec.containers) > 0 && (cluster.name == 'east' || object.metadata.name == 'a')\"}, "
	merged := previewOf(t, pods+"name: all, merge: AllClusters, "+
		"projection: {include: [/spec/containers/*/image, /spec/typo], "+
		"exclude: [/*/containers/1, /metadata/namespace, /kind, /apiVersion]}, fields: {n: size(items)}", "west="+list,
		"east="+list)
	require.Len(t, merged, 1)
	item := func(cluster, name, image string) string {
		return `{"cluster":"` + cluster + `","object":{"metadata":{"name":"` + name +
			`"},"spec":{"containers":[{"image":"` + image + `"}]}}}`
	}
	assert.JSONEq(t, `{"items":[`+item("east", "a", "i1")+","+item("east", "b", "i2")+","+item("west", "a", "i1")+"]}",
		string(merged[0].Status.Data.Raw))
	assert.JSONEq(t, `{"n":3}`, string(merged[0].Status.Fields.Raw))
	assert.Contains(t, merged[0].Status.Conditions[0].Message, "/spec/typo matches nothing")

	byName := previewOf(t, pods+"name: $(name), merge: AvailableClusters, fields: {n: size(items)}", "west="+list,
		"east="+list)
	require.Len(t, byName, 2)
	assert.Equal(t, []string{`{"n":2}`, `{"n":1}`}, []string{
		string(byName[0].Status.Fields.Raw), string(byName[1].Status.Fields.Raw),
	})
}

func TestAMergeSaysWhatIsWrongAndWhere(t *testing.T) {
	const entry = "name: all, merge: AllClusters, clusterSelector: {}, " +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: '*', name: a}, "
	source := func(cluster, name, key string) string {
		return cluster + "={apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: apps}, data: {" + key +
			": x}}"
	}
	for _, c := range []struct{ more, westName, condition, want string }{
		{"projection: {include: [/data/a, /data/b, /data/typo]}", "a", v1alpha1.ConditionSynced,
			"/data/typo matches nothing"},
		{"fields: {f: 'items.map(i, i.object.data.a)'}", "a", v1alpha1.ConditionSynced,
			"cluster west: for apps/a, the field f"},
		{"healthCheck: {}", "other", v1alpha1.ConditionHealthy, "cluster west: the source does not exist"},
	} {
		m := previewOf(t, entry+c.more, source("east", "a", "a"), source("west", c.westName, "b"))[0]
		assert.Contains(t, meta.FindStatusCondition(m.Status.Conditions, c.condition).Message, c.want)
	}
}

func TestValidatePointsAtTheErrorInAnExpression(t *testing.T) {
	text := header + strings.Replace(entryOf("v1", "Pod"), "}}]", "},\n  fields: {image: object.spec +}}]", 1)
	_, _, err := execute(t, newValidateCommand(), "--config", tempFile(t, text), "--alone")
	assert.ErrorContains(t, err, "file.yaml:4: mirrors[0].fields[image]")
	assert.ErrorContains(t, err, "1:14: Syntax error")
}
