package mirror

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
)

// Edit is new data for a mirror, with the status that describes it. That status has no conditions.
type Edit struct {
	Data   payload.Payload
	Status v1alpha1.InputMirrorStatus
}

// OnlyDataChanges returns an Edit if Next would change at most the data, its description and the revision label
// of a mirror whose last Outcome had this Verdict and Copied.
// It does not need in.Previous, and decoding that adds a fifth to the delay of an edit.
func OnlyDataChanges(in *Input, before Verdict, copied payload.Payload) (Edit, bool) {
	var found *Step
	for i := range in.Steps {
		step := &in.Steps[i]
		if !step.Live() || step.Source != nil && step.Source.Depth > 0 {
			return Edit{}, false
		}
		if found == nil && step.Source != nil {
			found = step
		}
	}
	if found == nil || before.Reason != v1alpha1.ReasonSynced || found.Cluster.Name != before.Cluster ||
		found.View.Data.IsZero() || found.View.Copied != copied {
		return Edit{}, false
	}
	return Edit{found.View.Data, in.describeNew(found.View.Data, originAt(found))}, true
}
