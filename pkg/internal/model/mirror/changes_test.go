package mirror

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

var (
	plain = newEntry(func(*config.Mirror) {})
	down  = failed("local", v1alpha1.ReasonClusterUnreachable, 0, true)
)

func TestAnEditOutsideTheProjectionChangesNothing(t *testing.T) {
	previous := syncedFrom(plain, 1, 0)
	edited := `{"metadata":{"name":"a","resourceVersion":"2","generation":2,"labels":{"x":"y"}},` +
		`"data":{"from":"local","value":"old"}}`
	assert.Equal(t, previous, Next(input(plain, previous, live("local", edited))).Object)
}

func TestEqualDataFromAnotherClusterMovesOnlyTheOrigin(t *testing.T) {
	previous := syncedFrom(plain, 2, 0)
	next := Next(input(plain, previous, live("local", ""), live("east", object("local", "old")))).Object
	assert.Equal(t, "east", next.Status.Origin.Cluster)
	assert.Equal(t, previous.Status.Revision, next.Status.Revision)
	assert.Equal(t, previous.Status.LastChangeTime, next.Status.LastChangeTime)
}

func TestLastKnownDataDoesNotOutliveAChangeOfSource(t *testing.T) {
	previous := syncedFrom(plain, 1, 0)
	for name, in := range map[string]*Input{
		"name":    input(newEntry(func(m *config.Mirror) { m.SourceResource.Name = "b" }), previous, down),
		"kind":    input(newEntry(func(m *config.Mirror) { m.SourceResource.Kind = "Secret" }), previous, down),
		"version": input(newEntry(func(m *config.Mirror) { m.SourceResource.APIVersion = "example.io/v1" }), previous, down),
		"cluster": input(plain, previous, failed("east", v1alpha1.ReasonPending, 0, false)),
	} {
		next := Next(in).Object
		assert.True(t, next.Data.IsZero(), name)
		assert.EqualValues(t, 2, next.Generation, name)
		assert.Equal(t, previous.UID, next.UID, name)
		assert.Equal(t, previous.CreationTimestamp, next.CreationTimestamp, name)
	}
}

func TestLastKnownDataObeysTheCurrentProjection(t *testing.T) {
	narrowed := newEntry(func(m *config.Mirror) { m.Projection.Exclude = []string{"/data/value"} })
	for _, step := range []Step{down, failed("local", v1alpha1.ReasonPending, 0, false)} {
		got := Next(input(narrowed, syncedFrom(plain, 1, 0), step))
		assert.JSONEq(t, `{"apiVersion":"v1","data":{"from":"local"},"kind":"ConfigMap","metadata":{"name":"a"}}`,
			got.Object.Data.Text())
		assert.Equal(t, got.Object.Data.Revision(), got.Object.Status.Revision)
		assert.Equal(t, "false", got.Object.Labels[v1alpha1.LabelSynced])
	}
}

func TestInheritedDataLosesTheAnnotationsThatAreHiddenNow(t *testing.T) {
	secret := newEntry(func(m *config.Mirror) { m.SourceResource.Kind, m.Projection = "Secret", nil })
	previous := syncedFrom(secret, 1, 0)
	previous.Data = payload.New([]byte(`{"data":{},"metadata":{"annotations":{"copy":"hidden"},"name":"a"}}`))
	next := Next(input(secret, previous, failed("local", v1alpha1.ReasonPending, 0, false))).Object
	assert.JSONEq(t, `{"data":{},"metadata":{"name":"a"}}`, next.Data.Text())
}

func TestAnInheritedMirrorSaysSyncedOnlyUntilItsWatchIsOverdue(t *testing.T) {
	previous, pending := syncedFrom(plain, 1, 0), failed("local", v1alpha1.ReasonPending, 0, false)
	assert.Same(t, previous, Next(input(plain, previous, pending)).Object)
	pending.Overdue = true
	next := Next(input(plain, previous, pending)).Object
	assert.Equal(t, "false", next.Labels[v1alpha1.LabelSynced])
	assert.Equal(t, previous.Data, next.Data)

	stale := Next(input(plain, previous, down)).Object
	assert.Same(t, stale, Next(input(plain, stale, pending)).Object)
}

func TestCopiedMetadataComesAndGoesWithTheData(t *testing.T) {
	entry := newEntry(
		func(m *config.Mirror) { m.CopyLabels, m.CopyAnnotations = []string{"tier", "bad"}, []string{"note"} },
	)
	synced := Next(input(entry, nil, liveFor(entry, "local",
		`{"metadata":{"name":"a","labels":{"tier":"web","bad":"\",\"x","other":"1"},`+
			`"annotations":{"note":"a \"b\""}},"data":{}}`))).Object
	stale := Next(input(entry, synced, down)).Object
	for _, mirror := range []*Object{synced, stale} {
		assert.Equal(t, "web", mirror.Labels["tier"])
		assert.NotContains(t, mirror.Labels, "bad")
		assert.NotContains(t, mirror.Labels, "other")
		assert.Equal(t, map[string]string{"note": `a "b"`}, mirror.Annotations)
	}
	revoked := Next(input(entry, stale, failed("local", v1alpha1.ReasonForbidden, grace, true))).Object
	assert.NotContains(t, revoked.Labels, "tier")
	assert.Equal(t, map[string]string{v1alpha1.AnnotationUnknownLabels: "tier,bad"}, revoked.Annotations)
}

func TestAMemberOfASelectorVanishesOnlyWhenItIsKnownToBeGone(t *testing.T) {
	entry := newEntry(func(m *config.Mirror) { m.SourceResource.Selector = &metav1.LabelSelector{} })
	previous := syncedFrom(entry, 1, 0)
	for _, state := range clusterCases() {
		gone := state.name == "lacks it" || state.name == "lost the kind" || state.name == "wrong scope"
		require.Equal(t, !gone, Next(input(entry, previous, state.step("local"))).Exists, state.name)
		found := state.name == "has it" || state.name == "lacks the field"
		require.Equal(t, found, Next(input(entry, nil, state.step("local"))).Exists, state.name)
	}
	lackedItWhenLastHeard := down
	lackedItWhenLastHeard.Source = nil
	assert.False(t, Next(input(entry, syncedFrom(entry, 2, 1), lackedItWhenLastHeard, live("east", ""))).Exists)

	neverHeard := failed("local", v1alpha1.ReasonClusterUnreachable, 0, false)
	assert.False(t, Next(input(entry, syncedFrom(entry, 2, 1), neverHeard, live("east", ""))).Exists)
	blocked := input(entry, Next(input(entry, nil, neverHeard, live("east", object("east", "x")))).Object, neverHeard,
		live("east", ""))
	assert.True(t, Next(blocked).Exists, "an inherited member without data may be the silent cluster's")
	blocked.SourceSeen = true
	assert.False(t, Next(blocked).Exists)
}

func TestUIDsNeverChange(t *testing.T) {
	assert.EqualValues(t, "3a8387b1-54fe-51bb-a8da-bf9423c861da", UID(v1alpha1.ResourceInputMirrors, "team", "m"))
}

func TestAMirrorOverTheBudgetLosesItsDataAndStaysListed(t *testing.T) {
	shed := failed("local", v1alpha1.ReasonLimitExceeded, 0, true)
	shed.Source.Limit, shed.View = source.OverBudget, source.View{}
	for _, dataOnly := range []bool{false, true} {
		entry := newEntry(func(m *config.Mirror) { m.DataOnly = dataOnly })
		next := Next(input(entry, syncedFrom(entry, 1, 0), shed)).Object
		require.NotNil(t, next)
		assert.True(t, next.Data.IsZero())
		assert.Equal(t, "false", next.Labels[v1alpha1.LabelSynced])
		assert.NotNil(t, Next(input(entry, next, down)).Object, "an outage says nothing about the source")

		back := Next(input(entry, next, live("local", object("local", "new")))).Object
		assert.Equal(t, dataOnly, len(back.Status.Conditions) == 0)
		assert.Equal(t, dataOnly, Next(input(entry, next, live("local", ""))).Object == nil)
	}
}

func TestARecordedMirrorIsListedUntilAClusterSaysThatItIsGone(t *testing.T) {
	for name, edit := range map[string]func(*config.Mirror){
		"dataOnly": func(m *config.Mirror) { m.DataOnly = true },
		"selector": func(m *config.Mirror) { m.SourceResource.Selector = &metav1.LabelSelector{} },
		"both":     func(m *config.Mirror) { m.DataOnly, m.SourceResource.Selector = true, &metav1.LabelSelector{} },
	} {
		entry := newEntry(edit)
		for _, step := range []Step{
			failed("local", v1alpha1.ReasonPending, 0, false), failed("local", v1alpha1.ReasonClusterUnreachable, 0, false),
			failed("local", v1alpha1.ReasonForbidden, 1, false), failed("local", v1alpha1.ReasonKindNotServed, 1, false),
		} {
			in := input(entry, nil, step)
			require.Nil(t, Next(in).Object, name)
			in.Recorded, in.Existed = true, true
			listed := Next(in).Object
			require.NotNil(t, listed, "%s, %s", name, step.Fault.Reason)
			assert.Equal(t, "false", listed.Labels[v1alpha1.LabelSynced])
			assert.NotNil(t, Next(input(entry, listed, step)).Object, "%s, %s", name, step.Fault.Reason)
			assert.Nil(t, Next(input(entry, listed, live("local", ""))).Object)
			assert.Nil(t, Next(input(entry, listed, failed("local", v1alpha1.ReasonKindNotServed, grace, false))).Object)
		}
	}
}
