package main

import (
	"context"
	"slices"
)

// turns is how many it takes for each subject to have gone first, with the others in both directions.
func (c contest) turns() int { return max(2*len(c.subjects), 6) }

// contest measures designs that run side by side. They take short turns, so that a change in the
// machine's speed hits all alike. Each has its own host and sources, so that it is idle out of its turn.
type contest struct {
	subjects []*subject
	results  *table
}

// samples returns all that measure gives in so many turns of each subject.
func (c contest) samples(
	ctx context.Context, name string, turns int, measure func(*subject) []float64,
) map[*subject][]float64 {
	samples := map[*subject][]float64{}
	for turn := range turns {
		for _, s := range c.order(turn) {
			s.passTurn()
			samples[s] = append(samples[s], measure(s)...)
		}
	}
	for _, s := range c.subjects {
		s.profile(ctx, name, func() { measure(s) })
	}
	return samples
}

// order changes with each turn, since one may leave work behind that slows the next.
func (c contest) order(turn int) []*subject {
	first := turn % len(c.subjects)
	order := slices.Concat(c.subjects[first:], c.subjects[:first])
	if turn/len(c.subjects)%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

func (c contest) record(row string, samples map[*subject][]float64, percent int) {
	for _, s := range c.subjects {
		c.results.add(row, s.design, percentile(samples[s], percent))
	}
}

// median records the median of so many turns.
func (c contest) median(ctx context.Context, row string, turns int, measure func(*subject) float64) {
	c.record(row, c.samples(ctx, row, turns, func(s *subject) []float64 { return []float64{measure(s)} }), 50)
}

// measureServing takes the figures that every design has.
func (c contest) measureServing(ctx context.Context) {
	c.measureLists(ctx)
	c.median(ctx, "gets of 20 names (per s)", c.turns(), func(s *subject) float64 { return s.getRate(ctx, 20) })
	c.median(ctx,
		"gets of distinct names (per s)", c.turns(), func(s *subject) float64 { return s.getRate(ctx, s.set.objects) })
	c.measureDelays(ctx)
	c.median(ctx,
		"1,000 edits reach 50 watchers (s)", c.turns(), func(s *subject) float64 { return s.fanOutToAll(ctx, asJSON) })
}

func (c contest) measureLists(ctx context.Context) {
	const lists, path = 3, allMirrors + "?resourceVersion=0"
	for _, s := range c.subjects {
		s.user.expect(ctx, path, asJSON, s.set.objects)
	}
	used := [len(parties)]map[*subject][]float64{{}, {}, {}}
	c.median(ctx, "list all (ms)", c.turns(), func(s *subject) float64 {
		before := s.cpuSeconds()
		took := s.user.readTime(ctx, lists, path, asJSON)
		for party, after := range s.cpuSeconds() {
			used[party][s] = append(used[party][s], 1000*(after-before[party])/lists)
		}
		return took
	})
	for party, name := range parties {
		c.record("processor time of the "+name+" for that, in ms", used[party], 50)
	}
}

func (c contest) measureDelays(ctx context.Context) {
	delays := c.samples(ctx, "delay", 2*c.turns(), func(s *subject) []float64 { return s.addedDelays(ctx, s.set, 100) })
	c.record("delay added to a watch, p50 (ms)", delays, 50)
	c.record("delay added to a watch, p99 (ms)", delays, 99)
}
