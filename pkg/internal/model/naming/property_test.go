package naming

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// The few letters make near misses common.
func randomText(random *rand.Rand, pieces ...string) string {
	var text strings.Builder
	for range 1 + random.IntN(4) {
		text.WriteString(pick(random, pieces...))
	}
	return text.String()
}

func randomPattern(random *rand.Rand) (Pattern, string) {
	for {
		namespaceText := pick(random, "a", "a", "b", "$(cluster)", "a-$(clusterNamespace)", "$(namespace)", "$(name)")
		nameText := randomText(random, "a", "b", "-", ".", ".",
			"$(cluster)", "$(cluster).", "$(clusterNamespace)", "$(namespace)", "$(name)", ".$(name)")
		namespace, _ := ParseNamespace(namespaceText)
		if name, err := ParseName(nameText); err == nil && (Pattern{namespace, name}).Templated() {
			return Pattern{namespace, name}, namespaceText + "/" + nameText
		}
	}
}

// randomValues has a value for each variable that the pattern uses, some of them hostile.
func randomValues(random *rand.Rand, p Pattern, earlierNames []string) Values {
	valueOf := func(variable Variable, value string) string {
		if p.Uses(variable) {
			return value
		}
		return ""
	}
	dnsLabel := func() string { return pick(random, "a", "b", "a-b", "a-a", "ab", strings.Repeat("a", 63)) }
	name := randomText(random, "a", "b", ".", "-", "a.b", "A", ":", "é", "\n", strings.Repeat("a", 120))
	if len(earlierNames) > 0 && random.IntN(4) == 0 {
		// An object that is named after a mirror, or after the end of one.
		name = pick(random, earlierNames...)
		name = name[random.IntN(min(len(name), 5)):]
	}
	return Values{
		Cluster:          valueOf(Cluster, ShortName(pick(random, dnsLabel(), dnsLabel(), "a.b", "A", "arn:aws:eks/a"))),
		ClusterNamespace: valueOf(ClusterNamespace, dnsLabel()),
		SourceNamespace:  valueOf(SourceNamespace, dnsLabel()),
		SourceName:       valueOf(SourceName, name),
	}
}

func TestNoTwoSourcesShareANameUnlessTheirTemplatesConflict(t *testing.T) {
	disjoint, caught := 0, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var patterns []Pattern
		var texts, names []string
		for range 4 {
			pattern, text := randomPattern(random)
			patterns = append(patterns, pattern)
			texts = append(texts, text)
		}
		clashes := map[[2]int]bool{}
		require.True(t, conflicts(MaxSteps, patterns, func(i, j int) bool {
			clashes[[2]int{i, j}] = true
			return true
		}))
		disjoint += 6 - len(clashes)

		type owner struct {
			pattern int
			values  Values
		}
		owners := map[string]owner{}
		for range 100 {
			i := random.IntN(len(patterns))
			claim := owner{i, randomValues(random, patterns[i], names)}
			namespace, name := patterns[i].Render(claim.values)
			where := fmt.Sprintf("seed %d: %s with %q", seed, texts[i], claim.values)
			require.Empty(t, validation.IsDNS1123Label(namespace), where)
			require.Empty(t, validation.IsDNS1123Subdomain(name), where)
			require.True(t, patterns[i].CouldRender(namespace, name), where)
			bound := patterns[i].Bind(Values{Cluster: claim.values.Cluster})
			require.True(t, bound.CouldRender(namespace, name), where)

			if first, taken := owners[namespace+"/"+name]; taken && first != claim {
				require.True(t, clashes[[2]int{min(i, first.pattern), max(i, first.pattern)}],
					"%s collides with %s with %q", where, texts[first.pattern], first.values)
				caught++
			}
			owners[namespace+"/"+name] = claim
			names = append(names, name)
		}
	}
	assert.Greater(t, disjoint, 500, "refusing every pair would pass too")
	assert.Greater(t, caught, 50)
}

func TestSanitizedNamesAreStable(t *testing.T) {
	name, err := ParseName("$(cluster).$(name)")
	require.NoError(t, err)
	assert.Equal(t, "east.app.v1", name.render(Values{Cluster: "east", SourceName: "app.v1"}))
	assert.Equal(t, "east.system-node--90a411a77ed53819",
		name.render(Values{Cluster: "east", SourceName: "system:Node"}))
	assert.Equal(t, "prod-eu--1b510b06", ShortName("Prod EU"))
	assert.Empty(t, validation.IsValidLabelValue(LabelValue(strings.Repeat("a", 63)+".fleet")))
}

func TestAUniqueShortNameIsValidAndCannotBeClaimed(t *testing.T) {
	for _, given := range []string{"prod", "admin@kubernetes", strings.Repeat("a", 63)} {
		unique := UniqueShortName(ShortName(given), "secret")
		assert.Empty(t, validation.IsDNS1123Label(unique))
		assert.Equal(t, unique, label.sanitize(unique), "a mirror can be named after it")
		assert.NotEqual(t, unique, UniqueShortName(ShortName(given), "other"))
		assert.NotEqual(t, unique, ShortName(unique))
	}
}

func TestManyTemplatesAreNotComparedPairwise(t *testing.T) {
	var names []string
	for i := range 10000 {
		name, err := ParseName(fmt.Sprintf("$(cluster).m%d", i))
		require.NoError(t, err)
		names = append(names, name.glob())
	}
	assert.Zero(t, indexAffixes(names, literalEnd).pairs)
}

// overlapByDefinition tries every way to match the two globs.
func overlapByDefinition(a, b string) bool {
	if a != "" && repeats(a[0]) && overlapByDefinition(a[1:], b) {
		return true
	}
	if b != "" && repeats(b[0]) && overlapByDefinition(a, b[1:]) {
		return true
	}
	switch {
	case a == "" || b == "":
		return a == b
	case !shareAByte(a[0], b[0]) || repeats(a[0]) && repeats(b[0]):
		return false
	case repeats(a[0]):
		return overlapByDefinition(a, b[1:])
	case repeats(b[0]):
		return overlapByDefinition(a[1:], b)
	}
	return overlapByDefinition(a[1:], b[1:])
}

func TestOverlapAgreesWithItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pieces := []string{"a", "b", ".", "a.", "\x01\x02", "\x03\x04"}
	for range 50000 {
		a, b := randomText(random, pieces...), randomText(random, pieces...)
		budget := stepBudget(MaxSteps)
		want := overlapByDefinition(a, b)
		require.Equal(t, want, overlap(a, b), "%q and %q", a, b)
		require.Equal(t, want, budget.overlap(a, b), "%q and %q", a, b)
	}
}
