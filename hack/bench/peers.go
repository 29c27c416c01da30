package main

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

const ours, following, stored, limit, baseline = "InputMirror", "Through a follower", "Stored CRD", "Limit", "Baseline"

// peers measures the three designs, and a follower, on equal sets of 10,000 objects. Each round has new hosts.
func (b *bench) peers(ctx context.Context) {
	b.create(ctx, standard, secondCopy, thirdCopy, fifthCopy)
	var results table
	for range b.rounds {
		b.peersOnce(ctx, &results)
	}
	designs := []string{ours, following, stored, limit}
	ratios := []ratio{{"Times better than stored", ours, stored}, {"Share of the limit", ours, limit},
		{"The follower's share", following, limit}}
	if b.baseline != "" {
		designs, ratios = append(designs, baseline), append(ratios, ratio{"Times better than the baseline", ours, baseline})
	}
	results.print(designs, ratios...)
	if b.chart != "" {
		check(os.WriteFile(b.chart, drawChart(&results), 0o600))
	}
}

func (b *bench) peersOnce(ctx context.Context, results *table) {
	mirror := b.newSubject(ctx, ours, standard)
	defer mirror.stop()
	copier := b.newSubject(ctx, stored, secondCopy)
	defer copier.stop()
	bare := b.newSubject(ctx, limit, thirdCopy)
	defer bare.stop()

	builds := []*subject{mirror}
	if b.baseline != "" {
		b.create(ctx, fourthCopy)
		other := b.newSubject(ctx, baseline, fourthCopy)
		defer other.stop()
		builds = append(builds, other)
	}

	for _, s := range builds {
		s.registerMirrorServer(ctx)
	}
	copier.installCRD(ctx)
	writes := map[*subject]float64{mirror: mirror.etcdWrites(ctx), copier: copier.etcdWrites(ctx)}
	for turn := range 2 * len(builds) {
		for _, s := range (contest{subjects: builds}).order(turn) {
			s.recordStart(results, s.start(ctx, selectorEntry("", s.set), s.set.objects))
		}
	}
	mirror.profileHeap(ctx)
	copier.recordStart(results, copier.startStored(ctx))
	bare.serveLimit(ctx, mirror.user.text(ctx, allMirrors))
	bare.recordMemory(results)
	copied := b.newSubject(ctx, following, fifthCopy)
	defer copied.stop()
	_, follower := copied.startPair(ctx, selectorEntry("", copied.set))
	copied.readFrom(ctx, follower)
	copied.recordMemory(results)

	contest{append(builds, copied, copier, bare), results}.measureServing(ctx)
	recordWritesSince(ctx, results, writes)
}

func (s *subject) serveLimit(ctx context.Context, list []byte) {
	check(os.WriteFile(s.path("list.json"), list, 0o600))
	s.serve(ctx, filepath.Join(s.programs, "limit"), "--list="+s.path("list.json"),
		"--remote-kubeconfig="+s.path("remote.kubeconfig"), "--sources=/api/v1/namespaces/"+s.set.name+"/configmaps")
}

// large times the edits of objects of 1 MiB.
func (b *bench) large(ctx context.Context) {
	own, limits := sources{"large-a", 10, 1, huge.bytes, configMaps}, sources{"large-b", 10, 1, huge.bytes, configMaps}
	b.create(ctx, own, limits)
	var results table
	b.with(ctx, ours, own, func(mirror *subject) {
		b.with(ctx, limit, limits, func(bare *subject) {
			mirror.registerMirrorServer(ctx)
			mirror.start(ctx, selectorEntry("", own), own.objects)
			bare.serveLimit(ctx, mirror.user.text(ctx, allMirrors))
			c := contest{[]*subject{mirror, bare}, &results}
			c.record("delay added to an edit of 1 MiB, p50 (ms)", c.samples(ctx, "large", 6*b.rounds,
				func(s *subject) []float64 { return s.addedDelays(ctx, s.set, 20) }), 50)
		})
	})
	b.print(&results, []string{ours, limit}, ratio{"Share of the limit", ours, limit})
}

func recordWritesSince(ctx context.Context, results *table, writes map[*subject]float64) {
	for s, before := range writes {
		results.add("writes to the host's etcd", s.design, s.etcdWrites(ctx)-before)
	}
}

func (s *subject) recordStart(results *table, took time.Duration) {
	results.add("start to all synced (s)", s.design, took.Seconds())
	s.recordMemory(results)
}

func (s *subject) recordMemory(results *table) {
	results.add("resident memory after sync (MiB)", s.design, s.residentMiB())
	results.add("of which the program's own file, in MiB", s.design, s.memoryMiB("RssFile"))
}
