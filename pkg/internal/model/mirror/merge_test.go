package mirror

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/source"
)

// mergeEntry has the field all, which joins the values of its items and fails on the value "bad".
func mergeEntry(edits ...func(*config.Mirror)) *definition.Definition {
	return newEntry(func(m *config.Mirror) {
		m.Merge = v1alpha1.MergeAllClusters
		m.Fields = map[string]string{"all": "items.map(i, i.object.data.value == 'bad' ? i.nothing : i.object.data.value)"}
		for _, edit := range edits {
			edit(m)
		}
	})
}

func ofAvailable(m *config.Mirror) { m.Merge = v1alpha1.MergeAvailableClusters }
func asOptional(m *config.Mirror)  { m.Optional = true }
func ofSelected(m *config.Mirror)  { m.SourceResource.Name = "" }

// mergeInput takes a word for each of the clusters c0, c1 and so on: a state, or else the value of its source.
func mergeInput(entry *definition.Definition, previous *Object, words string) *MergeInput {
	in := &MergeInput{Input: *input(entry, previous), HasFixedName: true, MaxBytes: 1000}
	for i, word := range strings.Fields(words) {
		step := mergeStep(entry, fmt.Sprint("c", i), word)
		var sources []source.Observation
		if step.Source != nil {
			sources = append(sources, source.Observed(step.State, types.NamespacedName{Name: "a"}, step.Source, step.View))
		}
		in.Steps, in.Sources = append(in.Steps, step), append(in.Sources, sources)
	}
	return in
}

func mergeStep(entry *definition.Definition, name, word string) Step {
	step := liveFor(entry, name, object(name, word))
	switch word {
	case "absent":
		step = live(name, "")
	case "pending":
		step = failed(name, "", 0, false)
		step.Fault = source.NoAnswerYet
	case "down":
		step = failed(name, v1alpha1.ReasonClusterUnreachable, 0, false)
	case "refusing":
		step = failed(name, v1alpha1.ReasonForbidden, grace-time.Second, false)
	case "refused":
		step = failed(name, v1alpha1.ReasonForbidden, grace, true)
	case "noKind":
		step = failed(name, v1alpha1.ReasonKindNotServed, grace, false)
	case "unlisted":
		step = live(name, "")
		step.MayLackObjects = true
	case "staleMirror":
		step.Source.Depth, step.Source.Upstream = 1, source.Stale
	case "emptyMirror":
		step.Source.Depth, step.Source.Upstream, step.View = 1, source.Empty, source.View{}
	case "failing":
		step.View = source.View{}.With(source.Remarks{Failure: "it failed", FilterFailed: true})
	case "filtered":
		step.View = source.View{}.With(source.Remarks{IsFiltered: true})
	case "noField":
		step = liveFor(entry, name, `{"metadata":{"name":"a","resourceVersion":"1"}}`)
	case "large":
		step = liveFor(entry, name, object(name, strings.Repeat("x", 1000)))
	}
	return step
}

// valuesOf returns those of the items, in order.
func valuesOf(o *Object) string {
	if o.Data.IsZero() {
		return "no data"
	}
	var values []string
	for _, item := range o.Data.Value().At("items").Children() {
		values = append(values, item.At("object", "data", "value").Text())
	}
	return strings.Join(values, " ")
}

func TestWhatAMergeShows(t *testing.T) {
	all, available, optional := mergeEntry(), mergeEntry(ofAvailable), mergeEntry(asOptional)
	for _, c := range []struct {
		entry                     *definition.Definition
		before, now, want, reason string
		withdraws                 bool
	}{
		{all, "", "a b", "a b", "Synced", false},
		{all, "", "a pending", "no data", "Pending", false},
		{all, "", "pending down", "no data", "ClusterUnreachable", false},
		{available, "", "a down", "a", "ClusterUnreachable", false},
		{available, "", "pending pending", "no data", "Pending", false},
		{all, "a b", "c d down", "c d", "ClusterUnreachable", false},
		{all, "a b", "c down", "c b", "ClusterUnreachable", false},
		{all, "a b", "c absent", "c", "Synced", false},
		{all, "a b", "c filtered", "c", "Synced", false},
		{all, "a b", "c noField", "c", "Synced", false},
		{all, "a b", "c", "c", "Synced", false},
		{all, "a b", "c refusing", "c b", "Forbidden", true},
		{all, "a b", "c refused", "c", "Forbidden", true},
		{all, "a b", "c noKind", "c", "KindNotServed", true},
		{optional, "", "c noKind", "c", "Synced", false},
		{all, "a b", "c failing", "c b", "ExpressionFailed", false},
		{all, "", "c failing", "no data", "ExpressionFailed", false},
		{all, "a b", "c bad", "a b", "ExpressionFailed", false},
		{all, "a b", "bad refused", "a", "ExpressionFailed", true},
		{all, "a b", "c large", "a b", "LimitExceeded", false},
		{all, "", "c large", "no data", "LimitExceeded", false},
		{all, "a b", "c staleMirror", "c staleMirror", "SourceNotSynced", false},
		{all, "a b", "c emptyMirror", "c", "SourceNotSynced", true},
		{all, "", "c emptyMirror", "no data", "SourceNotSynced", false},
		{mergeEntry(ofSelected), "", "c unlisted", "no data", "SourceNotSynced", false},
	} {
		t.Run(fmt.Sprintf("%s/%s, then %s", c.entry.Merge, c.before, c.now), func(t *testing.T) {
			var previous *Object
			if c.before != "" {
				previous = Merge(mergeInput(c.entry, nil, c.before)).Object
			}
			outcome := Merge(mergeInput(c.entry, previous, c.now))
			assert.Equal(t, c.want, valuesOf(outcome.Object))
			assert.Equal(t, c.reason, outcome.Object.condition(v1alpha1.ConditionSynced).Reason)
			assert.Equal(t, c.withdraws, outcome.Withdraws)
		})
	}
}

func TestTheItemsAndFieldsOfAMerge(t *testing.T) {
	in := mergeInput(mergeEntry(), nil, "a b")
	slices.Reverse(in.Steps)
	slices.Reverse(in.Sources)
	o := Merge(in).Object
	assert.JSONEq(t, `{"items":[{"cluster":"c0","object":`+shown("c0", "a")+`},{"cluster":"c1","object":`+
		shown("c1", "b")+`}]}`, o.Data.Text())
	assert.JSONEq(t, `{"all":["a","b"]}`, o.Fields.Text())

	counting := mergeEntry(func(m *config.Mirror) { m.Fields = map[string]string{"all": "size(items)"} })
	assert.JSONEq(t, `{"all":2}`, Merge(mergeInput(counting, o, "a b")).Object.Fields.Text(), "an edit of the expression")

	failure := Merge(mergeInput(in.Entry, o, "a b bad c"))
	assert.Regexp(t, `^cluster c2: for a, .*no such key: nothing$`, failure.Message)
	assert.Equal(t, o.Fields, failure.Object.Fields)
	assert.Zero(t, Merge(mergeInput(in.Entry, o, "bad refused")).Object.Fields, "they came from a withdrawn item too")
}

func TestLastKnownItemsShowOnlyWhatTheEntryShowsNow(t *testing.T) {
	plainMerge := func(m *config.Mirror) { m.Merge, m.Fields = v1alpha1.MergeAvailableClusters, nil }
	previous := Merge(mergeInput(mergeEntry(plainMerge), nil, "a b")).Object
	for name, c := range map[string]struct {
		edit func(*config.Mirror)
		want string
	}{
		"a projection":   {func(m *config.Mirror) { m.Projection.Exclude = []string{"/data/from"} }, "c b"},
		"another source": {func(m *config.Mirror) { m.SourceResource.Name = "other" }, "c"},
		"a filter":       {func(m *config.Mirror) { m.SourceResource.Filter = "true" }, "c"},
	} {
		o := Merge(mergeInput(mergeEntry(plainMerge, c.edit), previous, "c down")).Object
		assert.Equal(t, c.want, valuesOf(o), name)
		assert.NotContains(t, o.Data.Text(), `"from":"c1"`, name)
	}
}

func TestAFailoverChangesNoMergeUntilItsClustersAreOverdue(t *testing.T) {
	previous := Merge(mergeInput(mergeEntry(), nil, "a b")).Object
	in := mergeInput(mergeEntry(), previous, "a pending")
	assert.Same(t, previous, Merge(in).Object)
	in.Steps[1].Overdue = true
	o := Merge(in).Object
	assert.Equal(t, "a b", valuesOf(o))
	assert.Equal(t, "false", o.Labels[v1alpha1.LabelSynced])
}

func TestBadHealthShowsWhileAnotherClusterHasYetToAnswer(t *testing.T) {
	entry := mergeEntry(func(m *config.Mirror) { m.HealthCheck = &v1alpha1.HealthCheck{Expression: "true"} })
	in := mergeInput(entry, Merge(mergeInput(entry, nil, "a b")).Object, "a pending")
	seen := &in.Sources[0][0]
	seen.View = seen.View.With(source.Remarks{Health: health.Verdict{Reason: v1alpha1.ReasonFailed}})
	assert.Equal(t, v1alpha1.ReasonFailed, Merge(in).Object.condition(v1alpha1.ConditionHealthy).Reason)
}

func TestAMergeWaitsForDiscovery(t *testing.T) {
	in := mergeInput(mergeEntry(), nil, "absent")
	in.ClustersUnknown = true
	outcome := Merge(in)
	assert.Equal(t, v1alpha1.ReasonPending, outcome.Reason)
	assert.Equal(t, "no data", valuesOf(outcome.Object))
	assert.False(t, outcome.IsGone)
}

func TestAMergeThatIsNamedAfterItsSourcesNeedsOneThatIsPicked(t *testing.T) {
	entry := mergeEntry(ofSelected, func(m *config.Mirror) { m.SourceResource.Filter = "true" })
	for words, exists := range map[string]bool{"absent a": true, "absent filtered": false, "failing down": false} {
		in := mergeInput(entry, nil, words)
		in.HasFixedName = false
		outcome := Merge(in)
		assert.Equal(t, exists, outcome.Exists, words)
		assert.Equal(t, words == "failing down", outcome.Unlisted, words)
	}
}

func TestWhatAMergeTellsItsTarget(t *testing.T) {
	withTarget := func(m *config.Mirror) { m.Target = &v1alpha1.Target{Kind: v1alpha1.TargetConfigMap, Name: "t"} }
	named, optional := mergeEntry(withTarget), mergeEntry(withTarget, asOptional)
	first, second, both := []string{"c0"}, []string{"c1"}, []string{"c0", "c1"}
	for _, c := range []struct {
		entry *definition.Definition
		words string
		want  Evidence
	}{
		{named, "a b", Evidence{IsCurrent: true}},
		{named, "a absent", Evidence{IsCurrent: true, Lacking: second}},
		{named, "absent absent", Evidence{IsGone: true, Lacking: both}},
		{optional, "absent absent", Evidence{IsCurrent: true, Lacking: both}},
		{optional, "", Evidence{IsGone: true}},
		{named, "absent down", Evidence{Lacking: first, Unheard: second}},
		{optional, "absent down", Evidence{Lacking: first, Unheard: second}},
		{named, "down b", Evidence{IsCurrent: true, IsRemembered: true}},
		{named, "refused b", Evidence{IsCurrent: true, Unheard: first}},
		{named, "a pending", Evidence{IsCurrent: true, IsAwaited: true, Unheard: second}},
		{named, "bad b", Evidence{}},
		{named, "a emptyMirror", Evidence{IsCurrent: true, Unheard: second, Partial: second}},
		{named, "a staleMirror", Evidence{IsCurrent: true, HasStaleItems: true, Partial: second}},
	} {
		previous := Merge(mergeInput(c.entry, nil, "a absent")).Object
		assert.Equal(t, c.want, Merge(mergeInput(c.entry, previous, c.words)).Evidence, c.words)
	}
}

func TestAMergeHasTheWorstHealthOfItsClusters(t *testing.T) {
	checked := func(m *config.Mirror) {
		m.HealthCheck = &v1alpha1.HealthCheck{Expression: "object.?data.value.orValue('') != 'sick'"}
	}
	entry := mergeEntry(checked)
	for _, c := range []struct {
		entry                  *definition.Definition
		words, reason, message string
		synced, healthy        int32
	}{
		{entry, "a b", "Healthy", "", 2, 2},
		{entry, "a filtered", "Healthy", "", 2, 2},
		{mergeEntry(checked, asOptional), "a absent", "Healthy", "", 2, 2},
		{mergeEntry(checked, asOptional), "absent absent", "SourceNotFound", "there is no item", 2, 0},
		{entry, "a absent", "SourceNotFound", "^cluster c1: ", 2, 1},
		{entry, "a noField", "FieldMissing", "^cluster c1: ", 2, 1},
		{entry, "a down", "ClusterUnreachable", "^cluster c1: ", 1, 1},
		{entry, "down absent sick", "Unhealthy", "^cluster c2: .*either: c1, c0$", 2, 0},
		{entry, strings.Repeat("sick ", 7), "Unhealthy", "^cluster c0: .*either: c1, c2, c3, c4 and 2 more$", 7, 0},
	} {
		o := Merge(mergeInput(c.entry, nil, c.words)).Object
		healthy, total := o.condition(v1alpha1.ConditionHealthy), int32(len(strings.Fields(c.words)))
		assert.Equal(t, c.reason, healthy.Reason, c.words)
		assert.Regexp(t, c.message, healthy.Message, c.words)
		assert.Equal(t, &v1alpha1.ClusterCounts{Total: total, Synced: c.synced, Healthy: &c.healthy}, o.Status.Clusters,
			c.words)
	}
}

func TestAnOutageNeverShortensAMergeAndOnlyLiveClustersAreSynced(t *testing.T) {
	random, entry := rand.New(rand.NewPCG(3, 0)), mergeEntry(ofAvailable)
	var previous *Object
	known := make([]string, 3)
	for round := range 2000 {
		words, live := make([]string, len(known)), int32(0)
		for i := range words {
			switch words[i] = []string{"x", "y", "absent", "down", "refusing", "refused"}[random.IntN(6)]; words[i] {
			case "x", "y":
				known[i], live = words[i], live+1
			case "absent":
				known[i], live = "", live+1
			case "refused":
				known[i] = ""
			}
		}
		previous = Merge(mergeInput(entry, previous, strings.Join(words, " "))).Object
		want, about := strings.Fields(strings.Join(known, " ")), fmt.Sprint("round ", round, words)
		require.Equal(t, strings.Join(want, " "), valuesOf(previous), about)
		require.Equal(t, len(want), strings.Count(previous.Fields.Text(), `"`)/2-1, about)
		require.Equal(t, live, previous.Status.Clusters.Synced, about)
		require.Equal(t, fmt.Sprint(live == 3), previous.Labels[v1alpha1.LabelSynced], about)
	}
}
