package apiserver

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

func TestALargeEntryLosesItsOwnSeriesAndNoOthers(t *testing.T) {
	mirrors := store.New(0)
	planned := &plan.Plan{Platform: &plan.Platform{Definitions: map[string][]*definition.Definition{}}}
	add := func(entry string, count int, fields string, exported ...string) {
		planned.Definitions[entry] = []*definition.Definition{
			{Digest: entry, Mirror: &config.Mirror{Metrics: &configv1alpha1.Metrics{Fields: exported}}},
		}
		for i := range count {
			metadata := &metav1.ObjectMeta{Namespace: entry, Name: fmt.Sprint("m", i), Labels: map[string]string{
				v1alpha1.LabelDefinition: entry, v1alpha1.LabelSynced: "true", v1alpha1.LabelCluster: "east",
			}}
			status := &v1alpha1.InputMirrorStatus{Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionSynced, Reason: "Synced", Message: `{"type":"Healthy","reason":"Failed"}`},
				{Type: v1alpha1.ConditionTargetWritten, Reason: v1alpha1.ReasonForbidden},
			}}
			key := entry + "/" + metadata.Name
			mirrors.Set(key, store.NewObject(key, metadata, &v1alpha1.InputMirrorSpec{}, status, payload.New([]byte("{}"))).
				WithFields(payload.New([]byte(fields))))
		}
	}
	add("large", maxMirrorSeries, `{"n":1}`, "n")
	add("small", 1, `{"n":1.5,"quoted":"7","text":"a","time":"1970-01-02T00:00:00Z","yes":true}`,
		"n", "quoted", "text", "time", "yes", "missing")

	series, exported := map[string]float64{}, 0
	collectMirrors(func(m *metric, value float64, labels ...string) {
		if len(labels) > 1 {
			exported++
		}
		if len(labels) == 0 || labels[0] != "large" {
			series[m.name+" "+strings.Join(labels, " ")] = value
		}
	}, mirrors.Current(), planned)
	assert.LessOrEqual(t, exported, maxMirrorSeries)
	assert.Equal(t, map[string]float64{
		"mirror_synced small m0 east": 1, "mirror_field small m0 east n": 1.5, "mirror_field small m0 east quoted": 7,
		"mirror_field small m0 east time": 86400, "mirror_field small m0 east yes": 1,
		"mirror_targets Written": 0, "mirror_targets Forbidden": maxMirrorSeries + 1, "mirror_health Healthy": 0,
		"mirror_series_dropped ": maxMirrorSeries + 8,
	}, series)
}
