package main

import (
	"context"
	"errors"
	"iter"
	"log"
)

// side is one of two builds that run the same part. They take turns, so a change in the machine's speed hits both.
type side struct {
	// yield returns when the other side has had its turn, and is false if that side has failed.
	yield func(struct{}) bool
	// results has the figures of all the part's tables, in one column.
	results *table
	column  string
}

var errOtherSide = errors.New("the other build has failed")

// passTurn lets the other build go on, if there is one. No clock and no load may be running.
func (b *bench) passTurn() {
	if b.side != nil && !b.side.yield(struct{}{}) {
		check(errOtherSide)
	}
}

// print shows a part's table, or keeps its figures for the comparison.
func (b *bench) print(results *table, columns []string, ratios ...ratio) {
	if b.side == nil || b.side.column == ours {
		results.print(columns, ratios...)
	}
	if b.side != nil {
		b.side.results.merge(results, columns, b.side.column)
	}
}

// compare runs a part for this build and for the baseline, each with its own remote and hosts.
func (b *bench) compare(ctx context.Context, part func(*bench, context.Context)) {
	var results table
	current, earlier := *b, *b
	current.side, earlier.side = &side{results: &results, column: ours}, &side{results: &results, column: baseline}
	earlier.program, earlier.profiles = b.baseline, ""
	nextCurrent, stopCurrent := iter.Pull(current.turns(ctx, part))
	defer stopCurrent()
	nextEarlier, stopEarlier := iter.Pull(earlier.turns(ctx, part))
	defer stopEarlier()
	defer log.SetPrefix("")
	for hasMore := true; hasMore; {
		log.SetPrefix("")
		_, currentHasMore := nextCurrent()
		log.SetPrefix("baseline ")
		_, earlierHasMore := nextEarlier()
		hasMore = currentHasMore || earlierHasMore
	}
	results.print([]string{ours, baseline}, ratio{"Times better than the baseline", ours, baseline})
}

// turns runs a part from one passTurn to the next.
func (b *bench) turns(ctx context.Context, part func(*bench, context.Context)) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		defer func() { // The other side's error is the one to report.
			if cause := recover(); cause != nil && cause != (failure{errOtherSide}) {
				panic(cause)
			}
		}()
		b.side.yield = yield
		b.withRemote(ctx, part)
	}
}
