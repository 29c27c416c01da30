package target

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/config"
)

const recordVersion = 1

// record is the value of v1alpha1.AnnotationTargetRecord. It is a stored format: add fields, and change none.
// Version is 0 for an object that has been handed over, and not yet written.
type record struct {
	Version int `json:"version"`
	// Object is the namespace and name, which tell a target from a copy of it.
	Object       string `json:"object"`
	Installation string `json:"installation,omitempty"`
	// DeclaredBy is the MirrorDefinition, or empty for the platform.
	DeclaredBy string `json:"declaredBy,omitempty"`
	Retain     bool   `json:"retain,omitempty"`
	// Content is the digest of what was last written.
	Content string `json:"content,omitempty"`
	// IsCut is set if hidden keys have been taken from it since.
	IsCut bool `json:"cut,omitempty"`
	// Source is a digest of which objects that came from, and Clusters are those that supplied any.
	Source   string   `json:"source,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	// Binary has the keys that are in the source's binaryData.
	Binary []string `json:"binary,omitempty"`
	// Fields has a digest of the expression of each key.
	Fields map[string]string `json:"fields,omitempty"`
	// Labels has the keys of the entry's, so that they can be told from those that others add.
	Labels []string `json:"labels,omitempty"`
}

func (h *header) record() (r record) {
	err := json.Unmarshal([]byte(h.Annotations[v1alpha1.AnnotationTargetRecord]), &r)
	if r.Version <= recordVersion && (err != nil || r.Object != h.Namespace+"/"+h.Name) {
		return record{}
	}
	return r
}

func (h header) withRecord(r record) header {
	r.Version, r.Object = recordVersion, h.Namespace+"/"+h.Name
	text, _ := json.Marshal(r) // Its types cannot fail.
	h.Annotations = labels.Merge(h.Annotations, labels.Set{v1alpha1.AnnotationTargetRecord: string(text)})
	return h
}

// Owner is the mirror that a target in the same namespace belongs to.
type Owner struct {
	Mirror string
	// DeclaredBy is the MirrorDefinition, or empty for the platform.
	DeclaredBy string
}

// party is an Owner without what does not matter to a claim: a tenant may move a mirror between its definitions.
type party struct {
	mirror   string
	isTenant bool
}

func (o Owner) party() party { return party{o.Mirror, o.DeclaredBy != ""} }

// neverPruned keeps Argo CD and Flux from deleting an object that was theirs before it was handed over.
var neverPruned = map[string]string{
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
	"argocd.argoproj.io/sync-options":    "Prune=false",
	"kustomize.toolkit.fluxcd.io/prune":  "disabled",
}

// marked returns the header as a claim wants it. What others have added stays.
func (h header) marked(c *claim, next record, installation string) header {
	before := h.record()
	next.Installation = cmp.Or(installation, before.Installation)
	next.DeclaredBy, next.Retain = c.DeclaredBy, c.retains()
	next.Labels = slices.Sorted(maps.Keys(c.spec.Target.Labels))

	h.Labels = labels.Merge(h.Labels, labels.Set{v1alpha1.LabelTarget: "true"})
	for _, name := range before.Labels {
		delete(h.Labels, name)
	}
	maps.Copy(h.Labels, c.spec.Target.Labels)
	h.Annotations = labels.Merge(h.Annotations, neverPruned)
	if before.Version == 0 { // It may have been another tool's.
		maps.DeleteFunc(h.Labels, func(name, _ string) bool { return config.IsTrackingLabel(name) })
		delete(h.Annotations, "argocd.argoproj.io/tracking-id")
		delete(h.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	h.Annotations[v1alpha1.AnnotationTargetOf] = c.Mirror
	return h.withRecord(next)
}

func (h *header) hasMarksOf(other *header) bool {
	return maps.Equal(h.Labels, other.Labels) && maps.Equal(h.Annotations, other.Annotations)
}
