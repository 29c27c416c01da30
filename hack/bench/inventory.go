package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/test/testbed"
)

// inventory runs the shipped component on 80 clusters, which are all the one real remote.
func (b *bench) inventory(ctx context.Context) {
	const clusters = 80
	running, deployed := sources{"shop", 1000, 1, 0, pods}, sources{"web", 200, 1, 0, deployments}
	b.create(ctx, running, deployed)
	shipped := string(must(os.ReadFile("artifacts/deploy/components/inventory/inventory.yaml")))
	_, entries, _ := strings.Cut(strings.ReplaceAll(shipped, "\n    ", "\n"), "\nmirrors:\n")
	var results table
	b.with(ctx, ours, running, func(s *subject) {
		s.registerMirrorServer(ctx)
		for i := range clusters {
			s.clusters += fmt.Sprintf("{name: cluster-%02d, kubeconfig: remote.kubeconfig},", i)
		}
		mirrors := clusters * (running.objects + deployed.objects)
		s.process.Kill()
		s.configure(entries)
		results.add("start to all synced (s)", ours, timed(func() {
			s.launch()
			awaitSynced(ctx, s.direct(), mirrors)
			s.awaitCount(ctx, mirrors, 10*time.Millisecond)
		}).Seconds())
		results.add("resident memory at rest (MiB)", ours, s.restingMiB())
		for _, question := range []struct{ row, labels, fields string }{
			{"what is crash-looping", "kind=pod,mirror.example.io/healthy=false", "status.fields.restarts>=5"},
			{"where an image runs", "kind=workload", "status.fields.images*=app:177"},
			{"where a digest runs", "kind=pod", fmt.Sprintf("status.data.status.containerStatuses.imageID*=%064d", 777)},
		} {
			results.add("kubectl: "+question.row+" (ms)", ours, medianTime(5, func() {
				check(exec.CommandContext(ctx, s.binaries.Kubectl, "--kubeconfig="+s.path("reader.kubeconfig"),
					"--cache-dir="+s.path("cache"), "get", "im", "-n", "fleet", "--warnings-as-errors",
					"-l", question.labels, "--field-selector", question.fields).Run())
			}))
		}
		results.add("peak memory (MiB)", ours, s.memoryMiB("VmHWM"))
	})
	b.print(&results, []string{ours})
}

// namespaces gives one source a target in each of 5,000 namespaces.
func (b *bench) namespaces(ctx context.Context) {
	const teams = 5000
	shared := sources{"shared", 1, 1, 2 << 10, configMaps}
	b.create(ctx, shared)
	const entry = "- {name: shared, namespaceSelector: {}, clusters: [remote], %s " +
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: shared, name: o0}}\n"
	var results table
	b.with(ctx, ours, shared, func(s *subject) {
		inParallel(teams, 16, func(i int) error { return s.host.EnsureNamespace(ctx, fmt.Sprint("team-", i)) })
		check(s.host.Grant(ctx, testbed.ServerUser, "", testbed.ReadRule("", "namespaces")))
		check(s.host.AllowTargets(ctx, metav1.NamespaceAll))
		s.configure("")
		s.serve(ctx, s.program, "--config="+s.path("config.yaml"), "--profiling")
		liveHeap := func() float64 {
			for range 2 { // Pools are emptied by the second collection.
				check(s.direct().read(ctx, "/debug/pprof/heap?gc=1"))
			}
			return sum(ctx, s.direct(), "go_gc_heap_live_bytes") / (1 << 20)
		}
		empty := liveHeap()
		s.set.objects = len(must(s.host.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})).Items) - 1
		s.start(ctx, fmt.Sprintf(entry, ""), s.set.objects)
		s.untilRosterIsQuiet(ctx)
		results.add("live heap for the mirrors (MiB)", ours, liveHeap()-empty)
		results.add("start to all written (s)", ours,
			s.startWriting(ctx, fmt.Sprintf(entry, "target: {kind: ConfigMap},")).Seconds())
		s.untilRosterIsQuiet(ctx)
		s.start(ctx, fmt.Sprintf(entry, "target: {kind: ConfigMap},"), s.set.objects) // This empties the history.
		s.untilRosterIsQuiet(ctx)
		results.add("live heap with their targets (MiB)", ours, liveHeap()-empty)
		s.profileHeap(ctx)
		var delays []float64
		for i := range 20 {
			name := fmt.Sprint("new-", i)
			written := newClient(s.host.Admin).watchFor(ctx, configMaps.path(name)+fromNow, asJSON, 1)
			delays = append(delays, milliseconds(timed(func() {
				check(s.host.EnsureNamespace(ctx, name))
				check(<-written)
			})))
			time.Sleep(time.Second)
		}
		results.add("from a new namespace to its target, p50 (ms)", ours, percentile(delays, 50))
		results.add("from a new namespace to its target, worst of 20 (ms)", ours, slices.Max(delays))
	})
	b.print(&results, []string{ours})
}
