package mirror

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/health"
)

// setVerdict sets the conditions, and the labels that repeat them.
func (o *Object) setVerdict(verdict Verdict, judged health.Verdict, now time.Time) {
	synced := metav1.Condition{
		Type: v1alpha1.ConditionSynced, Status: StatusOf(verdict.Reason), Reason: verdict.Reason, Message: verdict.Message,
		ObservedGeneration: o.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	ready := synced
	ready.Type = v1alpha1.ConditionReady
	switch {
	case verdict.Reason == v1alpha1.ReasonSynced:
		ready.Reason, ready.Message = v1alpha1.ReasonLive, ""
	case !o.Data.IsZero():
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonStale
	case verdict.Absent && o.Spec.Optional:
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonOptionalAbsent
	}
	meta.SetStatusCondition(&o.Status.Conditions, synced)
	meta.SetStatusCondition(&o.Status.Conditions, ready)
	o.Labels[v1alpha1.LabelSynced] = strconv.FormatBool(verdict.Reason == v1alpha1.ReasonSynced)

	o.Status.Conditions = slices.DeleteFunc(o.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == v1alpha1.ConditionTargetWritten && o.Spec.Target == nil ||
			c.Type == v1alpha1.ConditionHealthy && o.Spec.HealthCheck == nil
	})
	if o.Spec.HealthCheck != nil {
		healthy := synced
		healthy.Type, healthy.Status = v1alpha1.ConditionHealthy, health.StatusOf(judged.Reason)
		healthy.Reason, healthy.Message = judged.Reason, judged.Message
		meta.SetStatusCondition(&o.Status.Conditions, healthy)
		o.Labels[v1alpha1.LabelHealthy] = strconv.FormatBool(healthy.Status == metav1.ConditionTrue)
	}
	o.setReconciling(o, now)
}

// setReconciling follows the other conditions, and comes after them. previous may be nil.
func (o *Object) setReconciling(previous *Object, now time.Time) {
	since := metav1.NewTime(now)
	if before := previous.condition(v1alpha1.ConditionReconciling); before != nil {
		since = before.LastTransitionTime
	}
	o.Status.Conditions = slices.DeleteFunc(o.Status.Conditions,
		func(c metav1.Condition) bool { return c.Type == v1alpha1.ConditionReconciling })
	if awaited := o.awaited(); awaited != nil {
		o.Status.Conditions = append(o.Status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: awaited.Reason,
			Message: awaited.Message, ObservedGeneration: o.Generation, LastTransitionTime: since,
		})
	}
}

// awaited returns the health check's or the target's condition, if that has yet to be True.
func (o *Object) awaited() *metav1.Condition {
	if ready := o.condition(v1alpha1.ConditionReady); ready != nil && ready.Reason == v1alpha1.ReasonOptionalAbsent {
		return nil
	}
	for _, kind := range []string{v1alpha1.ConditionHealthy, v1alpha1.ConditionTargetWritten} {
		c := o.condition(kind)
		// An optional merge has this reason only while it is synced and has no item.
		if c != nil && c.Status != metav1.ConditionTrue && (!o.Spec.Optional || c.Reason != v1alpha1.ReasonSourceNotFound) {
			return c
		}
	}
	return nil
}

// Unfinished returns the condition that keeps a mirror from being Ready and done, or nil.
func Unfinished(conditions []metav1.Condition) *metav1.Condition {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.Status != metav1.ConditionTrue {
		return ready
	}
	return meta.FindStatusCondition(conditions, v1alpha1.ConditionReconciling)
}

// condition takes a nil Object too.
func (o *Object) condition(kind string) *metav1.Condition {
	if o == nil {
		return nil
	}
	return meta.FindStatusCondition(o.Status.Conditions, kind)
}

// StatusOf returns the status of a Synced, Connected or TargetWritten condition with this reason.
func StatusOf(reason string) metav1.ConditionStatus {
	switch reason {
	case v1alpha1.ReasonSynced, v1alpha1.ReasonConnected, v1alpha1.ReasonWritten:
		return metav1.ConditionTrue
	case v1alpha1.ReasonPending:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}
