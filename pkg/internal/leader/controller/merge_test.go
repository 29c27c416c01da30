package controller

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

func TestAnOutageThatBeginsDuringARoundShowsOnTheMerge(t *testing.T) {
	for _, othersReloaded := range []int{0, 5 * queuingSliceSize} {
		synctest.Test(t, func(t *testing.T) {
			merge := entry("m", "a", "east")
			merge.Merge = v1alpha1.MergeAllClusters
			merges := unit("merges", merge)
			w := newWorld(t, merges)
			time.Sleep(time.Second)
			resume := make(chan struct{})
			w.stallsNextList.Store(&resume)
			w.set("east", "a", "1")
			assert.False(t, w.shown()["m"] == "" || w.stallsNextList.Load() != nil, "the round has not begun")

			outage := sync.OnceFunc(func() {
				close(resume)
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

func TestANewMergedMirrorWhoseRoundIsLateStillComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		merge := entry("m-$(name)", "", "east")
		merge.Merge = v1alpha1.MergeAllClusters
		w := newWorld(t, unit("merges", merge))
		resume := make(chan struct{})
		w.stallsNextList.Store(&resume)
		w.set("east", "a", "1")
		time.Sleep(2 * source.MaxLag)
		close(resume)
		time.Sleep(2 * maxMergePause)
		assert.Equal(t, map[string]string{"m-a": "Synced "}, w.shown())
	})
}
