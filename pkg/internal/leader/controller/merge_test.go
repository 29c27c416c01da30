package controller

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

// stallingFleet holds up the next round of a merge after that has read its sources.
type stallingFleet struct {
	*world
	isArmed atomic.Bool
	resume  chan struct{}
}

func (f *stallingFleet) List(step *plan.Step, only ...types.NamespacedName) ([]source.Observation, source.State) {
	sources, state := f.world.List(step, only...)
	if f.isArmed.Swap(false) {
		<-f.resume
	}
	return sources, state
}

func TestAnOutageThatBeginsDuringARoundShowsOnTheMerge(t *testing.T) {
	for _, othersReloaded := range []int{0, 5 * queuingSliceSize} {
		synctest.Test(t, func(t *testing.T) {
			merge := entry("m", "a", "east")
			merge.Merge = v1alpha1.MergeAllClusters
			merges := unit("merges", merge)
			w := newWorld(t, merges)
			fleet := &stallingFleet{world: w, resume: make(chan struct{})}
			time.Sleep(time.Second)
			w.controller.locked(func() { w.controller.fleet = fleet })
			fleet.isArmed.Store(true)
			w.set("east", "a", "1")
			assert.False(t, w.shown()["m"] == "" || fleet.isArmed.Load(), "the round has not begun")

			outage := sync.OnceFunc(func() {
				close(fleet.resume)
				go w.setState("east", down(true))
			})
			w.locked(func() { w.onObserve = outage })
			var others []config.Mirror
			for i := range othersReloaded {
				others = append(others, entry(fmt.Sprint("other-", i), "b", "west"))
			}
			w.configure(merges, unit("others", others...))
			synctest.Wait()
			outage()
			time.Sleep(time.Second)
			assert.Equal(t, "ClusterUnreachable ", w.shown()["m"])
		})
	}
}
