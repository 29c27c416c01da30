package simulation

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"k8s.io/klog/v2"
)

var (
	histories = flag.Int("histories", 50, "How many histories to run.")
	firstSeed = flag.Int("seed", 1, "The seed of the first. The others count up from it.")
	failures  = flag.Int("failures", 1, "How many kinds of failure to report before stopping.")
	only      = flag.String("promise", "", "Report only the histories that break this promise first.")
	steps     = flag.String("steps", "", "Run only these steps, which are separated by semicolons.")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	debug.SetGCPercent(1000) // The heap is tiny, and would be collected several times in each history.
	os.Exit(m.Run())
}

func TestHistories(t *testing.T) {
	if *steps != "" {
		if v := reproduce(t, strings.Split(*steps, ";"), ""); v != nil {
			t.Fatalf("%s: %s", v.kind(), v.detail)
		}
		return
	}
	var (
		begun atomic.Int64
		// mu guards the rest.
		mu    sync.Mutex
		total tally
		found = map[string]int{}
	)
	// record reports whether to go on, and whether the failure is the first of its kind.
	record := func(s *simulation) (more, isNew bool) {
		mu.Lock()
		defer mu.Unlock()
		total = tally{
			total.writes + s.writes, total.deletions + s.deletions, total.events + s.events, total.failovers + s.failovers,
			total.passes + s.passes,
		}
		if v := s.violation; v != nil && (*only == "" || string(v.promise) == *only) {
			found[v.kind()]++
			isNew = found[v.kind()] == 1
		}
		return len(found) < *failures, isNew
	}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for more, isNew := true, false; more; {
					n := int(begun.Add(1))
					if n > *histories {
						return
					}
					seed := *firstSeed + n - 1
					s := simulate(t, historyOf(seed))
					if more, isNew = record(s); isNew {
						defer report(t, seed, s.violation)()
					}
				}
			})
		})
	}
	workers.Wait()
	t.Logf("%d histories: %+v; failures: %v", min(int(begun.Load()), *histories), total, found)
	if len(found) == 0 && *histories >= 50 {
		assert.Greater(t, min(total.writes, total.deletions, total.events, total.failovers, total.passes), *histories/2)
	}
}

// report shrinks a history. It returns what fails the test, since a test that has failed starts no more bubbles.
func report(t *testing.T, seed int, v *violation) func() {
	short, v := shrink(t, historyOf(seed), v)
	text := fmt.Sprintf("seed %d breaks %s:\n    %s\n  %s\ngo test ./pkg/internal/simulation -run TestHistories -steps %q",
		seed, v.kind(), strings.Join(short, "\n    "), v.detail, strings.Join(short, "; "))
	return func() { t.Error(text) }
}

// reproduce returns a violation of this kind, or of any if that is empty. It tries several times, since the steps
// fix neither the order of the server's goroutines nor its jitter.
func reproduce(t *testing.T, steps []string, kind string) *violation {
	const tries = 4
	for range tries {
		if v := simulate(t, steps).violation; v != nil && (kind == "" || v.kind() == kind) {
			return v
		}
	}
	return nil
}

// shrink leaves out steps, and then settings, for as long as the same kind of violation comes without them.
func shrink(t *testing.T, steps []string, v *violation) ([]string, *violation) {
	try := func(shorter []string) bool {
		again := reproduce(t, shorter, v.kind())
		if again != nil {
			steps, v = shorter, again
		}
		return again != nil
	}
	for isShorter := true; isShorter; {
		isShorter = false
		for i := len(steps) - 1; i >= 0; i-- {
			isShorter = try(slices.Delete(slices.Clone(steps), i, i+1)) || isShorter
		}
	}
	for i := range steps {
		for at := len(strings.Fields(steps[i])) - 1; at >= 2 && strings.HasPrefix(steps[i], "entry"); at-- {
			shorter := slices.Clone(steps)
			shorter[i] = strings.Join(slices.Delete(strings.Fields(steps[i]), at, at+1), " ")
			try(shorter)
		}
	}
	return steps, v
}
