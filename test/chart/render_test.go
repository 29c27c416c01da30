// Package chart keeps the Helm chart and the kustomization alike.
// It is a module so that Helm stays out of the server's.
package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// objects holds each object as normalized YAML, by kind, namespace and name.
type objects map[string]string

func (o objects) add(t *testing.T, documents string) {
	t.Helper()
	for document := range strings.SplitSeq(documents, "\n---\n") {
		var object unstructured.Unstructured
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object.Object), document)
		if object.Object == nil {
			continue
		}
		key := object.GetKind() + "/" + object.GetNamespace() + "/" + object.GetName()
		require.NotContains(t, o, key)
		// These mean something only to Helm.
		if annotations := object.GetAnnotations(); annotations != nil {
			delete(annotations, "helm.sh/resource-policy")
			delete(annotations, "mirror.example.io/helm-namespaces")
			if len(annotations) == 0 {
				annotations = nil
			}
			object.SetAnnotations(annotations)
		}
		text, err := yaml.Marshal(object.Object)
		require.NoError(t, err)
		o[key] = string(text)
	}
}

const (
	serverChart = "../../artifacts/chart"
	agentChart  = "../../artifacts/agent-chart"
)

func helm(t *testing.T, valuesYAML string) (objects, error) {
	t.Helper()
	return render(t, serverChart, "default", valuesYAML)
}

// render is `helm template`. The error is that of the values schema, or the chart's own refusal.
func render(t *testing.T, dir, namespace, valuesYAML string) (objects, error) {
	t.Helper()
	chart, err := loader.Load(dir)
	require.NoError(t, err)
	overrides, err := loader.LoadValues(strings.NewReader(valuesYAML))
	require.NoError(t, err)
	release := common.ReleaseOptions{Name: "mirror-apiserver", Namespace: namespace, IsInstall: true}
	values, err := util.ToRenderValues(chart, overrides, release, common.DefaultCapabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.Engine{}.RenderWithContext(t.Context(), chart, values)
	if err != nil {
		return nil, err
	}
	rendered := objects{}
	for name, text := range files {
		if filepath.Ext(name) == ".yaml" {
			rendered.add(t, text)
		}
	}
	return rendered, nil
}

// kustomize renders an overlay that lies beside a copy of artifacts/.
func kustomize(t *testing.T, kustomization string) objects {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "artifacts"), os.DirFS("../../artifacts")))
	overlay := filepath.Join(dir, "overlay")
	require.NoError(t, os.Mkdir(overlay, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(kustomization), 0o600))
	kubectl := strings.Split(output(t, "../../hack/controlplane/locate.sh"), "\n")[2]
	rendered := objects{}
	rendered.add(t, output(t, kubectl, "kustomize", overlay))
	return rendered
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}
