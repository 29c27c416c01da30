package mirror

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Edit is new data for a mirror, with the status that describes it. That status has no conditions.
type Edit struct {
	Data, Fields payload.Payload
	Status       v1alpha1.InputMirrorStatus
}

// OnlyDataChanges returns an Edit if Next would change at most the data and fields, their description
// and the revision label of a mirror whose last Outcome had this Verdict, Copied and Health.
// It does not need in.Previous, and decoding that adds a fifth to the delay of an edit.
func OnlyDataChanges(in *Input, before Verdict, copied payload.Payload, judged health.Verdict) (Edit, bool) {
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
	if found == nil || before != syncedAt(found) ||
		found.View.Data.IsZero() || found.View.Copied != copied || found.View.Remarks().Health != judged {
		return Edit{}, false
	}
	data, fields := found.View.Data, found.View.Fields
	return Edit{data, fields, in.describeNew(data, fields, originAt(found))}, true
}

// OnlyVerdictChanges reports whether a mirror of one cluster shows all that is known of its source, so that only the
// source's State and Remarks decide what Next makes of it. copied is that of its last live Outcome.
func OnlyVerdictChanges(seen *source.Observation, data, fields, copied payload.Payload) bool {
	return seen.Source != nil && seen.Source.Limit == source.WithinLimits && seen.DeniedSince.IsZero() &&
		!data.IsZero() && seen.View.Data == data && seen.View.Fields == fields && seen.View.Copied == copied &&
		seen.Source.Depth == 0
}
