package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
)

func (x *term) describeDefinition() string {
	var conditions []string
	for _, c := range x.status.ConditionsIn("team")[0].Conditions {
		conditions = append(conditions, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
	}
	return strings.Join(conditions, " ")
}

func TestTheConditionsOfADefinition(t *testing.T) {
	const (
		one, several = "clusters: [east], " + named, "name: d.$(name), clusters: [east], " + selected
		accepted     = "Ready=True/Accepted"
	)
	for name, c := range map[string]struct {
		spec, invalid string
		fault         source.Fault
		change        func(x *term)
		want, message string
	}{
		"no mirror yet": {spec: one, want: accepted + " Reconciling=True/Pending"},
		"a mirror that is not healthy": {
			spec: one, change: func(x *term) { x.show("d", "InProgress", "1") },
			want: accepted + " Reconciling=True/InProgress",
		},
		"a mirror that is done": {spec: one, change: func(x *term) { x.show("d", "Healthy", "1") }, want: accepted},
		"invalid": {
			spec: one, invalid: "a mistake", want: "Ready=False/Invalid Reconciling=True/Invalid", message: "a mistake",
		},
		"no cluster": {
			spec: "name: d.$(cluster).$(name), clusterSelector: {matchLabels: {a: b}}, " + selected,
			want: accepted, message: "it matches no granted cluster",
		},
		"a selector's outage":  {spec: several, fault: down, want: accepted},
		"a selector's refusal": {spec: several, fault: forbidden, want: accepted, message: "cluster east: it refuses"},
		"too many mirrors": {
			spec: several, fault: source.TooManyMirrors, want: "Ready=False/QuotaExceeded Reconciling=True/QuotaExceeded",
			message: "cluster east: " + source.TooManyMirrors.Cause,
		},
		"a name that the platform has": {
			spec: one, want: "Ready=False/NameClash Reconciling=True/NameClash",
			change: func(x *term) { x.status.Counted(x.groupOf("d"), mirror.Verdict{Reason: v1alpha1.ReasonNameClash}, 1) },
		},
		"dataOnly and stale": {
			spec: several + ", dataOnly: true", fault: down, want: accepted + " Synced=False/ClusterUnreachable",
		},
		"dataOnly and live": {spec: several + ", dataOnly: true", want: accepted + " Synced=True/Synced"},
	} {
		x := newTerm(t)
		x.define(c.spec, c.invalid)
		if x.faults["east"] = c.fault; c.change != nil {
			c.change(x)
		}
		assert.Equal(t, c.want, x.describeDefinition(), name)
		assert.Equal(t, c.message, x.status.ConditionsIn("team")[0].Conditions[0].Message, name)
		_, reason, _ := strings.Cut(strings.Fields(c.want)[0], "/")
		assert.Equal(t, map[string]int{reason: 1}, x.status.Stats().DefinitionsByReason, name)
	}
}

func TestADefinitionReconcilesOnceForEachGeneration(t *testing.T) {
	x := newTerm(t)
	d := x.define("clusters: [east], "+named, "")
	x.show("d", "Unhealthy", "1")
	d.Status.Store(&configv1alpha1.MirrorDefinitionStatus{ObservedGeneration: 1})
	assert.Equal(t, "Ready=True/Accepted", x.describeDefinition())
	d.Generation++
	assert.Equal(t, "Ready=True/Accepted Reconciling=True/Unhealthy", x.describeDefinition())
}

func TestATenantIsOutdatedOnceByEachChange(t *testing.T) {
	x := newTerm(t)
	for _, change := range []func(){
		func() { x.define("clusters: [east], "+named, "") },
		func() { x.status.Progressed("team") },
		func() { x.faults["east"] = source.NoAnswerYet; x.status.StepChanged(x.plan.Steps["east"][0]) },
	} {
		change()
		assert.Equal(t, []string{"team"}, x.status.OutdatedTenants())
		assert.Empty(t, x.status.OutdatedTenants())
		assert.Equal(t, len(x.faults) > 0, x.status.ConditionsIn("team")[0].IsProvisional)
	}
}
