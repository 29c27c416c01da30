package main

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const asTargets = "Targets"

// targets compares the way from an edit to a target with that to a stored custom resource.
func (b *bench) targets(ctx context.Context) {
	b.create(ctx, standard, secondCopy)
	var results table
	b.with(ctx, stored, secondCopy, func(peer *subject) {
		b.with(ctx, asTargets, standard, func(s *subject) {
			peer.installCRD(ctx)
			peer.startStored(ctx)
			check(s.host.EnsureNamespace(ctx, s.set.name))
			check(s.host.AllowTargets(ctx, s.set.name))
			s.registerMirrorServer(ctx)
			entry := selectorEntry("target: {kind: ConfigMap},", s.set)
			results.add("start to all written (s)", asTargets, s.startWriting(ctx, entry).Seconds())
			before := s.configMapWrites(ctx)
			s.startWriting(ctx, entry)
			results.add("writes after a restart", asTargets, s.configMapWrites(ctx)-before)

			delays := contest{[]*subject{peer, s}, &results}.samples(ctx, "delay", 12, func(s *subject) []float64 {
				if s == peer {
					return s.delaysTo(ctx, s.user, mirrorsIn(s.set.name), s.set, 50, targetPause)
				}
				return s.targetDelays(ctx)
			})
			for _, percent := range []int{50, 99} {
				contest{[]*subject{peer, s}, &results}.record(fmt.Sprintf("delay, p%d (ms)", percent), delays, percent)
			}
			s.measureHotTargets(ctx, &results)
		})
	})
	b.print(&results, []string{stored, asTargets}, ratio{"Times as long", stored, asTargets})
}

// targetPause keeps the edits below the rate at which quiet targets are written.
const targetPause = 10 * time.Millisecond

func (s *subject) targetDelays(ctx context.Context) []float64 {
	return s.delaysTo(ctx, newClient(s.host.Admin), configMaps.path(s.set.name), s.set, 50, targetPause)
}

// startWriting times a start until each mirror says that its target is written.
func (s *subject) startWriting(ctx context.Context, entry string) time.Duration {
	return s.start(ctx, entry, s.set.objects) + timed(func() {
		await(ctx, 2*time.Second, func() error {
			written := bytes.Count(s.user.text(ctx, allMirrors), []byte(`"reason":"`+v1alpha1.ReasonWritten+`"`))
			if written != s.set.objects {
				return fmt.Errorf("%d targets are written", written)
			}
			return nil
		})
	})
}

// measureHotTargets edits 50 sources 200 times a second in all, beside the quiet ones.
func (s *subject) measureHotTargets(ctx context.Context, results *table) {
	const hotSources, interval = 50, 5 * time.Millisecond
	var editing sync.WaitGroup
	var isOver atomic.Bool
	editing.Go(func() {
		for i, pace := 0, time.Tick(interval); !isOver.Load(); i++ {
			<-pace
			check(s.edit(ctx, s.set, s.set.objects-1-i%hotSources, -1-i))
		}
	})
	time.Sleep(5 * time.Second) // Their bursts are spent by then.
	before := s.configMapWrites(ctx)
	took := timed(func() { time.Sleep(5 * time.Second) })
	results.add("writes a second for 200 edits of 50 hot sources", asTargets,
		(s.configMapWrites(ctx)-before)/took.Seconds())
	results.add("delay of a quiet one meanwhile, p50 (ms)", asTargets, percentile(s.targetDelays(ctx), 50))
	isOver.Store(true)
	editing.Wait()
}

func (s *subject) configMapWrites(ctx context.Context) float64 {
	return sum(ctx, newClient(s.host.Admin),
		`etcd_requests_total\{.*operation="(?:create|update|delete)".*"configmaps".*\}`)
}
