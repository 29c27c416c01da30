package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"
)

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*percent/100]
}

// medianTime returns milliseconds.
func medianTime(runs int, work func()) float64 {
	times := make([]float64, runs)
	for i := range times {
		times[i] = milliseconds(timed(work))
	}
	return percentile(times, 50)
}

func (c client) readTime(ctx context.Context, runs int, path, accept string) float64 {
	return medianTime(runs, func() { check(c.copy(ctx, io.Discard, path, accept)) })
}

// getRate returns the gets per second of 16 clients that go round so many names.
func (s *subject) getRate(ctx context.Context, names int) float64 {
	const gets = 1500
	s.gets += gets
	return gets / timed(func() {
		inParallel(gets, 16,
			func(i int) error { return s.user.read(ctx, mirrorsIn(s.set.name)+"/"+objectName((s.gets+i)%names)) })
	}).Seconds()
}

// addedDelays makes one edit at a time, and returns how many milliseconds later each reached a watcher
// of the mirrors than a watcher of the remote.
func (s *subject) addedDelays(ctx context.Context, set sources, edits int) []float64 {
	return s.delaysTo(ctx, s.user, mirrorsIn(set.namespace(0)), set, edits, 2*time.Millisecond)
}

// delaysTo is addedDelays for any collection. The pause lets each edit meet idle servers.
func (s *subject) delaysTo(
	ctx context.Context, reader client, collection string, set sources, edits int, pause time.Duration,
) []float64 {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	type arrival struct {
		number int
		at     time.Time
	}
	arrivals := func(c client, path string) func(number int) time.Time {
		arrived := make(chan arrival, 1+edits)
		dropped := c.watch(ctx, path+fromNow, asJSON, func(event []byte) bool {
			at := time.Now()
			if number := editNumber(event); number >= 0 { // A load beside the measurement has negative ones.
				arrived <- arrival{number, at}
			}
			return true
		})
		return func(number int) time.Time {
			for {
				select {
				case a := <-arrived:
					if a.number == number {
						return a.at
					}
				case err := <-dropped:
					check(err)
				}
			}
		}
	}
	direct := arrivals(newClient(s.remote.Admin), set.kind.path(set.namespace(0)))
	mirrored := arrivals(reader, collection)
	delays, first := make([]float64, 1+edits), s.reserveEdits(1+edits)
	for i := range delays {
		check(s.edit(ctx, set, (first+i)*set.namespaces%set.objects, first+i))
		delays[i] = milliseconds(mirrored(first + i).Sub(direct(first + i)))
		time.Sleep(pause)
	}
	return delays[1:] // The first also waits for the watches to start.
}

const fanOutEdits = 1000

// fanOut returns the seconds until the watchers have seen all they should of 1,000 edits.
// The idle ones should see none.
// A dropped watcher is a failure.
func (s *subject) fanOut(
	ctx context.Context, watchers, idle int, open func(ctx context.Context, watcher int) <-chan error,
) float64 {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results := make([]<-chan error, watchers+idle)
	for i := range results {
		results[i] = open(ctx, i)
	}
	first := s.reserveEdits(fanOutEdits)
	took := timed(func() {
		inParallel(fanOutEdits, 8, func(i int) error { return s.edit(ctx, s.set, i, first+i) })
		for _, result := range results[:watchers] {
			check(<-result)
		}
	})
	for _, result := range results[watchers:] {
		if len(result) > 0 {
			check(errors.Join(errors.New("an idle watch has ended"), <-result))
		}
	}
	return took.Seconds()
}

func (s *subject) fanOutToAll(ctx context.Context, accept string) float64 {
	return s.fanOut(ctx, 50, 0, func(ctx context.Context, _ int) <-chan error {
		return s.user.watchFor(ctx, mirrorsIn(s.set.name)+fromNow, accept, fanOutEdits)
	})
}
