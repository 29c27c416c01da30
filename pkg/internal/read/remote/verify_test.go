package remote

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// renewal is how long it may take until a watch has been renewed and verified, and the objects listed again.
const renewal = time.Minute + 10*time.Second

func TestAWatchAtRestCostsTheSameForAnyNumberOfObjects(t *testing.T) {
	for _, objects := range []int{3000, 30000} {
		synctest.Test(t, func(t *testing.T) {
			remote := newMemoryRemote(objects)
			subscribe(remote.connect(t), everyConfigMap)
			time.Sleep(time.Second)
			remote.edit(nameOf(7))
			remote.remove(nameOf(8))
			time.Sleep(time.Second)
			_, before := remote.counts()
			time.Sleep(20 * time.Minute)
			lists, sent := remote.counts()
			assert.Equal(t, 1, lists)
			assert.Less(t, (sent-before)/20, 1<<10, "bytes a minute for %d objects", objects)
		})
	}
}

func TestAnotherClusterBehindTheAddressIsNoticed(t *testing.T) {
	const objects = 20000
	some, other := nameOf(500), nameOf(600)
	churn := func(m *memoryRemote) {
		for i := range 20 {
			m.edit(nameOf(objects + i))
		}
		for i := range 20 {
			m.remove(nameOf(objects + i))
		}
	}
	for name, test := range map[string]struct {
		// sinceCopy changes the original after the copy has been made, and then ofCopy changes that.
		sinceCopy  func(*memoryRemote)
		ofCopy     func(*content)
		showsCount bool
		// isUnseen is set if all that happens before the feed begins, and cuts if the watch breaks at the swap.
		isUnseen, cuts bool
		within         time.Duration
	}{
		"replaced":                     {ofCopy: func(c *content) { c.uid = "other" }},
		"emptied":                      {ofCopy: func(c *content) { clear(c.objects) }},
		"restored, and still behind":   {ofCopy: func(c *content) { c.version, c.objects[some] = objects-1, 1 }},
		"restored without an edit":     {sinceCopy: func(m *memoryRemote) { m.edit(some) }},
		"restored without an old edit": {sinceCopy: func(m *memoryRemote) { m.edit(some) }, isUnseen: true},
		"restored without an object":   {sinceCopy: func(m *memoryRemote) { m.edit("z") }},
		"restored with a deleted one":  {sinceCopy: func(m *memoryRemote) { m.remove(some) }},
		"restored with one deleted long ago": {
			sinceCopy: func(m *memoryRemote) { m.remove(some) }, isUnseen: true, showsCount: true,
		},
		"restored without an edit that others have followed and gone": {
			sinceCopy: func(m *memoryRemote) {
				m.edit(some)
				churn(m)
			},
		},
		"cloned and edited, with a broken watch": {ofCopy: func(c *content) { c.objects[other] = 1 }, cuts: true},
		"cloned and edited":                      {ofCopy: func(c *content) { c.objects[other] = 1 }, within: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				remote := newMemoryRemote(objects)
				remote.hidesCount = !test.showsCount
				c, copied := remote.connect(t), remote.snapshot()
				if copied.version *= 2; test.ofCopy != nil {
					test.ofCopy(&copied)
				}
				if !test.isUnseen {
					subscribe(c, everyConfigMap)
					time.Sleep(time.Second)
				}
				if test.sinceCopy != nil {
					test.sinceCopy(remote)
				}
				subscribe(c, everyConfigMap)
				time.Sleep(2 * renewal)
				require.Zero(t, c.Usage().Relists, "an unchanged cluster was listed again")

				remote.locked(func() { remote.content, remote.events = copied, nil })
				if test.cuts {
					remote.cutWatches()
				}
				time.Sleep(max(test.within-2*renewal, renewal))
				remote.requireMirrored(t, c, everyConfigMap)
			})
		})
	}
}

func TestASmallSetIsComparedAtEachRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newMemoryRemote(50)
		c := remote.connect(t)
		subscribe(c, everyConfigMap)
		for i := range 10 {
			time.Sleep(time.Second)
			remote.locked(func() { remote.objects[nameOf(10+i)] = 1 })
			time.Sleep(renewal)
			remote.requireMirrored(t, c, everyConfigMap)
		}
	})
}
