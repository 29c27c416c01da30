package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/fields"

	"example.io/inputmirror/pkg/internal/model/gate"
	"example.io/inputmirror/pkg/internal/model/plan"
)

func TestWhatAGateCounts(t *testing.T) {
	const fallback = "{name: one, namespace: team, clusters: [east, west], labels: {app: one}, " + named + "}"
	for name, c := range map[string]struct {
		change                 func(x *term)
		byLabel, wanted, names string
		// want is the count, and then each holdout.
		want, blocker string
	}{
		"all are done": {byLabel: "app=web", wanted: "status.fields.image=2", want: "2 of 2"},
		"an old image": {
			change:  func(x *term) { x.show("web.west", "Healthy", "1") },
			byLabel: "app=web", wanted: "status.fields.image=2", want: "1 of 2, web.west NoMatch",
		},
		"a failure comes first": {
			change:  func(x *term) { x.show("web.east", "InProgress", "2"); x.show("web.west", "Failed", "2") },
			byLabel: "app=web", want: "0 of 2, 1 failed, web.west Failed, web.east InProgress",
		},
		"that of another version is none": {
			change:  func(x *term) { x.show("web.west", "Failed", "1") },
			byLabel: "app=web", wanted: "status.fields.image=2", want: "1 of 2, web.west NoMatch",
		},
		"a mirror that is not synced": {
			change:  func(x *term) { x.show("web.west", "ClusterUnreachable", "2") },
			byLabel: "app=web", want: "1 of 2, web.west ClusterUnreachable",
		},
		"a fault that the mirror does not show yet": {
			change:  func(x *term) { x.faults["west"] = down },
			byLabel: "app=web", want: "1 of 2, web.west ClusterUnreachable",
		},
		"a cluster that its labels rule out": {
			change: func(x *term) { x.faults["west"] = down }, byLabel: "app=web,region=eu", want: "1 of 1",
		},
		"a missing name": {names: "web.east typo", want: "1 of 2, typo NoMirror"},
		"a cluster without a picked mirror": {
			change:  func(x *term) { x.show("many.east.a", "Healthy", "2") },
			byLabel: "app=many", want: "1 of 2, cluster west NoMirror",
		},
		"a cluster that cannot be read": {
			change:  func(x *term) { x.show("many.east.a", "Healthy", "2"); x.faults["west"] = forbidden },
			byLabel: "app=many", want: "1 of 2, cluster west Forbidden",
		},
		"a cluster whose sources might have the label": {
			change: func(x *term) { x.faults["west"] = down }, byLabel: "tier=db",
			want: "0 of 1, cluster west ClusterUnreachable",
		},
		"a mirror without data, whose source might have it": {
			change: func(x *term) {
				x.show("many.east.a", "Healthy", "2")
				x.show("many.west.a", "ExpressionFailed", "")
			},
			byLabel: "tier=db", want: "1 of 2, many.west.a ExpressionFailed",
		},
		"a fallback that is not needed": {
			change:  func(x *term) { x.show("one", "Healthy", "2"); x.faults["west"] = down },
			byLabel: "app=one", want: "1 of 1",
		},
		"a mirror of an earlier version of its entry": {
			change: func(x *term) {
				x.input.Units = []plan.Unit{x.unit("u", strings.Replace(web, "name: a", "name: b", 1))}
				x.replan()
			},
			names: "web.east", want: "0 of 1, web.east Pending",
		},
		"a rejected unit": {
			change: (*term).reject, byLabel: "app=web", want: "2 of 2",
			blocker: "the latest version of u was rejected, so the last good one applies",
		},
		"a gap in discovery": {change: (*term).loseDiscovery, byLabel: "app=web", want: "2 of 2", blocker: discoveryGap},
		"which names ignore": {change: (*term).loseDiscovery, names: "web.east", want: "1 of 1"},
		"a field that no entry has": {
			byLabel: "app=web", wanted: "status.fields.typo!=1", want: "2 of 2",
			blocker: `no entry here has "status.fields.typo"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := newTerm(t, web, many, fallback)
			x.show("web.east", "Healthy", "2")
			x.show("web.west", "Healthy", "2")
			if c.change != nil {
				c.change(x)
			}
			tally := x.status.Tally(
				x.selection("team", c.byLabel, ""), strings.Fields(c.names), fields.ParseSelectorOrDie(c.wanted))
			got := fmt.Sprintf("%d of %d", tally.Done, tally.Total)
			if tally.Failed > 0 {
				got += fmt.Sprintf(", %d failed", tally.Failed)
			}
			for _, holdout := range tally.Holdouts {
				got += ", " + holdout.Name + " " + holdout.Reason
			}
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.blocker, strings.Join(tally.Blockers, "; "))
			assert.Equal(t, fmt.Sprint(x.mirrors.Version()), tally.ResourceVersion)
		})
	}
}

func TestAGateCountsMoreHoldoutsThanItNames(t *testing.T) {
	x := newTerm(t, many)
	for i := range gate.MaxHoldouts + 10 {
		x.show(fmt.Sprint("many.east.", i), "InProgress", "2")
	}
	x.show("many.west.a", "Failed", "2")
	tally := x.status.Tally(x.selection("", "app=many", ""), nil, fields.Everything())
	assert.Equal(t, gate.MaxHoldouts+11, tally.Total)
	require.Len(t, tally.Holdouts, gate.MaxHoldouts)
	assert.Equal(t, "team/many.west.a", tally.Holdouts[0].Name)
}
