package mirror

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
)

// Edit is new data for a mirror, with the status that describes it. That status has no conditions.
type Edit struct {
	Source *payload.Source
	Data   payload.Payload
	Status v1alpha1.InputMirrorStatus
}

// OnlyDataChanges returns an Edit if Next would change nothing but the data, its description and the revision label.
// It does not need in.Previous, which is slow to get. The mirror must be Synced from the source basis on that cluster.
func OnlyDataChanges(in *Input, cluster string, basis *payload.Source) (Edit, bool) {
	for i := range in.Steps {
		step := &in.Steps[i]
		if step.Live() && step.Source == nil {
			continue
		}
		if !step.Live() || step.Cluster.Name != cluster || !step.Source.HasMetadataOf(basis) {
			break
		}
		data, missing := in.Entry.projection.Apply(step.Source)
		if missing != "" {
			break
		}
		return Edit{step.Source, data, in.describeNew(data, originAt(step))}, true
	}
	return Edit{}, false
}
