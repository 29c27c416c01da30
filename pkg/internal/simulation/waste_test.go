package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/serve/readers"
)

// This file draws wasteful definitions, sources and requests, and checks that each party pays for its own.

var wasteSeeds = flag.Int("waste-seeds", 3, "How many wasteful worlds to try.")

var wasters = []string{"first", "second", "stranger"} // The last has no grant.

// waste is one seed's world.
type waste struct {
	*simulation
	*rand.Rand
	sources, definitions int
}

func (w *waste) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *waste) putSources(version string) {
	for i := range w.sources {
		w.put(fmt.Sprint("s", i), map[string]string{"v": version})
	}
	w.put("large", map[string]string{"v": version, "text": strings.Repeat(w.pick("x", "<"), 100_000+w.IntN(100_000))})
}

// wasteKinds each return a spec. A name that begins with "plain" has no expression.
var wasteKinds = map[string]func(w *waste, n int) string{
	"plain-projection": func(_ *waste, n int) string {
		return specOf("name: large", fmt.Sprintf("projection: {include: [/data, /x%d]}", n)) +
			fmt.Sprintf(", copyLabels: [l%d]", n)
	},
	"plain-paths": func(_ *waste, n int) string {
		return specOf("name: s0", fmt.Sprintf("projection: {exclude: [/x%d%s]}", n, strings.Repeat("/a", 100)))
	},
	"plain-selector": func(_ *waste, n int) string {
		selector := fmt.Sprintf("selector: {matchExpressions: [{key: x%d, operator: DoesNotExist}]}", n)
		return specOf(selector, fmt.Sprintf("name: plain-%d.$(name), projection: {include: [/data/v]}", n))
	},
	"many-fields": func(_ *waste, n int) string {
		fields := make([]string, 64)
		for i := range fields {
			fields[i] = fmt.Sprintf(`f%d: "object.data.v + '%d'"`, i, 64*n+i)
		}
		return specOf("name: s0", "fields: {"+strings.Join(fields, ", ")+"}")
	},
	"long-expression": func(_ *waste, n int) string {
		return specOf("name: s0", fmt.Sprintf(`fields: {f: "[%d%s]"}`, n, strings.Repeat(",object.data.v", 280)))
	},
	"large-field": func(w *waste, n int) string {
		const form = `fields: {f: "lists.range(%d).map(i, [%d, object.data.text])"}`
		return specOf("name: large", fmt.Sprintf(form, w.IntN(9), n))
	},
	"large-merge": func(w *waste, n int) string {
		return specOf("selector: {}", fmt.Sprintf(`name: merge-%d.$(name), merge: AllClusters, fields: {f: `+
			`"items[0].object.metadata.name + '%d%s'.replace('x', '%s')"}`,
			n, n, strings.Repeat("x", 1+w.IntN(100)), strings.Repeat("<", 200)))
	},
}

func (w *waste) defineAtRandom() {
	for range 6 {
		tenant, kind := w.pick(wasters...), w.pick(slices.Sorted(maps.Keys(wasteKinds))...)
		for range 1 + w.IntN(40) {
			w.definitions++
			w.define(tenant, fmt.Sprint(kind, "-", w.definitions), wasteKinds[kind](w, w.definitions))
		}
	}
	for i := range 40 {
		w.host.set(objectID{configMaps, "first", fmt.Sprint("labelled-", i)}, &object{ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"mirror.example.io/target": "true"},
			Annotations: map[string]string{w.pick("a", annotationTargetOf): fmt.Sprint(i, strings.Repeat("x", 250_000))},
		}})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWastefulPartiesPayForThemselves(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*wasteSeeds; seed++ {
		withTenants(t, "maxBytes: 8Mi", func(t *testing.T, s *simulation) {
			w := &waste{simulation: s, Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			w.sources = 1 + w.IntN(20)
			w.putSources("0")
			s.define("first", "target", specOf("name: a", "target: {kind: ConfigMap}"))
			s.define("victim", "own", specOf("name: a", "fields: {f: object.data.v}"))
			s.define("victim", "searched", specOf("name: searched", ""))
			s.put("searched", map[string]string{"text": strings.Repeat("x", 20_000)})
			s.put("a", map[string]string{"v": "0"})
			w.defineAtRandom()
			s.wait(20 * time.Second)
			w.checkTurns(t, seed)
			s.wait(20 * time.Second)
			w.checkHeap(t, seed)
		})
	}
}

// checkTurns lets all work queue up behind a busy processor, and then gives it one core.
func (w *waste) checkTurns(t *testing.T, seed int) {
	leader, before := w.lastLeader, w.lastLeader.list(w.ctx, "all", nil).ResourceVersion
	var cores []*share.Job
	for i := range max(runtime.GOMAXPROCS(0), 2) {
		cores = append(cores, leader.processor.Start(w.ctx, share.Party(fmt.Sprint("busy-", i))))
	}
	w.putSources("1")
	w.wait(0)
	w.put("a", map[string]string{"v": "1"})
	w.checkSearchesEndWithTheirClient(t)
	for _, job := range cores {
		job.End()
		w.wait(0)
	}
	version := func(text string) uint64 { return must(strconv.ParseUint(text, 10, 64)) }
	own, ahead, behind := w.mirrorNamed("own"), 0, 0
	require.Greater(t, version(own.ResourceVersion), version(before), "seed %d", seed)
	w.wait(time.Second)
	for _, m := range leader.list(w.ctx, "all", nil).Items {
		switch at := version(m.ResourceVersion); {
		case strings.HasPrefix(m.Name, "plain") || at <= version(before):
		case at < version(own.ResourceVersion):
			ahead++
		default:
			behind++
		}
	}
	t.Logf("seed %d: %d turns went before the victim's, and %d after it", seed, ahead, behind)
	assert.LessOrEqual(t, ahead, len(wasters)-1, "one for each that has a grant; seed %d", seed)
}

func (w *waste) checkSearchesEndWithTheirClient(t *testing.T) {
	limiter := readers.NewLimiter(readers.Options{
		MaxRequests: 1000, MaxBytes: func() int64 { return 1 << 30 }, Replaced: func() int64 { return 0 },
		Processor: w.lastLeader.processor,
	})
	ctx, leave := context.WithCancel(w.ctx)
	var open atomic.Int64
	for i := range 1 + w.IntN(50) {
		open.Add(1)
		go func() {
			defer open.Add(-1)
			request := limiter.Admit(fmt.Sprint("system:serviceaccount:first:", i), false, 0, nil)
			defer request.Done()
			terms := strings.Repeat("status.data.z=,", 31) + "status.data.z="
			w.lastLeader.list(readers.WithRequest(ctx, request), "all", url.Values{"fieldSelector": {terms}})
		}()
	}
	w.wait(0)
	assert.Positive(t, open.Load(), "a search waits for its turn")
	leave()
	w.wait(0)
	assert.Zero(t, open.Load())
}

// checkHeap ends the leader, and takes what that frees for what it held.
func (w *waste) checkHeap(t *testing.T, seed int) {
	const constant = 3 << 20 // Of this the history has 1 MiB.
	charged, running := w.lastLeader.Ledger().Usage(), liveHeap()
	for i := range w.processes {
		w.processes[i].Swap(nil).kill()
	}
	w.lastLeader = nil
	time.Sleep(2 * time.Minute)
	used := running - liveHeap()
	runtime.KeepAlive(w) // The host and the remotes are not the leader's.
	t.Logf("seed %d: %d KiB used, %d KiB charged", seed, used>>10, charged.Memory>>10)
	assert.Less(t, used, charged.Memory+constant, "seed %d", seed)
	assert.Greater(t, used, charged.Memory/10, "seed %d: the leader was not freed, so nothing was measured", seed)
	assert.Zero(t, charged.Queued, "seed %d", seed)
}
