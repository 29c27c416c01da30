package apiserver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheHeadroomGrowsInABurstAndIsGivenBackOnce(t *testing.T) {
	const scannable = 1000 << 20
	var pacer gcPacer
	var allocated uint64
	run := func(ticks int, bytesPerTick uint64) (headroom uint64, calms int) {
		for range ticks {
			allocated += bytesPerTick
			var hasCalmed bool
			if headroom, hasCalmed = pacer.next(scannable, allocated); hasCalmed {
				calms++
			}
		}
		return headroom, calms
	}
	for range 2 {
		headroom, calms := run(100, 50<<20)
		assert.EqualValues(t, scannable/2, headroom)
		assert.Zero(t, calms)
		headroom, calms = run(1000, 100<<10)
		assert.EqualValues(t, scannable/10, headroom)
		assert.Equal(t, 1, calms)
	}
}
