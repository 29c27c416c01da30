package apiserver

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Go lets the heap double between collections. But this heap lives long and is largely text, which costs nothing to
// collect. So its headroom follows the rate of allocation: small at rest, and large while a start, an outage or a
// reload would otherwise spend most of its time collecting. GOMEMLIMIT still bounds it, and GOGC turns this off.
const (
	gcTuningInterval = 100 * time.Millisecond
	// gcInterval is the time between collections that the headroom aims at.
	gcInterval    = 5 * time.Second
	minGCHeadroom = 16 << 20
)

func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	var pacer gcPacer
	var percent int
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		live := samples[0].Value.Uint64()
		headroom, hasCalmed := pacer.next(samples[1].Value.Uint64(), samples[2].Value.Uint64())
		if next := int(min(1+100*headroom/(1+live), 200)); next != percent {
			percent = next
			debug.SetGCPercent(percent) // This stops the world.
		}
		if hasCalmed {
			debug.FreeOSMemory() // The next collection could be minutes away.
		}
	}, gcTuningInterval)
}

type gcPacer struct {
	allocated uint64
	// recent is about what was allocated in the last gcInterval, and peak the largest headroom since the last calm.
	recent, peak uint64
}

// next takes the bytes of the heap that a collection must scan, and those that have ever been allocated.
// hasCalmed is set once after each burst.
func (p *gcPacer) next(scannable, allocated uint64) (headroom uint64, hasCalmed bool) {
	least, most := max(minGCHeadroom, scannable/10), max(minGCHeadroom, scannable/2)
	p.recent -= p.recent / uint64(gcInterval/gcTuningInterval)
	p.recent, p.allocated = min(p.recent+allocated-p.allocated, most), allocated
	headroom = max(p.recent, least)
	if hasCalmed = headroom == least && p.peak > 2*least; hasCalmed {
		p.peak = 0
	}
	p.peak = max(p.peak, headroom)
	return headroom, hasCalmed
}
