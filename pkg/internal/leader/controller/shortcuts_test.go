package controller

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

func TestACopiedTransitionLeavesNothingForRecomputeToDo(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			selector := entry("$(name)", "", "east")
			selector.CopyLabels, selector.DataOnly = []string{"length"}[:seed%2], seed%5 == 0
			random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t, unit("u", selector))
			w.locked(func() { w.copiesNothing = seed%2 == 0 })
			forbidden := source.State{APIVersion: "v1", Fault: source.Fault{Reason: v1alpha1.ReasonForbidden}}
			for range 40 {
				// As in a new list, the edits come with the change of state.
				var edited []types.NamespacedName
				w.locked(func() {
					for range random.IntN(12) {
						edited = append(edited, inApps(fmt.Sprint("source-", random.IntN(20))))
						w.values["east"][edited[len(edited)-1].Name] = strings.Repeat("x", 1+random.IntN(2))
					}
					forbidden.DeniedSince = time.Now().Add(-time.Duration(random.IntN(2)) * denialGrace)
					live := source.State{APIVersion: "v1"}
					w.states["east"] = []source.State{live, live, down(true), down(true), down(false), forbidden}[random.IntN(6)]
				})
				w.notify("east", true, edited...)
				if random.IntN(10) == 0 {
					w.stop()
					w.start()
				}
				synctest.Wait()
				before := w.mirrors.Current()
				w.controller.locked(func() {
					for object := range before.Objects(store.Selection{}, "") {
						w.controller.recompute(object.Key())
					}
				})
				require.Equal(t, before.Version(), w.mirrors.Version(), "seed %d", seed)
				time.Sleep(time.Duration(random.IntN(2)) * time.Second)
			}
		})
	}
}

func TestAnOutageComputesOneMirrorOfMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mirrors = 200
		selector := entry("$(name)", "", "east")
		selector.CopyLabels = []string{"length"}
		w := newWorld(t, unit("u", selector))
		for i := range mirrors {
			w.set("east", fmt.Sprint("source-", i), "value")
		}
		synctest.Wait()
		observed := 0
		w.locked(func() { w.onObserve = func() { observed++ } })
		w.setState("east", down(true))
		synctest.Wait()
		w.controller.locked(func() { require.InDelta(t, mirrors, observed, 10, "reconcile would look at each again") })
		require.Equal(t, mirrors, w.status.Stats().MirrorsByReason[v1alpha1.ReasonClusterUnreachable])
		require.Equal(t, "ClusterUnreachable value", w.shown()["source-7"])
	})
}
