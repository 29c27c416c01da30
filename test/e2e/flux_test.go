package e2e

import (
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// askFlux judges the mirrors that the guide's Kustomization names: by its expression, and as Flux does without one.
func (e *env) askFlux(t *testing.T) (byExpression, byDefault bool) {
	t.Helper()
	var kustomization struct {
		Spec struct {
			HealthChecks     []struct{ Name string }
			HealthCheckExprs []struct{ Current string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(recipe(t, "Make Flux wait", "yaml")[0]), &kustomization))
	require.NotEmpty(t, kustomization.Spec.HealthChecks)
	// Flux gives an expression the object's members as variables.
	variables, err := cel.NewEnv(cel.Variable("status", cel.DynType))
	require.NoError(t, err)
	compiled, issues := variables.Compile(kustomization.Spec.HealthCheckExprs[0].Current)
	require.NoError(t, issues.Err())
	current, err := variables.Program(compiled)
	require.NoError(t, err)

	byExpression, byDefault = true, true
	for _, check := range kustomization.Spec.HealthChecks {
		object, err := e.mirrors().Get(t.Context(), check.Name, metav1.GetOptions{})
		require.NoError(t, err)
		passes, _, err := current.Eval(object.Object)
		require.NoError(t, err)
		result, err := status.Compute(object)
		require.NoError(t, err)
		byExpression, byDefault = byExpression && passes.Value() == true, byDefault && result.Status == status.CurrentStatus
	}
	return byExpression, byDefault
}
