package main

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"example.io/inputmirror/test/testbed"
)

// untilSeen returns the seconds from the start of cause until a watcher has had so many events.
func (s *subject) untilSeen(ctx context.Context, events int, cause func()) float64 {
	seen := s.user.watchFor(ctx, allMirrors+fromNow, asJSON, events)
	return timed(func() { cause(); check(<-seen) }).Seconds()
}

func (s *subject) measureReloads(ctx context.Context, results *table) {
	named := []byte(namedEntries(standard))
	s.start(ctx, string(named), standard.objects)
	for range s.rounds {
		named = bytes.Replace(named, []byte("[remote], copyLabels"), []byte("[remote], optional: true, copyLabels"), 1)
		results.add("reload that changes one of 10,000 named entries (s)", ours,
			s.untilSeen(ctx, 1, func() { s.configure(string(named)) }))
	}
	s.start(ctx, selectorEntry("", standard), standard.objects)
	for round := range s.rounds {
		results.add("reload that changes 10,000 mirrors (s)", ours, s.untilSeen(ctx, standard.objects, func() {
			s.configure(selectorEntry("labels: {round: r"+strconv.Itoa(round)+"},", standard))
		}))
	}
}

// measureOutages restarts the server behind the relay, and has that refuse connections once in each round.
func (s *subject) measureOutages(ctx context.Context, results *table, entries string, mirrors int) {
	check(testbed.WriteKubeconfig(s.path("remote.kubeconfig"), s.relayed(s.remote.Admin)))
	s.start(ctx, entries, mirrors)
	server := s.direct()
	for range s.rounds {
		s.relay.Refuse()
		await(ctx, 20*time.Millisecond, func() error {
			return syncedAre(ctx, server, func(n int) bool { return n < mirrors })
		})
		results.add("outage: from being noticed until no mirror says Synced (s)", s.design,
			timed(func() { awaitSynced(ctx, server, 0) }).Seconds())
		check(s.relay.Pass())
		awaitSynced(ctx, server, mirrors)

		var first time.Time
		left := mirrors
		flipped := s.user.watch(ctx, allMirrors+fromNow+timeoutAfter(patience), asJSON, func([]byte) bool {
			if left--; first.IsZero() {
				first = time.Now()
			}
			return left > 0
		})
		s.relay.Refuse()
		check(<-flipped)
		results.add("outage: from a watcher's first event to its last (s)", s.design, time.Since(first).Seconds())
		results.add("end of the outage, to that watcher's last event (s)", s.design,
			s.untilSeen(ctx, mirrors, func() { check(s.relay.Pass()) }))
	}
	results.add("peak memory through those outages (MiB)", s.design, s.memoryMiB("VmHWM"))
}
