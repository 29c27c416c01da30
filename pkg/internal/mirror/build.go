package mirror

import (
	"maps"
	"slices"
	"strconv"
	"time"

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
	return types.UID(
		uuid.NewSHA1(uuid.NameSpaceURL, []byte(v1alpha1.GroupName+"/"+resource+"/"+namespace+"/"+name)).String(),
	)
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
	} else {
		next.UID, next.CreationTimestamp, next.Generation = previous.UID, previous.CreationTimestamp, previous.Generation
		if !sameSpec(&spec, &previous.Spec) {
			next.Generation++
		}
	}
	in.describeData(next, previous, shown)
	next.Labels = in.labels(next, previous, shown)
	if !in.Entry.DataOnly || shown.data.IsZero() {
		next.Status.Conditions = slices.Clone(previous.Status.Conditions)
		next.setVerdict(verdict, in.Now)
	}
	if len(in.Entry.Annotations)+len(shown.copied.Annotations) > 0 {
		next.Annotations = map[string]string{}
		maps.Copy(next.Annotations, in.Entry.Annotations)
		maps.Copy(next.Annotations, shown.copied.Annotations)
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
	status.Revision, status.Origin = previous.Status.Revision, previous.Status.Origin
	status.LastChangeTime = previous.Status.LastChangeTime
	if origin := status.Origin; origin != nil &&
		(origin.Cluster != shown.origin.Cluster || origin.APIVersion != shown.origin.APIVersion) {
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

// setVerdict sets the conditions and the synced label.
func (o *Object) setVerdict(verdict Verdict, now time.Time) {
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

func (in *Input) labels(next, previous *Object, shown content) map[string]string {
	labels := map[string]string{v1alpha1.LabelDefinition: in.Entry.Digest}
	maps.Copy(labels, in.Entry.Labels)
	for key, value := range shown.copied.Labels {
		// A remote is not relied on to have checked.
		if value == previous.Labels[key] || len(validation.IsValidLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	if !shown.data.IsZero() {
		labels[v1alpha1.LabelRevision] = next.Status.Revision
		labels[v1alpha1.LabelCluster] = naming.LabelValue(shown.origin.Cluster)
	}
	if depth := in.depth(previous); depth != "" {
		labels[v1alpha1.LabelDepth] = depth
	}
	return labels
}

// depth is set on a mirror without data too, since that can be a source as well.
func (in *Input) depth(previous *Object) string {
	var deepest uint8
	for i := range in.Steps {
		step := &in.Steps[i]
		if step.Source != nil {
			deepest = max(deepest, step.Source.Depth)
		} else if !step.EverListed() && in.isOrigin(step) {
			return previous.Labels[v1alpha1.LabelDepth]
		}
	}
	if deepest == 0 {
		return ""
	}
	return strconv.Itoa(int(deepest))
}
