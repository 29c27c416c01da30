package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// laterSpec has a field that this release does not know.
type laterSpec struct {
	Novelty string `json:"novelty"`
}

func served(o *Object, version uint64) []byte {
	return o.AppendMembers([]byte(`{"kind":"InputMirror",`), version)
}

func sample(definition, data string, status v1alpha1.InputMirrorStatus) *Object {
	var shown payload.Payload
	if data != "" {
		shown = payload.New([]byte(data))
	}
	return NewObject("ns/a", &metav1.ObjectMeta{
		Namespace: "ns", Name: "a", Labels: map[string]string{v1alpha1.LabelDefinition: definition},
		Annotations: map[string]string{"a": `,"spec":{"novelty":"x"}`, "spec": `"data":`},
	}, &laterSpec{"x"}, &status, shown)
}

func copyOf(t *testing.T, o *Object, version uint64) *Object {
	t.Helper()
	parsed, err := ParseObject(served(o, version))
	require.NoError(t, err)
	return parsed
}

func TestACopyIsTheSameObject(t *testing.T) {
	for _, status := range []v1alpha1.InputMirrorStatus{{}, {Revision: "r"}} {
		for _, data := range []string{"", "{}", `{"data":{"status":{}},"metadata":{"resourceVersion":"7","name":"b"}}`} {
			original := sample("d", data, status)
			original.version = 7
			assert.Equal(t, original, copyOf(t, original, 7))
		}
	}
	_, err := ParseObject([]byte(`{"metadata":{"name":"a","resourceVersion":"7"},"spec":{},"status":{}}`))
	assert.ErrorContains(t, err, "not laid out")
}

func TestACopyKeepsTheHistorySinceItWasMade(t *testing.T) {
	s := New(1 << 20)
	before := s.Follow(Selection{}, 0)
	_, _, err := before.Read(nil)
	require.NoError(t, err)
	s.Replace([]*Object{copyOf(t, sample("d", `{"n":1}`, v1alpha1.InputMirrorStatus{}), 5)}, 10)
	_, _, err = before.Read(nil)
	require.ErrorIs(t, err, ErrExpired, "a watcher does not skip to the new copy")

	edit := func(data string) Replayed {
		object := copyOf(t, sample("d", data, v1alpha1.InputMirrorStatus{}), 11)
		return Replayed{Event: Event{Type: watch.Modified, Object: object, Version: 11}}
	}
	require.NoError(t, s.Replay(edit(`{"n":2}`)))
	require.Error(t, s.Replay(edit(`{"n":3}`)))
	_, err = s.At(10, "")
	require.NoError(t, err)
}
