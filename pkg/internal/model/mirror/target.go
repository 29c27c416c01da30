package mirror

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// Evidence is what a mirror's clusters have shown, as far as its target depends on that.
type Evidence struct {
	// IsCurrent is set if the data is the best that there is, and IsGone if each cluster has surely said
	// that there is none.
	IsCurrent, IsGone bool
	// IsAwaited is set if a merge has a result, and a cluster is about to give its first answer.
	IsAwaited bool
	// IsRemembered is set if a merge has items from its previous version, which an earlier leader may have made.
	IsRemembered bool
	// Unheard are the clusters whose data may be missing for a fault. Lacking are those that have said they have none.
	// A cluster without the kind is in neither once that is confirmed, since its loss has then lasted.
	Unheard, Lacking []string
	// Partial are the clusters of a merge that are hosts, and cannot say what has become of some of their mirrors.
	Partial []string
	// HasStaleItems is set if a merge has the last known data of such a mirror, and HasStaleNews if that is new here.
	// Its host may have gone back to an old copy.
	HasStaleItems, HasStaleNews bool
	// EntryID is that of the targets which a merge has skipped as its own.
	EntryID string
	// ByteFields is source.Remarks.ByteFields, if IsCurrent.
	ByteFields string
}

// evidence names only the clusters that the lookup has passed.
func (in *Input) evidence(verdict Verdict, shown content) Evidence {
	e := Evidence{IsCurrent: verdict.Reason == v1alpha1.ReasonSynced, ByteFields: shown.byteFields}
	if in.Entry.Target == nil {
		return e
	}
	for i := 0; i < len(in.Steps) && in.answerOf(&in.Steps[i]) != hasObject; i++ {
		switch step := &in.Steps[i]; {
		case step.Live(), step.Fault.Reason == v1alpha1.ReasonClusterMisconfigured && e.IsCurrent:
			e.Lacking = append(e.Lacking, step.Cluster.Name) // A cluster is misconfigured while its Secret is being replaced.
		case step.KindIsAbsent:
		case !e.IsCurrent, step.Fault.Reason == v1alpha1.ReasonPending, step.Fault.Reason == v1alpha1.ReasonKindNotServed:
			e.Unheard = append(e.Unheard, step.Cluster.Name)
		}
	}
	e.IsGone = verdict.Absent && len(e.Unheard) == 0
	return e
}

// Missing says why a mirror makes no claim to a target.
type Missing struct {
	// IsQueued is set if it has yet to be computed, and IsOrphan if its definition is not known.
	IsQueued, IsOrphan bool
	// IsNameLost is set if another entry has its name.
	IsNameLost bool
	Evidence
}

// ShowTargetVerdict sets the condition TargetWritten. A zero verdict keeps that of previous, which may be nil,
// if that is of the same generation.
func (o *Outcome) ShowTargetVerdict(verdict Verdict, previous *Object, now time.Time) {
	if before := previous.condition(v1alpha1.ConditionTargetWritten); verdict.Reason == "" && before != nil &&
		before.ObservedGeneration == o.Object.Generation {
		verdict = Verdict{Reason: before.Reason, Message: before.Message}
	}
	switch {
	case verdict.Reason == "":
		verdict = Verdict{Reason: v1alpha1.ReasonPending, Message: "the target has yet to be written"}
	case verdict.Reason == v1alpha1.ReasonWritten && (o.IsGone || o.Object.Data.IsZero()):
		verdict = Verdict{Reason: v1alpha1.ReasonPending, Message: "there is no data to write"}
	}
	o.Object = o.Object.withTargetVerdict(verdict, previous, now)
}

// withTargetVerdict returns o itself if it has the condition already.
func (o *Object) withTargetVerdict(verdict Verdict, previous *Object, now time.Time) *Object {
	next := metav1.Condition{
		Type: v1alpha1.ConditionTargetWritten, Status: StatusOf(verdict.Reason), Reason: verdict.Reason,
		Message:            verdict.Message,
		ObservedGeneration: o.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	if before := previous.condition(v1alpha1.ConditionTargetWritten); before != nil && before.Status == next.Status {
		next.LastTransitionTime = before.LastTransitionTime
	}
	if slices.Contains(o.Status.Conditions, next) {
		return o
	}
	with := &Object{InputMirror: new(*o.InputMirror), Data: o.Data, Fields: o.Fields}
	with.Status.Conditions = slices.Clone(o.Status.Conditions)
	meta.RemoveStatusCondition(&with.Status.Conditions, next.Type)
	with.Status.Conditions = append(with.Status.Conditions, next)
	with.setReconciling(previous, now)
	return with
}
