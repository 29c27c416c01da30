package mirror

import (
	"slices"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
)

// Edit is new data for a mirror, with the status that describes it. That status has no conditions.
type Edit struct {
	Data   payload.Payload
	Status v1alpha1.InputMirrorStatus
}

// OnlyDataChanges returns an Edit if Next would change at most the data, its description and the revision label
// of a mirror that has this verdict. It does not need in.Previous, and decoding that adds a fifth to an edit's delay.
func OnlyDataChanges(in *Input, before Verdict) (Edit, bool) {
	// A source's metadata may show in the labels and annotations.
	showsMetadata := len(in.Entry.CopyLabels)+len(in.Entry.CopyAnnotations) > 0 ||
		slices.ContainsFunc(in.Steps, func(s Step) bool { return !s.Live() || s.Source != nil && s.Source.Depth > 0 })
	if before.Reason != v1alpha1.ReasonSynced || showsMetadata {
		return Edit{}, false
	}
	verdict, shown := in.lookUp()
	if verdict != before {
		return Edit{}, false
	}
	return Edit{shown.data, in.describeNew(shown.data, shown.origin)}, true
}
