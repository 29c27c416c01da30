package apiserver

import (
	"math"
	"runtime/debug"
)

const (
	noMemoryBudget = math.MaxInt64
	// The rest of GOMEMLIMIT is for the program itself, the collector, requests, and parsing a configuration.
	budgetPercent = 60
	// Compiled MirrorDefinitions may take this fraction of the budget.
	definitionsFraction = 6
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
