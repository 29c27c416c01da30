package simulation

import (
	"flag"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/test/planted"
)

var plantBugs = flag.Bool("plant-bugs", false, "Also run histories on copies of the server that have a bug.")

var plantedBugs = map[string]struct {
	planted.Bug
	breaks promise
}{
	"a target follows a loss at once": {
		planted.Replace("pkg/internal/leader/target/follow.go", "x.hasLost && !f.lossHasLasted", "false"), gone,
	},
	"a target keeps a withdrawn cluster": {
		planted.Replace("pkg/internal/leader/target/follow.go", "case len(x.withdrawn) > 0:", "case false:"), hidden,
	},
	"a target is written from an old copy": {
		planted.Replace("pkg/internal/leader/target/follow.go", "(!c.IsRemembered || x.isInStep)", "true"), green,
	},
	"a new leader does not look for leftover targets": {
		planted.Replace("pkg/internal/leader/target/index.go", "range w.index.stored.Data {",
			"range w.index.stored.Labels {"),
		hidden,
	},
	"a merge takes a cluster that cannot answer for an empty one": {
		planted.Replace("pkg/internal/model/mirror/merge.go", "	case step.Live():\n", "	case true:\n"), gone,
	},
	"a merge stays synced through a fault": {
		planted.Replace("pkg/internal/model/mirror/merge.go", "if !step.Live() && (", "if step.KindIsAbsent && ("), green,
	},
	"a merge hides an unhealthy cluster behind an unreachable one": {
		planted.Replace("pkg/internal/model/mirror/mergestatus.go", "(isSynced || health", "(isSynced || false && health"),
		contained,
	},
	"a search does not warn of a cluster without mirrors": {
		planted.Replace("pkg/internal/leader/status/search.go", "fault != (source.Fault{}) || mayLackObjects",
			"fault == source.NoAnswerYet || mayLackObjects"), gone,
	},
	"a gate counts only mirrors": {
		planted.Replace("pkg/internal/leader/status/tally.go", "		c.countClusters()\n", ""), green,
	},
	"a newcomer keeps a watch of its own": {
		planted.Replace("pkg/internal/read/remote/share.go", "other != f && other.phase == watching", "false"), contained,
	},
	"a withdrawal fails a paged list": {
		planted.Replace("pkg/registry/list.go", "case isNextPage:", "case false:"), harmless,
	},
	"targets need no grant": {
		planted.Replace("pkg/internal/model/definition/grant.go", "return target == nil ||", "return true ||"), hidden,
	},
	"a grant covers every cluster": {
		planted.Replace("pkg/internal/model/plan/grants.go", "all[i].CoversCluster(cluster, clusterLabels)",
			"clusterLabels != nil"), hidden,
	},
}

// The copies are built only on request, but a bug whose text has gone stale fails every run.
func TestPlantedBugs(t *testing.T) {
	for name, bug := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			overlay := bug.Overlay(t)
			if !*plantBugs {
				return
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", ".",
				"-run", "TestHistories", "-histories", "10000", "-promise", string(bug.breaks)).CombinedOutput()
			if assert.Contains(t, string(out), "breaks "+string(bug.breaks)) {
				t.Logf("%.600s", out)
			}
		})
	}
}
