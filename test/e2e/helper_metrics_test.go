package e2e

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/test/testbed"
)

// metricsOf returns a server's samples by their name and labels, as /metrics spells them.
func (e *env) metricsOf(server *testbed.MirrorServer) map[string]float64 {
	e.t.Helper()
	samples := map[string]float64{}
	response := send(e.t, server.Direct(e.host.Admin), request{path: "/metrics"}).require(e.t, http.StatusOK)
	for line := range strings.Lines(string(response.body)) {
		if at := strings.LastIndexByte(line, ' '); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			require.NoError(e.t, err)
			samples[line[:at]] = value
		}
	}
	return samples
}

func (e *env) awaitMetric(sample string, want int) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		got, found := e.metricsOf(e.server)[sample]
		assert.True(c, found, sample)
		assert.Equal(c, want, int(got), sample)
	})
}

// footprint is what a server holds once its garbage has been collected.
type footprint struct{ heapBytes, goroutines, files int }

// footprintOf needs a server with --profiling.
func (e *env) footprintOf(server *testbed.MirrorServer) footprint {
	e.t.Helper()
	for range 3 { // Pools are emptied by the second collection, and interned data by the one after.
		send(e.t, server.Direct(e.host.Admin), request{path: "/debug/pprof/heap?gc=1"}).require(e.t, http.StatusOK)
	}
	samples := e.metricsOf(server)
	return footprint{
		int(samples["go_gc_heap_live_bytes"]), int(samples["go_goroutines"]), int(samples["process_open_fds"]),
	}
}

// awaitFootprint waits until a server holds no more than it did, give or take the noise of its own clients.
func (e *env) awaitFootprint(server *testbed.MirrorServer, baseline footprint) {
	e.t.Helper()
	require.Positive(e.t, baseline.heapBytes)
	var got footprint
	eventually(e.t, func(c *assert.CollectT) {
		got = e.footprintOf(server)
		assert.LessOrEqual(c, got.heapBytes, baseline.heapBytes+1<<20, "heap")
		assert.LessOrEqual(c, got.goroutines, baseline.goroutines+8, "goroutines")
		assert.LessOrEqual(c, got.files, baseline.files+3, "open files")
	})
	e.t.Logf("from %+v to %+v", baseline, got)
}
