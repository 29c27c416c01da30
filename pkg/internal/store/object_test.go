package store

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func TestAChangeOfStatusSharesTheValues(t *testing.T) {
	s := New(1 << 20)
	set := func(synced metav1.ConditionStatus) *Object {
		metadata := &metav1.ObjectMeta{
			Name:        "a",
			Labels:      map[string]string{v1alpha1.LabelSynced: string(synced)},
			Annotations: map[string]string{"a": "b"},
		}
		status := &v1alpha1.InputMirrorStatus{Revision: "r", Conditions: []metav1.Condition{{Type: "Synced", Status: synced}}}
		s.Set("a", NewObject("a", metadata, &laterSpec{"x"}, status, payload.Payload{}))
		stored := s.Get("a")
		assert.Equal(t, metadata, stored.Metadata())
		assert.Equal(t, *status, Decode[v1alpha1.InputMirror](stored).Status)
		return stored
	}
	before, after := set(metav1.ConditionTrue), set(metav1.ConditionFalse)
	assert.Same(t, unsafe.StringData(before.values), unsafe.StringData(after.values))
	assert.True(t, before.SameButForConditions(after))
	assert.Equal(t, served(after, 1), served(before.WithShape(after.Shape()), 1))
}
