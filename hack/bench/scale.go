package main

import (
	"context"
	"fmt"
	"time"
)

// scale shows what grows, and what does not, from 10,000 mirrors to 100,000.
func (b *bench) scale(ctx context.Context) {
	const small, large = "10,000", "100,000"
	var results table
	measure := func(column string, sets ...sources) {
		b.create(ctx, sets...)
		entries, mirrors := selectorEntry("", sets...), total(sets)
		b.with(ctx, column, spread, func(s *subject) {
			s.registerMirrorServer(ctx)
			for range b.rounds {
				results.add("start to all synced (s)", column, s.start(ctx, entries, mirrors).Seconds())
				results.add("peak memory of that start (MiB)", column, s.memoryMiB("VmHWM"))
				results.add("resident memory at rest (MiB)", column, s.restingMiB())
				results.add("list all (ms)", column, s.user.readTime(ctx, 3, allMirrors, asJSON))
				results.add("get (ms)", column, s.user.readTime(ctx, 499, mirrorsIn(spread.namespace(7))+"/"+objectName(7), asJSON))
				s.user.expect(ctx, mirrorsIn(spread.namespace(7)), asJSON, 10)
				results.add("list of one namespace out of 1,000 (ms)", column,
					s.user.readTime(ctx, 499, mirrorsIn(spread.namespace(7)), asJSON))
				const edits = 300
				before := s.cpuSeconds()[serverParty]
				results.add("delay added to one edit, p50 (ms)", column, percentile(s.addedDelays(ctx, spread, edits), 50))
				results.add("processor time of the server for one edit (ms)", column,
					1000*(s.cpuSeconds()[serverParty]-before)/edits)
				results.add("resident memory after all that (MiB)", column, s.residentMiB())
			}
			s.profileHeap(ctx)
			s.measureOutages(ctx, &results, entries, mirrors)
		})
	}
	measure(small, spread)
	measure(large, spread, standard, bulk)
	b.print(&results, []string{small, large}, ratio{"Growth", small, large})
}

func total(sets []sources) (objects int) {
	for _, s := range sets {
		objects += s.objects
	}
	return objects
}

// steady edits 100 of 10,000 mirrors a second, under ten watchers and a list every ten seconds.
func (b *bench) steady(ctx context.Context) {
	const editsPerSecond, samples = 100, 6
	b.create(ctx, standard)
	var results table
	b.with(ctx, ours, standard, func(s *subject) {
		s.registerMirrorServer(ctx)
		s.start(ctx, selectorEntry("", standard), standard.objects)
		var watchers []<-chan error
		for range 10 {
			watchers = append(watchers,
				s.user.watch(ctx, allMirrors+fromNow+timeoutAfter(2*b.duration), asJSON, func([]byte) bool { return true }))
		}
		pace, started, server := time.NewTicker(time.Second/editsPerSecond), time.Now(), s.direct()
		defer pace.Stop()
		for sample := 1; sample <= samples; sample++ {
			for ; time.Since(started) < b.duration*time.Duration(sample)/samples; <-pace.C {
				number := b.reserveEdits(1)
				if check(b.edit(ctx, standard, number%standard.objects, number)); number%(10*editsPerSecond) == 0 {
					check(s.user.read(ctx, allMirrors))
				}
			}
			row := fmt.Sprintf("after %v and %d edits", time.Since(started).Round(time.Minute), b.edits)
			results.add(row, memoryColumn, s.residentMiB())
			results.add(row, "Live heap (MiB)", sum(ctx, server, "go_gc_heap_live_bytes")/(1<<20))
			results.add(row, "Goroutines", sum(ctx, server, "go_goroutines"))
		}
		for _, dropped := range watchers {
			if len(dropped) > 0 {
				check(<-dropped)
			}
		}
	})
	results.print([]string{memoryColumn, "Live heap (MiB)", "Goroutines"})
}
