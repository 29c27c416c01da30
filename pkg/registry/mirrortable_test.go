package registry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

// rowOf takes the fields as JSON, and each condition that is not True as "type reason message".
func rowOf(fields string, counts *v1alpha1.ClusterCounts, faults ...string) item {
	spec := &v1alpha1.InputMirrorSpec{SourceResource: v1alpha1.SourceResource{Kind: "Pod", Name: "a"},
		Fields: map[string]string{}}
	digest := "d"
	for name := range payload.Value(fields).Children() {
		spec.Fields[string(name)], digest = "true", digest+string(name)
	}
	status := &v1alpha1.InputMirrorStatus{Origin: &v1alpha1.Origin{Cluster: "east"}, Clusters: counts}
	for _, kind := range []string{"Synced", "Healthy", "TargetWritten"} {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
		for _, fault := range faults {
			if words := strings.SplitN(fault, " ", 3); words[0] == kind {
				c.Status, c.Reason, c.Message = metav1.ConditionFalse, words[1], words[2]
			}
		}
		status.Conditions = append(status.Conditions, c)
	}
	metadata := &metav1.ObjectMeta{
		Name: "m", Labels: map[string]string{v1alpha1.LabelDefinition: digest, v1alpha1.LabelHealthy: "true"},
	}
	object := store.NewObject("m", metadata, spec, status, payload.New([]byte("{}")))
	if fields != "" {
		object = object.WithFields(payload.New([]byte(fields)))
	}
	return item{object: object}
}

// shown returns the names of the default columns, and the first row by name.
func shown(layout table, first item) (columns string, cells map[string]string) {
	cells = map[string]string{}
	for i, cell := range layout.cellsOf(first.object) {
		if cells[layout.columns[i].Name] = cell; layout.columns[i].Priority == 0 {
			columns += " " + layout.columns[i].Name
		}
	}
	return columns[1:], cells
}

func TestFieldsAreColumnsIfAllMirrorsDeclareThem(t *testing.T) {
	const plain = "Name Source Cluster Synced Reason Since Healthy Age"
	pod := rowOf(`{"images":["a:1","b:2"],"node":"n\u001b[2J\n\u202ex","restarts":41,"text":"`+strings.Repeat("é", 99)+
		`"}`, nil)
	columns, cells := shown(mirrorTable([]item{pod, rowOf(`{"images":1,"node":1,"restarts":1,"text":1}`, nil)}), pod)
	assert.Equal(t, "Name Cluster Synced Healthy Reason images node restarts text Age", columns)
	assert.Equal(t, []string{"a:1,b:2", "n [2J  x", "41", strings.Repeat("é", 7) + "..." + strings.Repeat("é", 7)},
		[]string{cells["images"], cells["node"], cells["restarts"], cells["text"]})

	for _, other := range []item{rowOf(`{"node":1}`, nil), rowOf("", nil)} {
		columns, _ = shown(mirrorTable([]item{pod, other}), pod)
		assert.Equal(t, plain, columns)
	}
	columns, cells = shown(mirrorWatchTable(pod.object), pod)
	assert.Equal(t, plain+" Fields", columns)
	assert.Contains(t, cells["Fields"], "restarts=41")
}

func TestTheReasonIsTheWorstCause(t *testing.T) {
	const down, unwritten = "Synced Forbidden no", "TargetWritten Conflict taken"
	const crashing = "Healthy Failed CrashLoopBackOff"
	for want, faults := range map[string][]string{
		"Synced: ": nil, "Forbidden: no": {down, unwritten, crashing}, "Conflict: taken": {unwritten, crashing},
		"CrashLoopBackOff: CrashLoopBackOff": {crashing}, "InProgress: 1 of 3 ready": {"Healthy InProgress 1 of 3 ready"},
		"OOMKilled: cluster a: b/c: OOMKilled; not healthy either: d": {
			"Healthy Failed cluster a: b/c: OOMKilled; not healthy either: d",
		},
	} {
		_, cells := shown(plainTable, rowOf("", nil, faults...))
		assert.Equal(t, want, cells["Reason"]+": "+cells["Message"])
	}
	_, cells := shown(plainTable, rowOf("", &v1alpha1.ClusterCounts{Total: 80, Healthy: new(int32(78))}))
	assert.Equal(t, "78/80", cells["Healthy"])
}
