package plan

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// entry reads the source of this name from the clusters, or with none from all.
func entry(name, sourceName string, clusters ...string) config.Mirror {
	m := config.Mirror{Name: name, Namespace: "team", SourceResource: config.SourceResource{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: sourceName,
	}}
	for _, c := range clusters {
		m.Clusters = append(m.Clusters, config.ClusterRef{Name: c})
	}
	if clusters == nil {
		m.ClusterSelector = &metav1.LabelSelector{}
	}
	return m
}

func unit(name string, entries ...config.Mirror) Unit {
	parsed := &config.Configuration{Mirrors: entries, Documents: 1, Size: int64(len(entries))}
	return Unit{Name: name, Accepted: definition.NewUnit(parsed)}
}

func configured(name, unit string) Cluster {
	return Cluster{
		Name: name, Unit: unit, Values: naming.Values{Cluster: name}, DeclaredBy: v1alpha1.DeclaredByConfiguration,
		Labels: map[string]string{"from": unit},
	}
}

func discovered(shortName, namespace, secret string, created int64) Cluster {
	return Cluster{
		Name:       shortName + "." + namespace,
		Values:     naming.Values{Cluster: shortName, ClusterNamespace: namespace},
		DeclaredBy: string(config.FormatKubeconfig),
		Secret: &v1alpha1.SecretReference{
			Namespace:         namespace,
			Name:              secret,
			CreationTimestamp: metav1.NewTime(time.Unix(created, 0)),
		},
	}
}

func coldStart() *Plan { return Inherit(Inheritance{}) }

func build(previous *Plan, in Input) *Plan {
	return Build(&in, previous, Limits{MaxBytes: math.MaxInt64})
}

// failover returns what a new leader makes of the objects that the plan gave.
func failover(p *Plan) *Plan {
	from := Inheritance{Definitions: map[string]Provenance{}}
	for _, c := range p.Clusters {
		if c.DeclaredBy != "" {
			from.Clusters = append(from.Clusters, InheritedCluster{Name: c.Name, Labels: c.Labels, Spec: c.Spec()})
		}
	}
	for _, g := range p.Groups {
		from.Definitions[g.Digest] = Provenance{}
	}
	return Inherit(from)
}

// sources returns "cluster/source" by the name of each mirror.
func sources(t *testing.T, p *Plan) map[string]string {
	byName := map[string]string{}
	for _, g := range p.Groups {
		_, name := g.Pattern.Render(naming.Values{})
		require.NotContains(t, byName, name, "two groups have one name")
		byName[name] = g.Steps[0].Cluster.Name + "/" + g.SourceResource.Name
	}
	return byName
}

func TestTheUnitThatHadANameFirstKeepsIt(t *testing.T) {
	for _, name := range []string{"m", "m-$(cluster)"} {
		first := unit("first", entry(name, "first", "east"))
		second := unit("second", entry(name, "second", "east"), entry("other", "second", "east"))
		before := build(coldStart(), Input{Units: []Unit{first}, Clusters: []Cluster{configured("east", "first")}})
		// The first unit is edited later, so the order of changes alone would favour the second.
		both := Input{
			Units:    []Unit{second, first},
			Clusters: []Cluster{configured("east", "second"), configured("east", "first")},
		}
		for _, previous := range []*Plan{before, failover(before)} {
			p := build(previous, both)
			assert.ElementsMatch(t, []string{"east/first", "east/second"}, slices.Collect(maps.Values(sources(t, p))))
			assert.Equal(t, "first", p.Clusters["east"].Unit)
			assert.Len(t, p.Problems["second"], 2)
			assert.Empty(t, p.Problems["first"])
			assert.Empty(t, build(p, Input{Units: []Unit{second}, Clusters: both.Clusters[:1]}).Problems)
		}
	}
}

func TestAClusterThatNothingDeclaresIsAFaultOfItsMirrors(t *testing.T) {
	p := build(coldStart(), Input{Units: []Unit{unit("team", entry("m", "a", "nowhere"))}})
	assert.Empty(t, p.Problems)
	assert.Len(t, p.Groups, 1)
	assert.Equal(t, v1alpha1.ReasonClusterMisconfigured, p.Clusters["nowhere"].Fault.Reason)
}

func TestWhatAnUnknownUnitMayHaveDeclaredIsKeptUntilItIsKnown(t *testing.T) {
	platform, team := unit("platform", entry("own", "a", "east")), unit("team", entry("m-$(cluster)", "a"))
	whole := Input{Units: []Unit{platform, team}, Clusters: []Cluster{configured("east", "platform")}}
	unknown := Unit{Name: "platform", Rejected: true, Unknown: true}

	p := build(failover(build(coldStart(), whole)), Input{Units: []Unit{unknown, team}})
	assert.Equal(t, sets.New(platform.Accepted.Definitions[0].Digest), p.Orphans)
	assert.Equal(t, map[string]string{"m-east": "east/a"}, sources(t, p))
	assert.Equal(t, v1alpha1.ReasonDefinitionInvalid, p.Clusters["east"].Fault.Reason)

	withoutTeam := build(p, Input{Units: []Unit{unknown}})
	assert.Equal(t, p.Orphans, withoutTeam.Orphans, "a definition that was seen to go is no orphan")
	for _, next := range []Input{whole, {Units: []Unit{team}}} {
		assert.Empty(t, build(p, next).Orphans)
		assert.Len(t, build(p, next).Clusters, len(next.Clusters))
	}
}

func TestAClusterOfTheSameShortNameGainsNothingWhileDiscoveryHasAGap(t *testing.T) {
	older, younger := discovered("prod", "z", "prod", 100), discovered("prod", "a", "prod", 200)
	units := []Unit{unit("fleet", entry("$(cluster)", "a"))}
	before := build(coldStart(), Input{Units: units, Clusters: []Cluster{older, younger}})
	after := build(failover(before), Input{
		Units: units, Clusters: []Cluster{younger},
		DiscoveryGaps: []DiscoveryGap{{Namespace: "z", Kind: "Secret", Fault: source.Unreachable("no answer")}},
	})
	for _, p := range []*Plan{before, after} {
		assert.Equal(t, map[string]string{"prod": "prod.z/a"}, sources(t, p))
	}
}

func TestAClusterKeepsItsUniqueNameWhenTheOlderOneGoes(t *testing.T) {
	unique := naming.UniqueShortName("prod", "second")
	before := build(coldStart(), Input{Clusters: []Cluster{
		discovered("prod", "argocd", "first", 100), discovered(unique, "argocd", "second", 200),
	}})
	for _, previous := range []*Plan{before, failover(before)} {
		p := build(previous,
			Input{Units: []Unit{unit("any")}, Clusters: []Cluster{discovered("prod", "argocd", "second", 200)}})
		assert.Equal(t, []string{unique + ".argocd"}, slices.Collect(maps.Keys(p.Clusters)))
	}
}

func TestWhenMemoryIsShortOnlyTheLargestUnitsNewMirrorsWait(t *testing.T) {
	var clusters []Cluster
	var many []config.Mirror
	for i := range 50 {
		clusters = append(clusters, configured(fmt.Sprint("c", i), "platform"))
		many = append(many, entry(fmt.Sprintf("m%d.$(cluster)", i), fmt.Sprint(i)))
	}
	const maxBytes = 4 << 20
	in := &Input{Units: []Unit{unit("large", many...), unit("small", entry("small", "a", "c0"))}, Clusters: clusters}
	p := Build(in, coldStart(), Limits{MaxBytes: maxBytes})
	assert.Contains(t, sources(t, p), "small")
	assert.Contains(t, p.Problems["large"][0], "--memory-budget")
	assert.Less(t, p.Bytes, int64(maxBytes+2*watchBytes))
	assert.Empty(t, Build(in, p, Limits{}).Removed, "mirrors that exist are never dropped to make room")

	in = &Input{Units: append(in.Units, unit("late", entry("late", "a", "c0"))), Clusters: clusters}
	assert.Contains(t, sources(t, Build(in, p, Limits{MaxBytes: maxBytes})), "late")
}

func randomUnit(random *rand.Rand, name string) Unit {
	var entries []config.Mirror
	for _, i := range random.Perm(5)[:random.IntN(4)] {
		entries = append(entries, entry([]string{"a", "b", "c", "d-$(cluster)", "e-$(cluster)"}[i],
			fmt.Sprint(name, random.IntN(2)), "east"))
	}
	return unit(name, entries...)
}

func TestAChangeToOneUnitTakesNothingFromAnother(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		in := Input{Clusters: []Cluster{configured("east", "platform")}}
		p := coldStart()
		for range 12 {
			changed := randomUnit(random, string(rune('x'+random.IntN(3))))
			in.Units = slices.DeleteFunc(slices.Clone(in.Units), func(u Unit) bool { return u.Name == changed.Name })
			in.Units = append(in.Units, changed)
			next := build(p, in)

			after := sources(t, next)
			for name, from := range sources(t, p) {
				if owner := from[len("east/"):][:1]; owner != changed.Name {
					require.Equal(t, from, after[name], "seed %d", seed)
				}
			}
			groups := sets.New(slices.Collect(maps.Values(p.Groups))...).Delete(next.Removed...).Insert(next.Added...)
			require.ElementsMatch(t, groups.UnsortedList(), slices.Collect(maps.Values(next.Groups)), "seed %d", seed)
			again := build(next, in)
			require.Empty(t, slices.Concat(again.Added, again.Removed), "seed %d", seed)
			require.Equal(t, after, sources(t, build(failover(next), in)), "seed %d: a new leader disagrees", seed)
			p = next
		}
	}
}

func TestAGapExplainsAClusterThatIsListedAndNotDiscovered(t *testing.T) {
	p := build(coldStart(), Input{
		Units:         []Unit{unit("team", entry("m", "a", "prod.z"))},
		DiscoveryGaps: []DiscoveryGap{{Namespace: source.AllNamespaces, Fault: source.NoAnswerYet}},
	})
	assert.Equal(t, source.NoAnswerYet, p.Clusters["prod.z"].Fault)
}

func TestANameIsNotLostWhileItsUnitIsUnknownOrRenamed(t *testing.T) {
	first, second := unit("first", entry("m", "first", "east")), unit("second", entry("m", "second", "east"))
	own, rival := configured("east", "first"), configured("east", "second")
	before := build(coldStart(), Input{Units: []Unit{first, second}, Clusters: []Cluster{own, rival}})
	unknown := build(failover(before), Input{
		Units: []Unit{second, {Name: "first", Rejected: true, Unknown: true}}, Clusters: []Cluster{rival},
	})
	assert.Equal(t, v1alpha1.ReasonDefinitionInvalid, unknown.Clusters["east"].Fault.Reason)

	first.Name, own.Unit = "renamed", "renamed"
	for _, previous := range []*Plan{before, unknown} {
		p := build(previous, Input{Units: []Unit{second, first}, Clusters: []Cluster{rival, own}})
		assert.Equal(t, map[string]string{"m": "east/first"}, sources(t, p))
		assert.Equal(t, "renamed", p.Clusters["east"].Unit)
	}
}

func TestTheRosterTellsARemovedDefinitionFromOneOfAnUnknownUnit(t *testing.T) {
	configured := v1alpha1.MirrorClusterSpec{DeclaredBy: v1alpha1.DeclaredByConfiguration}
	p := build(Inherit(Inheritance{
		Definitions: map[string]Provenance{"kept": {Unit: "typo"}, "removed": {Unit: "good"}, "deleted": {Unit: "gone"}},
		Clusters: []InheritedCluster{
			{Name: "kept", Unit: "typo", Spec: configured}, {Name: "removed", Unit: "good", Spec: configured},
		},
	}), Input{Units: []Unit{unit("good"), {Name: "typo", Rejected: true, Unknown: true}}})
	assert.Equal(t, sets.New("kept"), p.Orphans)
	assert.Equal(t, sets.New("kept"), sets.KeySet(p.Clusters))
}
