package mirror

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
)

// Orphan returns an inherited mirror as it is shown while its definition is not known: as it was, but unsynced.
func Orphan(previous *Object, now time.Time) *Object {
	compile := payload.Compile
	if previous.Spec.SourceResource.Kind == "Secret" {
		compile = payload.CompileForSecret
	}
	next := &Object{InputMirror: previous.DeepCopy(), Data: compile(previous.Spec.Projection).Redact(previous.Data)}
	next.Fields = previous.Fields
	if next.Data != previous.Data {
		next.Status.Revision, next.Status.LastChangeTime = revisionOf(next.Data, next.Fields), new(metav1.NewTime(now))
		next.Labels[v1alpha1.LabelRevision] = next.Status.Revision
	}
	if !next.Spec.DataOnly || next.Data.IsZero() {
		next.setVerdict(Verdict{Reason: v1alpha1.ReasonDefinitionInvalid, Message: OrphanMessage}, Verdict{}, now)
	}
	return next
}

// OrphanMessage explains an Orphan.
const OrphanMessage = "the configuration that declared it is rejected or missing"
