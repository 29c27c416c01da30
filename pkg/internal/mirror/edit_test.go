package mirror

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/store"
)

func TestAnEditGivesTheBytesThatNextWould(t *testing.T) {
	encode := func(o *Object) *store.Object {
		return store.NewObject("team/m", &o.ObjectMeta, &o.Spec, &o.Status, o.Data)
	}
	edits, refusals := 0, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		rarely := func() int { return random.IntN(8) / 7 }
		entry := newEntry(func(m *config.Mirror) {
			m.DataOnly, m.CopyLabels, m.CopyAnnotations = random.IntN(2) == 0, []string{"l"}, []string{"status"}
			m.FallbackPolicy = []v1alpha1.FallbackPolicy{v1alpha1.FallbackIfNotFound, v1alpha1.FallbackIfUnavailable}[random.IntN(2)]
			if random.IntN(2) == 0 {
				m.Projection = nil
			}
		})
		stepOn := func(name string) Step {
			switch random.IntN(8) {
			case 0, 1:
				return live(name, "")
			case 2:
				return failed(name, []string{v1alpha1.ReasonForbidden, v1alpha1.ReasonKindNotServed, v1alpha1.ReasonPending}[random.IntN(3)], time.Hour, true)
			default:
				return live(name, fmt.Sprintf(`{"metadata":{"name":"a","uid":"u%d","resourceVersion":"%d","labels":{"l":"%d"},`+
					`"annotations":{"status":",\"status\":%d"}},%q:%d,"other":%d}`,
					rarely(), random.Int(), rarely(), rarely(), []string{"data", "none"}[rarely()], random.IntN(3), random.IntN(3)))
			}
		}

		steps := []Step{stepOn(clusterNames[0]), stepOn(clusterNames[1])}
		var last Outcome
		for minute := range 20 {
			changed := random.IntN(len(steps))
			steps[changed] = stepOn(clusterNames[changed])
			in := input(entry, last.Object, slices.Clone(steps)...)
			in.Now = now.Add(time.Duration(minute) * time.Minute)
			previous := last
			if last = Next(in); previous.Basis == nil {
				continue
			}
			in.Previous = nil
			edit, ok := OnlyDataChanges(in, previous.Cluster, previous.Basis)
			if !ok {
				refusals++
				continue
			}
			got := encode(previous.Object)
			if edit.Data != previous.Object.Data {
				got = store.Revise(got, v1alpha1.LabelRevision, edit.Status.Revision, &edit.Status, edit.Data)
				edits++
			}
			require.Equal(t, Outcome{Exists: true, Object: last.Object, Verdict: previous.Verdict, Basis: edit.Source}, last, "seed %d", seed)
			require.Equal(t, encode(last.Object), got, "seed %d", seed)
		}
	}
	require.Greater(t, edits, 200)
	require.Greater(t, refusals, 200)
}
