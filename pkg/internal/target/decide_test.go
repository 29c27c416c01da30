package target

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/payload"
)

var thisInstallation = installation{platform: "ours", tenants: "ours"}

// wish is a claim to the ConfigMap "settings", whose source has the keys a and b.
type wish struct {
	Owner
	knowledge       knowledge
	value, excluded string
	policy          v1alpha1.DeletionPolicy
}

func (w wish) claim() *claim {
	m := &mirror.Object{InputMirror: &v1alpha1.InputMirror{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: w.Mirror, Labels: map[string]string{v1alpha1.LabelDeclaredBy: w.DeclaredBy},
		},
		Spec: v1alpha1.InputMirrorSpec{
			SourceResource: v1alpha1.SourceResource{Kind: "ConfigMap", Namespace: "apps", Name: "settings"},
			Clusters:       []v1alpha1.ClusterReference{{Name: "east"}},
			Projection:     &v1alpha1.Projection{Exclude: []string{"/data/" + w.excluded}},
			Target: &v1alpha1.Target{
				Kind: v1alpha1.TargetConfigMap, Name: "settings", From: v1alpha1.TargetFromData, DeletionPolicy: w.policy,
			},
		},
		Status: v1alpha1.InputMirrorStatus{Origin: &v1alpha1.Origin{Cluster: "east"}},
	}}
	if data := (map[string]string{"a": w.value, "b": w.value}); w.value != "" && w.knowledge != absent {
		delete(data, w.excluded)
		text, _ := json.Marshal(map[string]map[string]string{"data": data})
		m.Data = payload.New(text)
	}
	outcome := &mirror.Outcome{Object: m, IsCurrent: w.knowledge == current, IsGone: w.knowledge == absent}
	if w.knowledge == awaited {
		outcome.Reason = v1alpha1.ReasonPending
	}
	return newClaim(outcome)
}

func factsOf(stored *object, claims ...*claim) *facts {
	f := &facts{key: wish{}.claim().key, claims: claims, installation: thisInstallation}
	f.refusal = func(*claim) string { return "" }
	if stored != nil {
		f.seen = stored.summary()
		f.owner = (&target{}).ownerOf(f.seen)
	}
	return f
}

// apply returns the object as a decision leaves it.
func apply(t *testing.T, stored *object, d *decision) *object {
	switch d.action {
	case write:
		wanted, err := d.holder.content()
		require.NoError(t, err)
		return &object{d.next, wanted}
	case amend:
		return d.amended(&object{stored.header, content{Text: maps.Clone(stored.Text)}})
	case remove:
		return nil
	default:
		return stored
	}
}

func TestATargetChangesOnlyOnKnowledgeAndThenSettles(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var stored *object
	done := map[action]int{}
	for round := range 20000 {
		w := wish{
			Owner{pick("one", "one", "one", "two"), pick("", "", "", "tenant")}, knowledge(random.IntN(4)),
			pick("", "x", "y"), pick("none", "none", "a"), v1alpha1.DeletionPolicy(pick("Delete", "Delete", "Retain")),
		}
		if w.knowledge == current {
			w.value = pick("x", "y")
		}
		before, f := stored, factsOf(stored, w.claim())
		d := f.decide()
		stored = apply(t, stored, d)
		done[d.action]++
		about := fmt.Sprintf("round %d: %+v", round, w)

		switch isHolder := before == nil || f.owner.party() == w.party(); {
		case !isHolder, w.knowledge == awaited:
			require.Same(t, before, stored, about)
			require.Equal(t, !isHolder && !before.record().Retain, d.action == abandon, about)
		case w.knowledge == current:
			require.Equal(t, w.value, stored.Text["b"], about)
			require.Equal(t, w.excluded != "a", stored.Text["a"] != "", about)
		case before == nil, w.knowledge == absent && w.policy == v1alpha1.DeletionDelete:
			require.Nil(t, stored, about)
		default:
			kept := maps.Clone(before.Text)
			delete(kept, w.excluded)
			require.Equal(t, kept, stored.Text, about)
			require.Equal(t, w.policy == v1alpha1.DeletionRetain, stored.record().Retain, about)
		}
		again := factsOf(stored, w.claim()).decide().action
		require.True(t, slices.Contains([]action{leave, abandon}, again), "%s: then %d", about, again)
	}
	for _, kind := range []action{leave, write, amend, remove, abandon} {
		assert.Greater(t, done[kind], 100)
	}
}

// The fixture is as the first release with targets wrote it. Never change it.
func TestAVersion1TargetIsOursAndIsNotWrittenAgain(t *testing.T) {
	text, err := os.ReadFile("testdata/target-version-1.json")
	require.NoError(t, err)
	stored := &object{}
	require.NoError(t, json.Unmarshal(text, stored))
	c := wish{Owner{"one", "tenant"}, current, "x", "none", v1alpha1.DeletionDelete}.claim()

	d := factsOf(stored, c).decide()
	assert.Equal(t, leave, d.action)
	assert.Equal(t, v1alpha1.ReasonWritten, d.verdicts[c].Reason)
	assert.Equal(t, abandon, factsOf(stored).decide().action)

	backup := *stored
	backup.Name = "backup"
	assert.Equal(t, leave, factsOf(&backup).decide().action, "a copy is no target")

	stored.Annotations[v1alpha1.AnnotationTargetRecord] = `{"version": 2, "installation": "ours", "declaredBy": "tenant"}`
	assert.Equal(t, v1alpha1.ReasonConflict, factsOf(stored, c).decide().verdicts[c].Reason)
	assert.Equal(t, leave, factsOf(stored).decide().action)
}
