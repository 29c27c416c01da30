package plan

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
)

func TestDefinitionsFarBeyondTheQuotaAreNotExpanded(t *testing.T) {
	const clusters, definitions = 200, 3000
	in := &Input{PlatformVersion: 1, Tenants: []*Tenant{{Namespace: "team"}}}
	for i := range clusters {
		in.Clusters = append(in.Clusters, configured(fmt.Sprint("c", i), "u"))
	}
	granting, err := definition.Compile([]config.File{{Name: "u", Content: fmt.Appendf(nil,
		"{apiVersion: %s, kind: %s, grants: [{name: g, namespaces: [team], clusterSelector: {}, "+
			"resources: [{kinds: [ConfigMap], namespaces: [apps]}]}]}", config.APIVersion, config.Kind)}}, 0)
	require.NoError(t, err)
	in.Units = []Unit{{Name: "u", Accepted: granting}}
	for i := range definitions {
		name := fmt.Sprint("d", i)
		parsed, err := config.ParseDefinition(fmt.Appendf(nil, "{apiVersion: %s, kind: MirrorDefinition, "+
			"metadata: {name: %s, namespace: team}, spec: {name: %[2]s.$(cluster), clusterSelector: {}, "+
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: x}}}", config.APIVersion, name))
		require.NoError(t, err)
		in.Tenants[0].Declarations = append(in.Tenants[0].Declarations,
			&Declaration{Name: name, UID: types.UID(name), Accepted: definition.New(&parsed.Entry)})
	}
	var p *Plan
	limits := Limits{MaxBytes: math.MaxInt64, Selected: func(string) int64 { return 1 }}
	allocations := testing.AllocsPerRun(1, func() { p = Build(in, coldStart(), limits) })
	assert.Less(t, allocations, 3.0*clusters*definitions, "expanding a step takes over ten")
	assert.Len(t, p.Added, 4*clusters)
	assert.Equal(t, configv1alpha1.ReasonQuotaExceeded, p.OutcomeOf("team", "d500").Reason)
	assert.Equal(t, configv1alpha1.ReasonQuotaExceeded, p.OutcomeOf("team", "d2999").Reason)

	require.True(t, p.IsShort)
	limits.KeepsShort = true
	assert.Same(t, p.Tenants["team"], Build(in, p, limits).Tenants["team"], "another's change does not plan it again")
}
