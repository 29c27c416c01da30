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
	"example.io/inputmirror/pkg/internal/model/naming"
)

// grantedFleet has a grant of all its clusters for the namespace team.
func grantedFleet(t *testing.T, clusters int, declared ...*Declaration) *Input {
	in := &Input{PlatformVersion: 1, Tenants: []*Tenant{{Namespace: "team", Declarations: declared}}}
	for i := range clusters {
		in.Clusters = append(in.Clusters, configured(fmt.Sprint("c", i), "u"))
	}
	granting, err := definition.Compile([]config.File{{Name: "u", Content: fmt.Appendf(nil,
		"{apiVersion: %s, kind: %s, grants: [{name: g, namespaces: [team], clusterSelector: {}, "+
			"resources: [{kinds: [ConfigMap], namespaces: [apps]}]}]}", config.APIVersion, config.Kind)}}, 0)
	require.NoError(t, err)
	in.Units = []Unit{{Name: "u", Accepted: granting}}
	return in
}

func declaredAs(t *testing.T, name, spec, source string) *Declaration {
	parsed, err := config.ParseDefinition(fmt.Appendf(nil, "{apiVersion: %s, kind: MirrorDefinition, "+
		"metadata: {name: %s, namespace: team}, spec: {%s, "+
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, %s}}}", config.APIVersion, name, spec, source))
	require.NoError(t, err)
	return &Declaration{Name: name, UID: types.UID(name), Accepted: definition.New(&parsed.Entry)}
}

func TestDefinitionsFarBeyondTheQuotaAreNotExpanded(t *testing.T) {
	const clusters, definitions = 200, 3000
	var all []*Declaration
	for i := range definitions {
		spec := fmt.Sprintf("name: d%d.$(cluster), clusterSelector: {}", i)
		all = append(all, declaredAs(t, fmt.Sprint("d", i), spec, "name: x"))
	}
	in := grantedFleet(t, clusters, append(all, declaredAs(t, "small", "clusters: [c0]", "name: x"))...)
	var p *Plan
	limits := Limits{MaxBytes: math.MaxInt64, Selected: func(string) int64 { return 1 }}
	allocations := testing.AllocsPerRun(1, func() { p = Build(in, coldStart(), limits) })
	assert.Less(t, allocations, 1.0*clusters*definitions, "expanding a step takes over ten")
	assert.Len(t, p.Added, 4*clusters+1)
	assert.Equal(t, configv1alpha1.ReasonQuotaExceeded, p.OutcomeOf("team", "d2999").Reason)
	assert.Equal(t, configv1alpha1.ReasonAccepted, p.OutcomeOf("team", "small").Reason)

	require.True(t, p.IsShort)
	limits.KeepsShort = true
	assert.Same(t, p.Tenants["team"], Build(in, p, limits).Tenants["team"], "another's change does not plan it again")
}

func TestCountingMirrorsAgreesWithExpanding(t *testing.T) {
	in := grantedFleet(t, 4)
	in.Clusters[1].Values = naming.Values{Cluster: "c0", ClusterNamespace: "a"}
	in.Clusters[2].Values.ClusterNamespace = "a"
	p := Build(in, coldStart(), Limits{MaxBytes: math.MaxInt64})
	for _, name := range []string{"m", "m.$(cluster)", "m.$(clusterNamespace)", "m.$(cluster).$(clusterNamespace)"} {
		for _, clusters := range []string{"clusterSelector: {}", "clusters: [c0, c1, c2]"} {
			for source, suffix := range map[string]string{"name: x": "", "selector: {}": ".$(name)"} {
				d := declaredAs(t, "d", "merge: AllClusters, name: "+name+suffix+", "+clusters, source).Accepted
				refs, expanded := clustersOf(d, p.declared), int64(0)
				for _, g := range p.expand(d, refs, func(_, _, _ string) {}) {
					expanded += mirrorsOf(g)
				}
				assert.Equal(t, expanded, p.countMirrors(d, refs), "%s %s %s", name, clusters, source)
			}
		}
	}
}

func TestADefinitionThatIsCreatedAgainAtOnceKeepsItsGroups(t *testing.T) {
	first := declaredAs(t, "d", "clusters: [c0]", "name: x")
	second := *first
	second.UID = "another"
	limits := Limits{MaxBytes: math.MaxInt64}
	before := Build(grantedFleet(t, 1, first), coldStart(), limits)
	limits.Selected = func(string) int64 { return 1000 }
	after := Build(grantedFleet(t, 1, &second), before, limits)
	require.Len(t, after.OutcomeOf("team", "d").Groups, 1)
	assert.Same(t, before.OutcomeOf("team", "d").Groups[0], after.OutcomeOf("team", "d").Groups[0])
}
