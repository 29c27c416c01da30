package target

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
)

var thisInstallation = installation{platform: "ours", tenants: "ours"}

// knowledge is how much a mirror knows of its source.
type knowledge int

const (
	outdated knowledge = iota
	current
	absent
)

// wish is a claim to the ConfigMap "settings", whose source has the keys a and b.
type wish struct {
	Owner
	knowledge       knowledge
	value, excluded string
	policy          v1alpha1.DeletionPolicy
}

func (w wish) claim() *claim {
	entry := definition.New(&config.Mirror{
		Name: w.Mirror, Namespace: "team", Labels: map[string]string{v1alpha1.LabelDeclaredBy: w.DeclaredBy},
		Projection: &v1alpha1.Projection{Exclude: []string{"/data/" + w.excluded}},
		Target: &v1alpha1.Target{
			Kind: v1alpha1.TargetConfigMap, Name: "settings", From: v1alpha1.TargetFromData, DeletionPolicy: w.policy,
		},
	})
	m := &mirror.Object{InputMirror: &v1alpha1.InputMirror{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: w.Mirror, Labels: entry.Labels},
		Spec: v1alpha1.InputMirrorSpec{
			SourceResource: v1alpha1.SourceResource{APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: "settings"},
			Clusters:       []v1alpha1.ClusterReference{{Name: "east"}}, Projection: entry.Projection, Target: entry.Target,
		},
		Status: v1alpha1.InputMirrorStatus{Origin: &v1alpha1.Origin{Cluster: "east"}},
	}}
	if data := (map[string]string{"a": w.value, "b": w.value}); w.value != "" && w.knowledge != absent {
		delete(data, w.excluded)
		text, _ := json.Marshal(map[string]map[string]string{"data": data})
		m.Data = payload.New(text)
	}
	evidence := mirror.Evidence{IsCurrent: w.knowledge == current, IsGone: w.knowledge == absent}
	if evidence.IsGone {
		evidence.Lacking = []string{"east"}
	}
	return newClaim(m, entry, evidence)
}

// factsOf has every wait over, and takes an owner without a claim to be withdrawn.
func factsOf(stored *object, claims ...*claim) *facts {
	f := &facts{
		key: wish{}.claim().key, claims: claims, installation: thisInstallation, plan: plan.Inherit(plan.Inheritance{}),
		lossHasLasted: true, withdrawalIsDue: true, refusal: func(*claim) string { return "" },
	}
	if stored != nil {
		f.seen, f.record = stored.summary(), stored.record()
		f.owner = (&target{}).ownerOf(f.seen, &f.record)
	}
	if stored != nil && f.holder() == nil && f.isOursToDelete() {
		f.absentee = &absentee{isWithdrawn: true}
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
	for round := range 5000 {
		w := wish{
			Owner{"one", ""}, knowledge(random.IntN(3)), pick("", "x", "y"), pick("none", "none", "a"),
			v1alpha1.DeletionPolicy(pick("Delete", "Delete", "Retain")),
		}
		if w.knowledge == current {
			w.value = pick("x", "y")
		}
		before, c := stored, w.claim()
		waiting := factsOf(stored, c)
		waiting.lossHasLasted, waiting.withdrawalIsDue = false, false
		early, d := apply(t, stored, waiting.decide()), factsOf(stored, c).decide()
		stored = apply(t, stored, d)
		done[d.action]++
		about := fmt.Sprintf("round %d: %+v", round, w)

		if before != nil && w.knowledge != current {
			require.NotNil(t, early, about)
			require.Equal(t, before.Text["b"], early.Text["b"], about)
		}
		switch {
		case w.knowledge == current:
			require.Equal(t, w.value, stored.Text["b"], about)
			require.Equal(t, w.excluded != "a", stored.Text["a"] != "", about)
		case before == nil, w.knowledge == absent && w.policy == v1alpha1.DeletionDelete:
			require.Nil(t, stored, about)
		default:
			kept := maps.Clone(before.Text)
			if isLeft := w.knowledge == absent || before.record().IsKept && c.retains(); !isLeft {
				delete(kept, w.excluded)
			}
			require.Equal(t, kept, stored.Text, about)
			require.Equal(t, c.retains(), stored.record().Retain, about)
		}
		// A cut may be followed by a note that the target is whole again.
		stored = apply(t, stored, factsOf(stored, c).decide())
		require.Equal(t, leave, factsOf(stored, c).decide().action, about)
	}
	for _, kind := range []action{leave, write, amend, remove} {
		assert.Greater(t, done[kind], 100)
	}
}

func TestATargetPassesOnlyToAMirrorOfTheSameSide(t *testing.T) {
	claimOf := func(mirror, declaredBy string, policy v1alpha1.DeletionPolicy) *claim {
		return wish{Owner{mirror, declaredBy}, current, "x", "none", policy}.claim()
	}
	platform := apply(t, nil, factsOf(nil, claimOf("one", "", v1alpha1.DeletionDelete)).decide())
	retained := apply(t, nil, factsOf(nil, claimOf("one", "", v1alpha1.DeletionRetain)).decide())
	renamed, tenants := claimOf("two", "", v1alpha1.DeletionDelete), claimOf("one", "tenant", v1alpha1.DeletionDelete)

	passed := apply(t, platform, factsOf(platform, renamed).decide())
	assert.Equal(t, "two", passed.Annotations[v1alpha1.AnnotationTargetOf])
	assert.Equal(t, remove, factsOf(platform, tenants).decide().action)
	for _, rival := range []*claim{renamed, tenants} {
		d := factsOf(retained, rival).decide()
		assert.Equal(t, leave, d.action)
		assert.Equal(t, v1alpha1.ReasonConflict, d.verdicts[rival].Reason)
	}
}

// The fixture is as the first release with targets wrote it. Never change it.
func TestAVersion1TargetIsOursAndKeepsItsData(t *testing.T) {
	text, err := os.ReadFile("testdata/target-version-1.json")
	require.NoError(t, err)
	stored := &object{}
	require.NoError(t, json.Unmarshal(text, stored))
	c := wish{Owner{"one", "tenant"}, current, "x", "none", v1alpha1.DeletionDelete}.claim()

	completed := apply(t, stored, factsOf(stored, c).decide())
	assert.Equal(t, stored.Text, completed.Text)
	assert.Equal(t, stored.Labels, completed.Labels)
	d := factsOf(completed, c).decide()
	assert.Equal(t, leave, d.action)
	assert.Equal(t, v1alpha1.ReasonWritten, d.verdicts[c].Reason)
	assert.Equal(t, remove, factsOf(stored).decide().action)

	backup := *stored
	backup.Name = "backup"
	assert.Equal(t, leave, factsOf(&backup).decide().action, "a copy is no target")

	stored.Annotations[v1alpha1.AnnotationTargetRecord] = `{"version": 2, "installation": "ours", "declaredBy": "tenant"}`
	assert.Equal(t, v1alpha1.ReasonConflict, factsOf(stored, c).decide().verdicts[c].Reason)
	assert.Equal(t, leave, factsOf(stored).decide().action)
}
