package target

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
)

// This file is about the labels and annotations that say whose an object is.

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

// marked returns the header as a claim wants it. What others have added stays.
func (h header) marked(c *claim, next record) header {
	before := h.record()
	next.Labels = slices.Sorted(maps.Keys(c.spec.Target.Labels))
	next.Annotations = slices.Sorted(maps.Keys(c.spec.Target.Annotations))
	h.Labels = labels.Merge(h.Labels, labels.Set{v1alpha1.LabelTarget: "true"})
	h.Annotations = labels.Merge(h.Annotations, config.NeverPruned)
	for _, name := range before.Annotations {
		delete(h.Annotations, name)
	}
	for _, name := range before.Labels {
		delete(h.Labels, name)
	}
	if before.Version == 0 {
		maps.DeleteFunc(h.Labels, func(name, _ string) bool { return config.IsTrackingLabel(name) })
	}
	// It may have been another tool's meanwhile.
	if before.Picked == nil || before.Entry != next.Entry {
		h.disown()
	}
	maps.Copy(h.Labels, c.spec.Target.Labels)
	maps.Copy(h.Annotations, c.spec.Target.Annotations)
	h.Annotations[v1alpha1.AnnotationTargetOf] = c.Mirror
	return h.withRecord(next)
}

// disown changes the maps of the header.
func (h *header) disown() {
	h.OwnerReferences = nil
	if h.Annotations[config.HelmRelease] != "" {
		h.Annotations[config.HelmPolicy] = "keep" // Helm deletes by the names in its release.
	}
	for _, name := range config.OwnershipKeys {
		delete(h.Labels, name)
		delete(h.Annotations, name)
	}
}

func (h *header) hasMarksOf(other *header) bool {
	return maps.Equal(h.Labels, other.Labels) && maps.Equal(h.Annotations, other.Annotations)
}

// keepsOwnMarksOf reports whether the host has stored the server's labels and annotations as they were sent.
func (h *header) keepsOwnMarksOf(sent *header) bool {
	differ := func(a, b map[string]string, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return a[name] != b[name] })
	}
	return !differ(h.Labels, sent.Labels, append(sent.record().Labels, v1alpha1.LabelTarget)...) &&
		!differ(h.Annotations, sent.Annotations, v1alpha1.AnnotationTargetOf, v1alpha1.AnnotationTargetRecord) &&
		!differ(h.Annotations, sent.Annotations, sent.record().Annotations...) &&
		!differ(h.Annotations, sent.Annotations, slices.Collect(maps.Keys(config.NeverPruned))...)
}
