package mirror

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// WithTargetVerdict returns the mirror with its TargetWritten condition, which is o itself if it has that already.
// A zero verdict keeps that of previous, which may be nil, if that is of the same generation.
func (o *Object) WithTargetVerdict(verdict Verdict, previous *Object, now time.Time) *Object {
	var before *metav1.Condition
	if previous != nil {
		before = meta.FindStatusCondition(previous.Status.Conditions, v1alpha1.ConditionTargetWritten)
	}
	switch {
	case verdict.Reason != "":
	case before != nil && before.ObservedGeneration == o.Generation:
		verdict = Verdict{Reason: before.Reason, Message: before.Message}
	default:
		verdict = Verdict{Reason: v1alpha1.ReasonPending, Message: "the target has yet to be written"}
	}
	next := metav1.Condition{
		Type: v1alpha1.ConditionTargetWritten, Status: StatusOf(verdict.Reason), Reason: verdict.Reason,
		Message:            verdict.Message,
		ObservedGeneration: o.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	if before != nil && before.Status == next.Status {
		next.LastTransitionTime = before.LastTransitionTime
	}
	if slices.Contains(o.Status.Conditions, next) {
		return o
	}
	with := &Object{InputMirror: new(*o.InputMirror), Data: o.Data, Fields: o.Fields}
	with.Status.Conditions = slices.Clone(o.Status.Conditions)
	meta.RemoveStatusCondition(&with.Status.Conditions, next.Type)
	with.Status.Conditions = append(with.Status.Conditions, next)
	return with
}
