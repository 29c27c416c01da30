package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// putMirror makes east a host with this mirror. It has no data if the value is empty.
func (s *simulation) putMirror(name, reason, value string) {
	status := fmt.Sprintf(`{"conditions":[{"type":"Synced","status":%q,"reason":%q}]`,
		map[bool]string{true: "True", false: "False"}[reason == "Synced"], reason) +
		when(value != "", fmt.Sprintf(`,"data":{"v":%q}`, value)) + "}"
	s.remotes["east"].set(objectID{inputMirrors, "apps", name}, &object{Status: []byte(status)})
}

func TestATargetOfARegionsMirrorsWaitsOnlyForWhatItWouldLose(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		const live, stale = "Synced", "ClusterUnreachable"
		s.putMirror("a", live, "a1")
		s.putMirror("b", stale, "b1")
		s.putMirror("never-read", stale, "")
		s.configureEntries("name: all, clusters: [east], merge: AvailableClusters, projection: {require: [/status/data]}, " +
			`fields: {v: "items.map(i, i.object.status.data.v).join(',')"}, target: {kind: ConfigMap, from: Fields}, ` +
			"sourceResource: {apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, namespace: apps, selector: {}}")
		for _, step := range []struct{ name, reason, value, want, why string }{
			{"a", live, "a2", "a2,b1", "the others' faults hold up nothing"},
			{"b", live, "b2", "a2,b2", ""},
			{"b", stale, "b1", "a2,b2", "the region has gone back to an old copy"},
			{"a", live, "a3", "a2,b2", "the result still has the old value"},
			{"b", stale, "", "a2,b2", "the region has lost its data"},
			{"b", live, "b3", "a3,b3", ""},
			{"b", "SourceNotFound", "", "a3", "that is an answer"},
		} {
			s.wait(time.Second)
			s.putMirror(step.name, step.reason, step.value)
			s.wait(grace + prompt)
			assert.Equal(t, step.want, s.target(configMaps, "all").Data["v"], step.why)
		}
	})
}
