package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const plain, computed = "Plain", "With a health check and three fields"

var (
	manyDeployments = sources{"deployments", 10000, 1, 0, deployments}
	manyPods        = sources{"pods", 10000, 1, 0, pods}
	fewDeployments  = sources{"few-deployments", 20, 1, 0, deployments}
	fewPods         = sources{"few-pods", 20, 1, 0, pods}
	mergedPods      = sources{"merged", 1000, 1, 0, pods}
)

func computing(set sources) string {
	containers := "object.spec.containers"
	if set.kind == deployments {
		containers = "object.spec.template.spec.containers"
	}
	return fmt.Sprintf(`healthCheck: {}, fields: {images: "%s.map(c, c.image)", `+
		`memory: "%[1]s.map(c, quantity(c.resources.limits.memory).asInteger()).sum()", `+
		`ready: "object.status.conditions.filter(c, c.status == 'True').size()"},`, containers)
}

// computed times health checks, fields, searches and merges.
func (b *bench) computed(ctx context.Context) {
	b.create(ctx, manyDeployments, manyPods, fewDeployments, fewPods, mergedPods, modest)
	var costs, reads, searches, merges table
	var readColumns []string
	b.with(ctx, ours, manyDeployments, func(s *subject) {
		s.registerMirrorServer(ctx)
		for range b.rounds {
			for _, set := range []sources{manyDeployments, manyPods} {
				for column, more := range map[string]string{plain: "", computed: computing(set)} {
					row := "10,000 " + set.kind.name + "s: "
					costs.add(row+"start to synced (s)", column, s.start(ctx, selectorEntry(more, set), set.objects).Seconds())
					costs.add(row+"delay added to an edit, p50 (ms)", column, percentile(s.addedDelays(ctx, set, 300), 50))
				}
			}
			s.measureMerge(ctx, &merges)
		}
		s.measureSearches(ctx, &searches)
		if s.program != s.baseline { // An earlier release may not have the command.
			s.measureGate(ctx, &searches)
		}
		for _, set := range []sources{fewDeployments, fewPods, manyDeployments, manyPods} {
			readColumns = append(readColumns, fmt.Sprint(set.objects, " ", set.kind.name, "s"))
			s.start(ctx, selectorEntry(computing(set), set), set.objects)
			s.measureClients(ctx, readColumns[len(readColumns)-1], &reads)
			reads.add("table (ms)", readColumns[len(readColumns)-1], s.user.readTime(ctx, 9, allMirrors, asTable))
		}
	})
	b.print(&costs, []string{plain, computed}, ratio{"Times as long", plain, computed})
	b.print(&reads, readColumns)
	b.print(&searches, []string{ours})
	b.print(&merges, []string{"Unmerged", "Merged"})
}

// measureSearches mirrors the Deployments into ten namespaces.
func (s *subject) measureSearches(ctx context.Context, results *table) {
	const copies = 10
	var entries string
	for i := range copies {
		entries += strings.Replace(selectorEntry(computing(manyDeployments), manyDeployments),
			"namespace: "+manyDeployments.name, fmt.Sprint("namespace: copy-", i), 1)
	}
	s.start(ctx, entries, copies*manyDeployments.objects)
	for _, search := range []struct {
		row, selector string
		found         int
	}{
		{"by a field", "status.fields.images=example.com/app:7777", copies},
		{"by a comparison", "status.fields.ready>=3", 0},
		{"by a part of a field", "status.fields.images*=app:7777", copies},
		{"by data", "status.data.spec.template.spec.containers.image=example.com/app:7777", copies},
		{"by data, for a value that all have somewhere else", "status.data.spec.replicas=0", 0},
	} {
		if s.program == s.baseline && strings.ContainsAny(search.selector, ">*") {
			continue // An earlier release may not have the operator.
		}
		path := allMirrors + "?fieldSelector=" + search.selector
		if found := bytes.Count(s.user.text(ctx, path), []byte(`"revision"`)); found != search.found {
			check(fmt.Errorf("%s finds %d mirrors, not %d", search.selector, found, search.found))
		}
		results.add("search of 100,000 mirrors "+search.row+" (ms)", ours, s.user.readTime(ctx, 9, path, asJSON))
	}
}

// measureGate times wait from an edit of the one source that it needs, while others change or do not.
func (s *subject) measureGate(ctx context.Context, results *table) {
	const tries = 20
	s.start(ctx, selectorEntry(`healthCheck: {expression: "true"}, labels: {app: gated}, `+
		`fields: {edit: "int(object.metadata.?annotations.edit.orValue('0'))"},`, mergedPods), mergedPods.objects)
	for row, othersBefore := range map[string]int{"at rest": 0, "right after 20 other edits": 20} {
		var delays []float64
		for range tries {
			last := s.reserveEdits(othersBefore+1) + othersBefore
			gate := exec.CommandContext(ctx, s.program, "wait", "-l", "app=gated", "--min=1",
				"--field-selector=status.fields.edit="+strconv.Itoa(last), "-n", mergedPods.name, "--kubeconfig", s.host.Kubeconfig)
			out := bufio.NewReader(must(gate.StdoutPipe()))
			check(gate.Start())
			must(out.ReadString('\n'))
			time.Sleep(200 * time.Millisecond)
			for i := range othersBefore + 1 {
				check(s.edit(ctx, mergedPods, i, last-othersBefore+i))
			}
			delays = append(delays, milliseconds(timed(func() {
				must(io.Copy(io.Discard, out))
				check(gate.Wait())
			})))
		}
		row = "wait among 1,000 mirrors, from the last edit to its exit, " + row
		results.add(row+", p50 (ms)", ours, percentile(delays, 50))
		results.add(row+", worst of 20 (ms)", ours, slices.Max(delays))
	}
}

// measureMerge makes 5,000 edits of 1,000 Pods, and meanwhile times the edits of other mirrors.
func (s *subject) measureMerge(ctx context.Context, results *table) {
	const shown = "projection: {include: [/metadata/annotations, /spec/containers/*/image]},"
	others := selectorEntry("", modest)
	s.start(ctx, others+selectorEntry(shown, mergedPods), modest.objects+mergedPods.objects)
	s.measureUnderEdits(ctx, "Unmerged", results)
	merged := strings.Replace(selectorEntry(shown+` merge: AllClusters, healthCheck: {}, fields: {images: `+
		`"items.map(i, i.object.spec.containers.map(c, c.image)).flatten().distinct().sort()", `+
		`highest: "string(items.map(i, int(i.object.metadata.?annotations.edit.orValue('0'))).max())"},`, mergedPods),
		"name: $(name)", "name: all", 1)
	s.start(ctx, others+strings.Replace(merged, "copyLabels: [shard],", "", 1), modest.objects+1)
	s.measureUnderEdits(ctx, "Merged", results)
}

func (s *subject) measureUnderEdits(ctx context.Context, column string, results *table) {
	const edits, perSecond = 5000, 1000
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	first := s.reserveEdits(edits)
	made, seen, next := make([]time.Time, edits), make([]time.Time, edits), 0
	// A merged mirror has the highest edit that it shows as a field.
	allSeen := s.user.watch(ctx, mirrorsIn(mergedPods.name)+fromNow, asJSON, func(event []byte) bool {
		const field = `"highest":"`
		if at := bytes.LastIndex(event, []byte(field)); at >= 0 {
			event = append([]byte(editMark), event[at+len(field):][:16]...)
		}
		for highest := editNumber(event) - first; next <= highest; next++ {
			seen[next] = time.Now()
		}
		return next < edits
	})
	var editing sync.WaitGroup
	editing.Go(func() {
		pace := rate.NewLimiter(perSecond, 1)
		took := timed(func() {
			inParallel(edits, 8, func(i int) error {
				defer func() { made[i] = time.Now() }()
				return cmp.Or(pace.Wait(ctx), s.edit(ctx, mergedPods, i%mergedPods.objects, first+i))
			})
		})
		results.add("edits that the remote took (per s)", column, edits/took.Seconds())
	})
	delays := s.addedDelays(ctx, modest, 200)
	editing.Wait()
	check(<-allSeen)
	lags := make([]float64, edits)
	for i := range lags {
		lags[i] = milliseconds(seen[i].Sub(made[i]))
	}
	results.add("how far a watcher is behind them, p50 (ms)", column, percentile(lags, 50))
	results.add("how far a watcher is behind them, p99 (ms)", column, percentile(lags, 99))
	results.add("delay added to other mirrors meanwhile, p50 (ms)", column, percentile(delays, 50))
}
