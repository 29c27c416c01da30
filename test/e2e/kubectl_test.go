package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestKubectlReadsMirrors(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "blue")
	east.setValue("b", "green")
	otherNamespace := e.namespace + "-other" // served although it does not exist
	e.start(
		east.configMapMirror("a").withLabels(map[string]string{"app": "web"}),
		east.configMapMirror("b"),
		east.mirrorOf("v1", "Service", "c"),
		east.configMapMirror("a").inNamespace(otherNamespace),
	)
	a := e.awaitValue("a", "blue")
	e.awaitValue("b", "green")
	e.awaitReason("c", v1alpha1.ReasonSourceNotFound)

	t.Run("table", func(t *testing.T) {
		rows := lines(e.in(t).kubectl("get", "inputmirrors"))
		require.Len(t, rows, 4)
		assert.Regexp(t, `^NAME +SOURCE +CLUSTER +SYNCED +REASON +SINCE +HEALTHY +AGE$`, rows[0])
		assert.Regexp(t, `^a +.*ConfigMap.* east +True +Synced +\d\w+ +<none> +\d\w+$`, rows[1])
		assert.Regexp(t, `^c +.*Service.* False +SourceNotFound `, rows[3])
	})
	t.Run("wide", func(t *testing.T) {
		rows := lines(e.in(t).kubectl("get", "im", "a", "-o", "wide"))
		require.Len(t, rows, 2)
		assert.Regexp(t, ` AGE +READY +API VERSION +REVISION +FIELDS +MESSAGE$`, rows[0])
		assert.Regexp(t, ` True +v1 +`+a.Status.Revision[:8], rows[1])
	})
	t.Run("yaml", func(t *testing.T) {
		var m v1alpha1.InputMirror
		require.NoError(t, yaml.UnmarshalStrict([]byte(e.in(t).kubectl("get", "im", "a", "-o", "yaml")), &m))
		assert.Equal(t, a, &m)
	})
	t.Run("jsonpath", func(t *testing.T) {
		assert.Equal(t, "blue", e.in(t).kubectl("get", "im", "a", "-o", "jsonpath={.status.data.data.value}"))
	})
	t.Run("all namespaces", func(t *testing.T) {
		assert.ElementsMatch(t,
			[]string{"NAMESPACE", e.namespace, e.namespace, e.namespace, otherNamespace},
			firstColumn(e.in(t).kubectl("get", "im", "-A")))
	})
	t.Run("chunks", func(t *testing.T) {
		assert.Equal(t, []string{"a", "b", "c"}, firstColumn(e.in(t).kubectl("get", "im", "--chunk-size=1", "--no-headers")))
	})
	t.Run("label selector", func(t *testing.T) {
		assert.Equal(t, []string{"a"}, firstColumn(e.in(t).kubectl("get", "im", "--no-headers", "-l", "app=web")))
	})
	t.Run("field selector", func(t *testing.T) {
		out := e.in(t).kubectl("get", "im", "--no-headers", "--field-selector", "spec.sourceResource.kind=Service")
		assert.Equal(t, []string{"c"}, firstColumn(out))
	})
	t.Run("describe", func(t *testing.T) {
		out := e.in(t).kubectl("describe", "im", "a")
		assert.Regexp(t, `Kind: +InputMirror`, out)
		assert.Regexp(t, `Value: +blue`, out)
	})
	t.Run("api-resources", func(t *testing.T) {
		out := e.in(t).kubectl("api-resources", "--api-group="+v1alpha1.GroupName, "-o", "wide")
		assert.Regexp(t, `inputmirrors +im +mirror.example.io/v1alpha1 +true +InputMirror +get,list,watch\s`, out)
		assert.Regexp(t, `mirrorclusters .* false +MirrorCluster +get,list,watch\s`, out)
	})
	t.Run("explain", func(t *testing.T) {
		// The host fetches the schema some time after the APIService becomes available.
		eventually(t, func(c *assert.CollectT) {
			out, err := e.host.Kubectl(t.Context(), "explain", "inputmirrors.spec.sourceResource")
			require.NoError(c, err)
			assert.Contains(c, out, "The kind of the object")
		})
	})
}

func TestKubectlWatchesAndWaits(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.start(east.configMapMirror("late"))
	e.awaitReason("late", v1alpha1.ReasonSourceNotFound)

	wait, err := e.host.StartKubectl(filepath.Join(e.dir, "wait.log"),
		"wait", "-n", e.namespace, "im/late", "--for=condition=Ready", "--timeout="+patience.String())
	require.NoError(t, err)
	t.Cleanup(wait.Kill)
	watch, err := e.host.StartKubectl(filepath.Join(e.dir, "watch.log"), "get", "-n", e.namespace, "im", "-w")
	require.NoError(t, err)
	t.Cleanup(watch.Kill)
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, `late .* SourceNotFound `, watch.Log()) })
	require.True(t, wait.Running(), "kubectl wait ended early: %s", wait.Log())

	east.setValue("late", "here")

	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, `late .* True +Synced `, watch.Log()) })
	require.NoError(t, wait.Wait(t.Context()), wait.Log())
	assert.Contains(t, wait.Log(), "condition met")
}

func lines(out string) []string {
	return strings.Split(strings.TrimSpace(out), "\n")
}

func firstColumn(out string) []string {
	var cells []string
	for _, line := range lines(out) {
		cell, _, _ := strings.Cut(line, " ")
		cells = append(cells, cell)
	}
	return cells
}
