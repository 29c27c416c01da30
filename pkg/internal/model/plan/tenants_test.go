package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

type chooser struct{ *rand.Rand }

func (c chooser) of(choices ...string) string { return choices[c.IntN(len(choices))] }

// simpleGrant has one choice for each field, so that what it allows can be said in a line.
type simpleGrant struct{ tenant, cluster, group, kind, namespace string }

func (c chooser) grant() simpleGrant {
	return simpleGrant{
		c.of("a", "b", "*"), c.of("east", "west", "*"), c.of("", "", "apps", "*", "mirror.example.io"),
		c.of("ConfigMap", "Secret", "*", "*", "InputMirror"), c.of("a", "shared", "*", "$(mirrorNamespace)", ""),
	}
}

func (g simpleGrant) allows(tenant, cluster string, q source.Query) bool {
	fits := func(granted, asked string) bool { return granted == asked || granted == "*" }
	isProtected := q.Kind.String() == "Secret" || q.Kind.Group == "mirror.example.io"
	return fits(g.tenant, tenant) && fits(g.cluster, cluster) && fits(g.group, q.Kind.Group) &&
		fits(g.kind, q.Kind.Kind) &&
		(!isProtected || g.group != "*" && g.kind != "*") && (g.namespace == "") == (q.Namespace == "") &&
		fits(strings.Replace(g.namespace, "$(mirrorNamespace)", tenant, 1), q.Namespace)
}

func (g simpleGrant) text(number int) string {
	orAll := func(list, selector, value string) string {
		if value == "*" {
			return selector + ": {}"
		}
		return list + ": [" + value + "]"
	}
	namespaces := ""
	if g.namespace != "" {
		namespaces = fmt.Sprintf("%q", g.namespace)
	}
	return fmt.Sprintf("- {name: g%d, maxMirrors: 4, %s, %s, resources: [{group: %q, kinds: [%q], namespaces: [%s]}]}\n",
		number, orAll("namespaces", "namespaceSelector", g.tenant), orAll("clusters", "clusterSelector", g.cluster),
		g.group, g.kind, namespaces)
}

// declaration may be invalid, and then keeps the last good version of the one before it.
func (c chooser) declaration(namespace string, before *Declaration) *Declaration {
	versions := []string{"v1", "v1", "apps/v1", "mirror.example.io/v1alpha1"}
	parsed, err := config.ParseDefinition(fmt.Appendf(nil, `{apiVersion: %s, kind: MirrorDefinition,
		metadata: {name: %s, namespace: %s}, spec: {allowSecret: true, name: %q, namespace: %q, %s,
		sourceResource: {apiVersion: %s, kind: %s, namespace: %q, alternateVersions: [%s], %s}}}`,
		config.APIVersion, before.Name, namespace,
		before.Name+c.of("", ".$(cluster)", ".$(cluster).$(name)", ".$(cluster).$(namespace).$(name)"),
		c.of("", "", "", "", "a", "$(cluster)"),
		c.of("clusters: [east]", "clusters: [west, east]", "clusterSelector: {}",
			"clusters: [{name: east, apiVersion: "+c.of(versions...)+"}]"),
		c.of(versions...), c.of("ConfigMap", "Secret", "InputMirror"), c.of("a", "b", "shared", "*", ""),
		c.of("", "", "v2", "apps/v1"), c.of("name: x", "name: x", "selector: {}")))
	next := *before
	if next.Invalid = ""; err != nil {
		next.Invalid = err.Error()
	} else {
		next.Accepted = definition.New(&parsed.Entry)
	}
	return &next
}

func TestNoDefinitionYieldsAQueryOrAMirrorOutsideItsGrants(t *testing.T) {
	c, p := chooser{rand.New(rand.NewPCG(15, 0))}, coldStart()
	in := Input{
		Clusters:        []Cluster{configured("east", "u"), configured("west", "u")},
		NamespaceLabels: map[string]map[string]string{"a": {}, "b": {}},
	}
	for _, namespace := range []string{"a", "b"} {
		tenant := &Tenant{Namespace: namespace}
		for i := range 8 {
			name := fmt.Sprint("d", i)
			tenant.Declarations = append(tenant.Declarations, &Declaration{Name: name, UID: types.UID(name), Invalid: "new"})
		}
		in.Tenants = append(in.Tenants, tenant)
	}
	var granted []simpleGrant
	running, checked := map[*Group]bool{}, 0
	for round := range 3000 {
		if round%5 == 0 {
			granted = []simpleGrant{c.grant(), c.grant(), c.grant(), c.grant(), c.grant(), c.grant()}
			text := "apiVersion: " + config.APIVersion + "\nkind: " + config.Kind + "\ngrants:\n"
			for i, g := range granted {
				text += g.text(i)
			}
			compiled, err := definition.Compile([]config.File{{Name: "u", Content: []byte(text)}}, 0)
			require.NoError(t, err)
			in.Units, in.PlatformVersion = []Unit{{Name: "u", Accepted: compiled}}, round+1
		}
		in.Tenants = slices.Clone(in.Tenants)
		which, number := c.IntN(2), c.IntN(8)
		edited := &Tenant{Namespace: in.Tenants[which].Namespace, Declarations: slices.Clone(in.Tenants[which].Declarations)}
		edited.Declarations[number] = c.declaration(edited.Namespace, edited.Declarations[number])
		in.Tenants[which] = edited
		p = Build(new(in), p, Limits{MaxBytes: math.MaxInt64})

		for _, g := range p.Removed {
			require.True(t, running[g])
			delete(running, g)
		}
		for _, g := range p.Added {
			require.False(t, running[g])
			running[g] = true
		}
		planned := map[*Group]bool{}
		for cluster, steps := range p.Steps {
			watches := map[string]int{}
			for _, step := range steps {
				tenant, _ := step.Group.Pattern.Render(naming.Values{SourceNamespace: "kube-system", SourceName: "../x"})
				require.Equal(t, step.Group.Digest, p.OutcomeOf(tenant, step.Group.DeclaredBy()).InUse.Digest)
				require.True(t, slices.ContainsFunc(granted, func(g simpleGrant) bool {
					return g.allows(tenant, cluster, step.Query)
				}),
					"%s reads %+v on %s with %v", tenant, step.Query, cluster, granted)
				for _, apiVersion := range step.Query.Kind.APIVersions() {
					require.Equal(t, step.Query.Kind.GroupKind, source.NewKind(apiVersion, step.Query.Kind.Kind).GroupKind)
				}
				watches[tenant]++
				require.LessOrEqual(t, watches[tenant], 4)
				planned[step.Group] = true
				checked++
			}
		}
		require.Equal(t, planned, running, "Added and Removed lead to the plan")
	}
	assert.Greater(t, checked, 3000)
}

func TestEditsCannotGrowATenantPastTheMemory(t *testing.T) {
	compiled, err := definition.Compile([]config.File{{Name: "u", Content: []byte("apiVersion: " + config.APIVersion +
		"\nkind: " + config.Kind + "\ngrants:\n- {name: g, namespaces: [a], clusterSelector: {}, " +
		"resources: [{kinds: [ConfigMap], namespaces: [a]}]}")}}, 0)
	require.NoError(t, err)
	in := Input{Units: []Unit{{Name: "u", Accepted: compiled}}, NamespaceLabels: map[string]map[string]string{"a": {}}}
	var clusters []string
	for i := range 60 {
		clusters = append(clusters, fmt.Sprint("c", i))
		in.Clusters = append(in.Clusters, configured(clusters[i], "u"))
	}
	limits, p := Limits{MaxBytes: 8 << 20}, coldStart()
	for _, listed := range [][]string{clusters[:1], clusters} {
		tenant := &Tenant{Namespace: "a"}
		for i := range 500 {
			name := fmt.Sprint("d", i)
			parsed, err := config.ParseDefinition(fmt.Appendf(nil, `{apiVersion: %s, kind: MirrorDefinition,
				metadata: {name: %s, namespace: a}, spec: {clusters: [%s],
				sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: a, name: x}}}`,
				config.APIVersion, name, strings.Join(listed, ",")))
			require.NoError(t, err)
			tenant.Declarations = append(tenant.Declarations,
				&Declaration{Name: name, UID: types.UID(name), Accepted: definition.New(&parsed.Entry)})
		}
		in.Tenants = []*Tenant{tenant}
		p = Build(new(in), p, limits)
		planned := len(p.Steps["c0"])
		assert.Equal(t, 500, planned, "a refused edit keeps the version before it")
	}
	assert.Less(t, p.Bytes, limits.MaxBytes)
	assert.Less(t, len(p.Steps["c1"]), 500)
}
