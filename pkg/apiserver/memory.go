package apiserver

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	noMemoryBudget = math.MaxInt64
	// The rest of GOMEMLIMIT is for the program itself, the collector, requests, and parsing a configuration.
	budgetPercent = 60
)

// splitMemoryBudget returns the bytes for mirrors and for the history.
func (o *Options) splitMemoryBudget() (mirrors, history int64) {
	budget := o.memoryBudget.Value()
	limit := debug.SetMemoryLimit(-1) // A negative value only reads the limit.
	if budget == 0 && limit != math.MaxInt64 {
		budget = limit / 100 * budgetPercent
	}
	if budget == 0 {
		return noMemoryBudget, o.historyBytes
	}
	history = min(o.historyBytes, budget/4)
	return budget - history, history
}

// tuneGC lets the heap grow by 8% between collections, or by a floor that keeps a small one
// from being collected all the time. Go's default is to let it double. But this heap is mostly text that
// lives long and holds no pointers, so collecting it more often costs little. GOGC overrides this.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		setGCPercent(struct{}{})
	}
}

func setGCPercent(struct{}) {
	const minHeadroom, minPercent, maxPercent = 16 << 20, 8, 200
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(min(max(int(100*minHeadroom/(1+live[0].Value.Uint64())), minPercent), maxPercent))
	runtime.AddCleanup(new(*byte), setGCPercent, struct{}{}) // It runs after the next collection.
}
