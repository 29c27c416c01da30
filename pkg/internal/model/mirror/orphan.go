package mirror

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// Orphan returns an inherited mirror as it is shown while its definition is not known: as it was, but unsynced.
func Orphan(previous *Object, now time.Time) *Object {
	compile := payload.Compile
	if previous.Spec.SourceResource.Kind == "Secret" {
		compile = payload.CompileForSecret
	}
	next := &Object{InputMirror: previous.DeepCopy(), Data: compile(previous.Spec.Projection).Redact(previous.Data)}
	next.Fields = previous.Fields
	switch {
	case previous.IsBehind && !previous.Data.IsZero(): // A later version of its definition may have hidden the data.
		next.dropData(now)
	case next.Data != previous.Data:
		next.Status.Revision, next.Status.LastChangeTime = revisionOf(next.Data, next.Fields), new(metav1.NewTime(now))
		next.Labels[v1alpha1.LabelRevision] = next.Status.Revision
	}
	if !next.Spec.DataOnly || next.Data.IsZero() {
		verdict := Verdict{Reason: v1alpha1.ReasonDefinitionInvalid, Message: OrphanMessage}
		next.setVerdict(verdict, verdict.asHealth(), now)
	}
	if next.Spec.Merge != "" && !next.Spec.DataOnly {
		next.Status.Clusters = noneOf(&next.Spec)
	}
	if next.Spec.Target != nil {
		return next.withTargetVerdict(Verdict{Reason: v1alpha1.ReasonPending, Message: OrphanMessage}, previous, now)
	}
	return next
}

// dropData keeps the labels, since selectors need them.
func (o *Object) dropData(now time.Time) {
	o.Data, o.Fields, o.Annotations = payload.Payload{}, payload.Payload{}, nil
	o.Status = v1alpha1.InputMirrorStatus{Conditions: o.Status.Conditions, LastChangeTime: new(metav1.NewTime(now))}
	delete(o.Labels, v1alpha1.LabelRevision)
}

// OrphanMessage explains an Orphan.
const OrphanMessage = "the configuration that declared it is rejected or missing"
