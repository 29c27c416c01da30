package mirror

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// Record is what the roster knows of a mirror.
type Record struct {
	*Template
	Source types.NamespacedName
}

// Template is the part of a Record that many share.
type Template struct {
	Digest string
	// Labels are the configured ones.
	Labels map[string]string
	Spec   v1alpha1.InputMirrorSpec
}

// Object returns the mirror without data or conditions.
func (r Record) Object(name types.NamespacedName, now time.Time) *Object {
	m := &v1alpha1.InputMirror{Spec: r.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: name.Namespace, Name: name.Name, UID: UID(v1alpha1.ResourceInputMirrors, name.Namespace, name.Name),
		CreationTimestamp: metav1.NewTime(now), Generation: 1, Labels: map[string]string{},
	}}
	m.Spec.SourceResource.Namespace, m.Spec.SourceResource.Name = r.Source.Namespace, r.Source.Name
	maps.Copy(m.Labels, r.Labels)
	m.Labels[v1alpha1.LabelDefinition] = r.Digest
	recorded := &Object{InputMirror: m}
	recorded.setUnknownLabels("*")
	return recorded
}
