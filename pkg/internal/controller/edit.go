package controller

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/store"
)

// applyEdit does what reconcile would for the commonest change, without decoding and encoding the whole mirror.
// It reports whether that is the change. A watch whose state has changed needs reconcile all the same.
func (c *Controller) applyEdit(m *member) bool {
	if m.basis == nil || c.literal[m.key] != nil && c.templated[m.key] != nil {
		return false
	}
	edit, ok := mirror.OnlyDataChanges(c.inputOf(m), m.tally.Cluster, m.basis)
	if !ok {
		return false
	}
	m.basis = edit.Source
	if stored := c.stores.Mirrors.Get(m.key); edit.Data != stored.Data() {
		c.stores.Mirrors.Set(m.key, store.Revise(stored, v1alpha1.LabelRevision, edit.Status.Revision, &edit.Status, edit.Data))
	}
	return true
}
