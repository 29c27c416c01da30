package soak

import (
	"context"
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"example.io/inputmirror/test/testbed"
)

var (
	seed         = flag.Uint64("seed", 1, "picks the faults and the edits, though not how they interleave")
	faultCount   = flag.Int("faults", len(allFaults), "how many faults to inject")
	serverBinary = flag.String("server", "",
		"the absolute path of a server to test, in place of a build with the race detector")
	plantBugs = flag.Bool("plant-bugs", false, "build servers with known bugs, and require that the checker finds them")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard()) // Informers would log every fault.
	m.Run()
}

func TestSoak(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	server := *serverBinary
	if server == "" {
		var err error
		server, err = testbed.BuildMirrorServerWithRace(t.Context(), t.TempDir())
		require.NoError(t, err)
	}
	r := startRun(t, server)
	injected := map[string]int{}
	// A run that gets stuck still has a history worth checking.
	defer func() { report(t, injected, r.recorder.snapshot()) }()

	for i, f := range drawFaults(r.random, *faultCount) {
		began := time.Now()
		r.inject(f)
		injected[f.name]++
		t.Logf("%s fault %d, %s: %.1f s", began.Format("15:04:05.000"), i+1, f.name, time.Since(began).Seconds())
	}
	r.stopEditing()
	assert.NoError(
		t,
		wait.PollUntilContextTimeout(t.Context(), readInterval, patience, true, func(context.Context) (bool, error) {
			return len(checkConvergence(r.recorder.snapshot())) == 0, nil
		}),
		"waiting for the consumers to converge",
	)
	r.checkTargets()
}

func report(t *testing.T, injected map[string]int, h History) {
	const mostShown = 20
	faults := 0
	for _, name := range slices.Sorted(maps.Keys(injected)) {
		t.Logf("%5d %s", injected[name], name)
		faults += injected[name]
	}
	var events, relists int
	for _, name := range h.consumers() {
		kinds := map[Kind]int{}
		for _, o := range h.Streams[name] {
			kinds[o.Kind]++
		}
		t.Logf("%s: %v", name, kinds)
		if watched := kinds[Changed] + kinds[Deleted]; watched > 0 {
			events, relists = events+watched, relists+kinds[Listed]-1
		}
	}
	violations := Check(h)
	t.Logf("seed %d: %d faults, %d edits, %d events and %d relists of raw watchers, %d violations", *seed, faults,
		len(h.Edits), events, relists, len(violations))
	for _, v := range violations[:min(len(violations), mostShown)] {
		t.Error(v)
	}
	assert.Positive(t, events, "the watchers saw nothing")
}
