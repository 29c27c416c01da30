package mirror

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// UID derives an object's UID from its name alone. The garbage collector deletes the dependents
// of an owner whose UID changes, so this derivation must never change.
func UID(resource, namespace, name string) types.UID {
	return types.UID(
		uuid.NewSHA1(uuid.NameSpaceURL, []byte(v1alpha1.GroupName+"/"+resource+"/"+namespace+"/"+name)).String(),
	)
}

// noObject must not be changed.
var noObject = &Object{InputMirror: &v1alpha1.InputMirror{}}

func (in *Input) build(spec v1alpha1.InputMirrorSpec, verdict Verdict, shown content) *Object {
	next := &Object{Data: shown.data, Fields: shown.fields, InputMirror: &v1alpha1.InputMirror{Spec: spec}}
	next.ObjectMeta = metav1.ObjectMeta{
		Namespace: in.Name.Namespace, Name: in.Name.Name, CreationTimestamp: metav1.NewTime(in.Now), Generation: 1,
	}
	previous := in.Previous
	if previous == nil {
		next.UID = UID(v1alpha1.ResourceInputMirrors, in.Name.Namespace, in.Name.Name)
		previous = noObject
	} else {
		next.UID, next.CreationTimestamp, next.Generation = previous.UID, previous.CreationTimestamp, previous.Generation
		if !sameSpec(&spec, &previous.Spec) {
			next.Generation++
		}
	}
	in.describeData(next, previous, shown)
	next.Labels = in.labels(next, previous, shown)
	if !in.Entry.DataOnly || shown.data.IsZero() {
		next.Status.Conditions = append(make([]metav1.Condition, 0, 2), previous.Status.Conditions...)
		next.setVerdict(verdict, shown.health, in.Now)
	}
	if !in.Entry.DataOnly {
		next.Status.Clusters = shown.clusters
	}
	if len(in.Entry.Annotations)+len(shown.copied.Annotations) > 0 {
		next.Annotations = map[string]string{}
		maps.Copy(next.Annotations, in.Entry.Annotations)
		maps.Copy(next.Annotations, shown.copied.Annotations)
	}
	if shown.data.IsZero() && keepsLastKnown(verdict.Reason) && !verdict.Absent {
		next.setUnknownLabels(in.labelsThatNeedData()...)
	}
	return next
}

func (in *Input) labelsThatNeedData() []string {
	if len(in.Steps) == 1 || in.Entry.Merge != "" {
		return in.Entry.CopyLabels
	}
	return slices.Concat(in.Entry.CopyLabels, in.Entry.CopyClusterLabels, []string{v1alpha1.LabelCluster})
}

func (o *Object) setUnknownLabels(keys ...string) {
	if len(keys) > 0 {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, v1alpha1.AnnotationUnknownLabels, strings.Join(keys, ","))
	}
}

// describeData keeps the previous description for as long as the data and its cluster are the same,
// so that an edit outside the projection changes nothing.
func (in *Input) describeData(next, previous *Object, shown content) {
	status := &next.Status
	if shown.data != previous.Data || shown.fields != previous.Fields {
		*status = in.describeNew(shown.data, shown.fields, shown.origin)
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
func (in *Input) describeNew(data, fields payload.Payload, origin v1alpha1.Origin) v1alpha1.InputMirrorStatus {
	status := v1alpha1.InputMirrorStatus{LastChangeTime: new(metav1.NewTime(in.Now))}
	if !data.IsZero() {
		status.Revision = revisionOf(data, fields)
	}
	if origin.Cluster != "" {
		status.Origin = &origin
	}
	return status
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
	}
	if step := in.clusterOf(shown); step != nil {
		maps.Copy(labels, step.ClusterLabels)
		labels[v1alpha1.LabelCluster] = naming.LabelValue(step.Cluster.Name)
	}
	if depth := in.depth(previous, shown.depth); depth != "" {
		labels[v1alpha1.LabelDepth] = depth
	}
	return labels
}

// clusterOf returns the step that the data came from, or else the only one that there can be. It may be nil.
func (in *Input) clusterOf(shown content) *Step {
	// A selector may match a second cluster tomorrow.
	spansClusters := in.Entry.Merge != "" && in.Entry.ClusterSelector != nil && !in.Entry.Names.Uses(naming.Cluster)
	for i := range in.Steps {
		if len(in.Steps) == 1 && !spansClusters || in.Steps[i].Cluster.Name == shown.origin.Cluster {
			return &in.Steps[i]
		}
	}
	return nil
}

func (in *Input) showsClusterLabels(previous *Object, shown content) bool {
	step := cmp.Or(in.clusterOf(shown), &Step{})
	return maps.Equal(step.ClusterLabels, labelset.Pick(in.Entry.CopyClusterLabels, labels.Set(previous.Labels).Lookup))
}

// depth is set on a mirror without data too, since that can be a source as well.
func (in *Input) depth(previous *Object, deepest uint8) string {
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
