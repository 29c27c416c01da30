package status

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
)

func TestStatsCountOnlyMirrorsThatExist(t *testing.T) {
	x := newTerm(t, many)
	x.define("clusters: [nowhere], sourceResource: {apiVersion: v1, kind: Service, namespace: apps, name: a}", "")
	x.faults["west"] = down
	g := x.groupOf("many.east.a")
	x.status.Counted(g, mirror.Verdict{Reason: v1alpha1.ReasonSynced}, 3)
	x.status.Counted(g, mirror.Verdict{Reason: v1alpha1.ReasonSynced}, -1)
	x.status.Counted(g, mirror.Verdict{Reason: v1alpha1.ReasonExpressionFailed, Unlisted: true}, 1)
	x.status.Orphaned("team/old", true)
	assert.Equal(t, Stats{
		MirrorsByReason:     map[string]int{"Synced": 2, "DefinitionInvalid": 1},
		DefinitionsByReason: map[string]int{"NotGranted": 1}, UnitsWithProblems: sets.New[string](),
		Clusters: map[string]ClusterStats{"east": {true, source.Usage{Watches: 1}}, "west": {}},
	}, x.status.Stats())
}

func TestAUnitsProblemIsReportedOnce(t *testing.T) {
	x := newTerm(t, web)
	x.input.Units = append(x.input.Units, x.unit("second", strings.Replace(web, "name: a", "name: b", 1)))
	x.replan()
	x.replan()
	require.Len(t, x.problems, 1)
	assert.Contains(t, x.problems[0], "team/web.$(cluster)")
	assert.Equal(t, sets.New("second"), x.status.Stats().UnitsWithProblems)
}
