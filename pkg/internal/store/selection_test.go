package store

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func TestEncodedLabelsReadLikeAMap(t *testing.T) {
	words, random := []string{"a", "aa", "ab", "ba", "a.b/a", "b", "labels"}, rand.New(rand.NewPCG(1, 0))
	for range 500 {
		labels := map[string]string{}
		for range random.IntN(5) {
			labels[words[random.IntN(len(words))]] = []string{"", "a", "aa", "b"}[random.IntN(4)]
		}
		metadata := &metav1.ObjectMeta{Name: "a", Labels: labels, Annotations: map[string]string{"b": `"labels":{"a":"x"}`}}
		object := NewObject("a", metadata, &struct{}{}, &struct{}{}, payload.Payload{})
		for _, key := range words {
			want, wantFound := labels[key]
			got, found := (*objectLabels)(object).Lookup(key)
			require.Equal(t, wantFound, found, "%s in %v", key, labels)
			require.Equal(t, want, got, "%s in %v", key, labels)
		}
	}
}

func TestASnapshotYieldsExactlyWhatTheSelectorsMatch(t *testing.T) {
	type spec struct {
		Source string `json:"source,omitempty"`
	}
	random := rand.New(rand.NewPCG(2, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	namespace := func() string { return pick("a", "a-b", "a0", "b") }
	name := func() string { return pick("a", "b", "c", "ab", "a.b") }
	source := func() string { return pick("", "a", "ba", "system:<x>&\u2028\"", "é") }
	value := func() string { return pick("", "a", "b") }

	objects, labelsOf, fieldsOf := New(0), map[string]labels.Set{}, map[string]fields.Set{}
	for range 30 {
		metadata := &metav1.ObjectMeta{
			Namespace: namespace(),
			Name:      name(),
			Labels:    map[string]string{pick("x", "y"): value(), pick("y", "z"): value()},
		}
		key, content := naming.Key(metadata.Namespace, metadata.Name), &spec{source()}
		objects.Set(key, NewObject(key, metadata, content, &struct{}{}, payload.Payload{}))
		labelsOf[key] = metadata.Labels
		fieldsOf[key] = fields.Set{
			"metadata.namespace": metadata.Namespace,
			"metadata.name":      metadata.Name,
			"spec.source":        content.Source,
		}
	}

	matches := 0
	for range 5000 {
		label := func() string {
			return pick("x", "y", "z") + pick("", "="+value(), "=="+value(), "!="+value(), " in (a)", " in (a,b)", " notin (a)")
		}
		field := func() string {
			operator := pick("=", "==", "!=")
			return pick("metadata.name"+operator+name(), "metadata.namespace"+operator+namespace(),
				"spec.source"+operator+source())
		}
		byLabel, err := labels.Parse(pick("", label(), label()+","+label()))
		require.NoError(t, err)
		byField := fields.ParseSelectorOrDie(pick("", field(), field()+","+field()))
		within, from := pick("", namespace()), pick("", naming.Key(namespace(), name()))

		var want, got []string
		for _, key := range slices.Sorted(maps.Keys(labelsOf)) {
			if key >= from && (within == "" || within == fieldsOf[key]["metadata.namespace"]) &&
				byLabel.Matches(labelsOf[key]) &&
				byField.Matches(fieldsOf[key]) {
				want = append(want, key)
			}
		}
		for object := range objects.Current().Objects(Select(within, byLabel, byField), from) {
			got = append(got, object.Key())
		}
		require.Equal(t, want, got, "labels %q and fields %q, in %q from %q", byLabel, byField, within, from)
		matches += len(want)
	}
	require.Greater(t, matches, 5000)
}
