package target

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const recordVersion = 1

// record is the value of v1alpha1.AnnotationTargetRecord. It is a stored format: add fields, and change none.
// Version is 0 for an object that has been handed over, and not yet written.
type record struct {
	Version      int    `json:"version"`
	Installation string `json:"installation,omitempty"`
	// DeclaredBy is the MirrorDefinition, or empty for the platform.
	DeclaredBy string `json:"declaredBy,omitempty"`
	Retain     bool   `json:"retain,omitempty"`
	// Content is the digest of what was last written.
	Content string `json:"content,omitempty"`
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
	if json.Unmarshal([]byte(h.Annotations[v1alpha1.AnnotationTargetRecord]), &r) != nil && r.Version <= recordVersion {
		return record{}
	}
	return r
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
	next.Version, next.Installation = recordVersion, cmp.Or(installation, before.Installation)
	next.DeclaredBy, next.Retain = c.DeclaredBy, c.retains()
	next.Labels = slices.Sorted(maps.Keys(c.spec.Target.Labels))
	text, _ := json.Marshal(next) // Its types cannot fail.

	h.Labels = labels.Merge(h.Labels, labels.Set{v1alpha1.LabelTarget: "true"})
	for _, name := range before.Labels {
		delete(h.Labels, name)
	}
	maps.Copy(h.Labels, c.spec.Target.Labels)
	h.Annotations = labels.Merge(neverPruned, h.Annotations)
	h.Annotations[v1alpha1.AnnotationTargetOf], h.Annotations[v1alpha1.AnnotationTargetRecord] = c.Mirror, string(text)
	return h
}

func (h *header) hasMarksOf(other *header) bool {
	return maps.Equal(h.Labels, other.Labels) && maps.Equal(h.Annotations, other.Annotations)
}
