package apiserver

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow by 8% between collections, or by a floor that keeps a small one
// from being collected all the time. Go's default is to let it double. But this heap is mostly text that
// lives long and holds no pointers, so collecting it more often costs little. GOGC overrides this.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		repace(struct{}{})
	}
}

func repace(struct{}) {
	const minHeadroom, minPercent, maxPercent = 16 << 20, 8, 200
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(min(max(int(100*minHeadroom/(1+live[0].Value.Uint64())), minPercent), maxPercent))
	runtime.AddCleanup(new(*byte), repace, struct{}{}) // It runs after the next collection.
}
