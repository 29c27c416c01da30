package soak

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/test/planted"
)

var plantedBugs = map[string]struct {
	planted.Bug
	faults []fault
	breaks []Property
}{
	"a new leader reuses versions": {
		planted.Replace("pkg/internal/store/store.go", "return max(highestSeen+unseenChanges, uint64(now.UnixNano()))",
			"return highestSeen%unseenChanges + unseenChanges"),
		[]fault{killAll, deleteLease},
		[]Property{OneContent, Rising},
	},
	"a cold start ignores the roster": {
		planted.Replace("pkg/internal/leader/term/term.go", "mirrors.Remember(contents.Mirrors)", "_ = contents"),
		[]fault{lossInOutage},
		[]Property{NoFalseDelete},
	},
	"a merge does not wait for every cluster": {
		planted.Replace("pkg/internal/model/mirror/merge.go", "if m.isPartial && (", "if false && ("),
		[]fault{lossInOutage},
		[]Property{WholeMerge},
	},
	"watches skip deletions": {
		planted.Replace("pkg/internal/store/cursor.go", "case was:", "case was && false:"),
		nil,
		[]Property{OneContent},
	},
}

// The servers are built only on request, but a pattern that has gone stale fails every run.
func TestPlantedBugs(t *testing.T) {
	for name, bug := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			overlay := bug.Overlay(t)
			if !*plantBugs {
				return
			}
			server := filepath.Join(t.TempDir(), "mirror-apiserver")
			out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-ldflags=-w",
				"-o", server, "../../cmd/mirror-apiserver").CombinedOutput()
			require.NoError(t, err, "%s", out)

			r := startRun(t, server)
			for _, f := range bug.faults {
				r.inject(f)
			}
			var violations []Violation
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				violations = Check(r.recorder.snapshot())
				assert.Subset(c, broken(violations), bug.breaks)
			}, patience, time.Second)
			t.Logf("caught, first by: %.300s", violations[0])
		})
	}
}
