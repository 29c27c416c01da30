package mirror

import (
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/naming"
	"example.io/inputmirror/pkg/internal/payload"
)

// UID derives an object's UID from its name alone. The garbage collector deletes the dependents
// of an owner whose UID changes, so this derivation must never change.
func UID(resource, namespace, name string) types.UID {
	return types.UID(uuid.NewSHA1(uuid.NameSpaceURL, []byte(v1alpha1.GroupName+"/"+resource+"/"+namespace+"/"+name)).String())
}

func (in *Input) build(spec v1alpha1.InputMirrorSpec, verdict Verdict, shown content) *Object {
	next := &Object{Data: shown.data, InputMirror: &v1alpha1.InputMirror{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: in.Name.Namespace, Name: in.Name.Name,
		CreationTimestamp: metav1.NewTime(in.Now), Generation: 1,
	}}}
	previous := in.Previous
	if previous == nil {
		next.UID = UID(v1alpha1.ResourceInputMirrors, in.Name.Namespace, in.Name.Name)
		previous = &Object{InputMirror: &v1alpha1.InputMirror{}}
	} else if next.UID, next.CreationTimestamp, next.Generation = previous.UID, previous.CreationTimestamp, previous.Generation; !sameSpec(&spec, &previous.Spec) {
		next.Generation++
	}
	in.describeData(next, previous, shown)
	if !in.Entry.DataOnly {
		next.Status.Conditions = slices.Clone(previous.Status.Conditions)
		for _, condition := range in.conditions(verdict, !shown.data.IsZero()) {
			condition.ObservedGeneration, condition.LastTransitionTime = next.Generation, metav1.NewTime(in.Now)
			meta.SetStatusCondition(&next.Status.Conditions, condition)
		}
	}
	next.Labels = in.labels(next, previous, verdict, shown)
	if len(in.Entry.Annotations)+len(shown.annotations) > 0 {
		next.Annotations = map[string]string{}
		maps.Copy(next.Annotations, in.Entry.Annotations)
		maps.Copy(next.Annotations, shown.annotations)
	}
	return next
}

// describeData keeps the previous description for as long as the data and its cluster are the same,
// so that an edit outside the projection changes nothing.
func (in *Input) describeData(next, previous *Object, shown content) {
	status := &next.Status
	if shown.data != previous.Data {
		*status = in.describeNew(shown.data, shown.origin)
		return
	}
	status.Revision, status.Origin, status.LastChangeTime = previous.Status.Revision, previous.Status.Origin, previous.Status.LastChangeTime
	if origin := status.Origin; origin != nil && (origin.Cluster != shown.origin.Cluster || origin.APIVersion != shown.origin.APIVersion) {
		status.Origin = &shown.origin
	}
}

// describeNew describes data that has just come, or gone.
func (in *Input) describeNew(data payload.Payload, origin v1alpha1.Origin) v1alpha1.InputMirrorStatus {
	status := v1alpha1.InputMirrorStatus{LastChangeTime: new(metav1.NewTime(in.Now))}
	if !data.IsZero() {
		status.Revision, status.Origin = data.Revision(), &origin
	}
	return status
}

func (in *Input) conditions(verdict Verdict, hasData bool) [2]metav1.Condition {
	synced := metav1.Condition{Type: v1alpha1.ConditionSynced, Status: StatusOf(verdict.Reason), Reason: verdict.Reason, Message: verdict.Message}
	ready := synced
	ready.Type = v1alpha1.ConditionReady
	switch {
	case verdict.Reason == v1alpha1.ReasonSynced:
		ready.Reason, ready.Message = v1alpha1.ReasonLive, ""
	case hasData:
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonStale
	case verdict.Absent && in.Entry.Optional:
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonOptionalAbsent
	}
	return [2]metav1.Condition{synced, ready}
}

// StatusOf returns the status of a Synced or Connected condition with this reason.
func StatusOf(reason string) metav1.ConditionStatus {
	switch reason {
	case v1alpha1.ReasonSynced, v1alpha1.ReasonConnected:
		return metav1.ConditionTrue
	case v1alpha1.ReasonPending:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}

func (in *Input) labels(next, previous *Object, verdict Verdict, shown content) map[string]string {
	labels := map[string]string{v1alpha1.LabelDefinition: in.Entry.Definition}
	maps.Copy(labels, in.Entry.Labels)
	for key, value := range shown.labels {
		// A remote is not relied on to have checked.
		if value == previous.Labels[key] || len(validation.IsValidLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	if !shown.data.IsZero() {
		labels[v1alpha1.LabelRevision] = next.Status.Revision
		labels[v1alpha1.LabelCluster] = naming.LabelValue(shown.origin.Cluster)
	}
	if !in.Entry.DataOnly {
		labels[v1alpha1.LabelSynced] = strconv.FormatBool(verdict.Reason == v1alpha1.ReasonSynced)
	}
	return labels
}
