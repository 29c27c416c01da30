package soak

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mutation replaces the one occurrence of a text in a file of the server.
type mutation struct{ file, from, to string }

var plantedBugs = map[string]struct {
	mutation
	faults []fault
	breaks []Property
}{
	"a new leader reuses versions": {
		mutation{
			"pkg/internal/store/store.go", "return max(highestSeen+unseenChanges, uint64(now.UnixNano()))",
			"return highestSeen%unseenChanges + unseenChanges",
		},
		[]fault{killAll, deleteLease},
		[]Property{OneContent, Rising},
	},
	"a cold start ignores the roster": {
		mutation{"pkg/internal/replica/writer.go", "mirrors.Remember(contents.Mirrors)", "_ = contents"},
		[]fault{lossInOutage},
		[]Property{NoFalseDelete},
	},
	"a merge does not wait for every cluster": {
		mutation{"pkg/internal/mirror/merge.go", "if m.isPartial && (", "if false && ("},
		[]fault{lossInOutage},
		[]Property{WholeMerge},
	},
	"watches skip deletions": {
		mutation{"pkg/internal/store/cursor.go", "case was:", "case was && false:"},
		nil,
		[]Property{OneContent},
	},
}

// The servers are built only on request, but a pattern that has gone stale fails every run.
func TestPlantedBugs(t *testing.T) {
	for name, bug := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			overlay := bug.writeOverlay(t)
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

func (m mutation) writeOverlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", m.file))
	require.NoError(t, err)
	text, err := os.ReadFile(original)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(text), m.from), "%s must hold %q once; update the mutation", m.file, m.from)

	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(mutated, []byte(strings.Replace(string(text), m.from, m.to, 1)), 0o600))
	description, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, description, 0o600))
	return overlay
}
