package main

import (
	"context"
	"os"
	"time"
)

const ours, stored, limit, baseline = "InputMirror", "Stored CRD", "Limit", "Baseline"

// peers measures the three designs on equal sets of 10,000 objects. Each round has new hosts.
func (b *bench) peers(ctx context.Context) {
	b.create(ctx, standard, secondCopy, thirdCopy)
	var results table
	for range b.rounds {
		b.peersOnce(ctx, &results)
	}
	designs := []string{ours, stored, limit}
	ratios := []ratio{{"Times better than stored", ours, stored}, {"Share of the limit", ours, limit}}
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
	check(os.WriteFile(bare.path("list.json"), mirror.user.text(ctx, allMirrors), 0o600))
	bare.serve(ctx, "limit", "--list="+bare.path("list.json"), "--remote-kubeconfig="+bare.path("remote.kubeconfig"),
		"--sources=/api/v1/namespaces/"+bare.set.name+"/configmaps")
	bare.recordMemory(results)

	contest{append(builds, copier, bare), results}.measureServing(ctx)
	recordWritesSince(ctx, results, writes)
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
