package store

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// definedBy returns an object whose data and annotation both hold the value.
func definedBy(definition, key, value string) *Object {
	metadata := &metav1.ObjectMeta{
		Labels: map[string]string{v1alpha1.LabelDefinition: definition}, Annotations: map[string]string{"copied": value},
	}
	metadata.Namespace, metadata.Name = naming.SplitKey(key)
	return NewObject(key, metadata, &laterSpec{}, &v1alpha1.InputMirrorStatus{}, payload.New([]byte(`"`+value+`"`)))
}

func retired(o *Object) bool { return o.Label(v1alpha1.LabelDefinition) == "retired" }

func hideRetired(s *Store) {
	s.HideHistory(retired)
	for more := true; more; {
		more = s.SweepHistory()
	}
}

// everythingShown returns all that lists and watches of a namespace give, from any version.
func everythingShown(t *testing.T, s *Store, namespace string) (text []byte) {
	selection := Select(namespace, nil, nil)
	for version := range s.Version() + 1 {
		if snapshot, err := s.At(version, namespace); err == nil {
			for object := range snapshot.Objects(selection, "") {
				text = object.AppendMembers(text, version)
			}
		}
		if cursor, err := s.Resume(selection, version); err == nil {
			events, _, err := cursor.Read(nil)
			require.NoError(t, err)
			for _, event := range events {
				text = event.Object.AppendMembers(text, version)
			}
			cursor.Close()
		}
	}
	return text
}

func TestNoRequestIsShownWhatARetiredDefinitionShowed(t *testing.T) {
	for seed := range uint64(200) {
		random, s := rand.New(rand.NewPCG(seed, 0)), New(1<<20)
		keys := []string{"a/1", "a/2", "b/1", "b/2"}
		for i := range 20 {
			key := keys[random.IntN(len(keys))]
			s.Set(key, []*Object{
				nil, definedBy("retired", key, fmt.Sprint("hidden", random.IntN(2))), definedBy("kept", key, fmt.Sprint(i)),
			}[random.IntN(3)])
		}
		// The rule may come before or after the changes that take the data away.
		ruleAt := random.IntN(len(keys) + 1)
		for i, key := range append(keys, "none/1") {
			if i == ruleAt {
				hideRetired(s)
			}
			if current := s.Get(key); current != nil && retired(current) {
				s.Set(key, []*Object{nil, definedBy("kept", key, "narrowed")}[random.IntN(2)])
			}
		}
		for _, namespace := range []string{"", "a", "b"} {
			require.NotContains(t, string(everythingShown(t, s, namespace)), "hidden", "seed %d", seed)
		}
		s.Compact(s.Version())
		require.Zero(t, s.log.bytes, "seed %d", seed)
	}
}

func TestWithdrawalSparesOtherNamespacesAndWhatIsStillShown(t *testing.T) {
	s := New(1 << 20)
	s.Set("a/1", definedBy("retired", "a/1", "hidden"))
	s.Set("b/1", definedBy("retired", "b/1", "same"))
	before := s.Version()
	behind := s.Follow(Selection{}, 0)
	hideRetired(s)
	s.Set("a/1", nil)
	s.Set("b/1", definedBy("kept", "b/1", "same"))

	_, err := s.At(before, "a")
	assert.ErrorIs(t, err, ErrExpired)
	_, err = s.At(before, "b")
	assert.NoError(t, err)
	_, _, err = behind.Read(nil)
	assert.ErrorIs(t, err, ErrExpired, "an open watch that had yet to read the data")

	events, _, err := s.Follow(Selection{}, before).Read(nil)
	require.NoError(t, err)
	require.Len(t, events, 2)
	assert.Empty(t, events[0].Object.Metadata().Annotations)
}

func TestALongHistoryIsSweptInParts(t *testing.T) {
	s := New(1 << 24)
	s.Set("a/1", definedBy("retired", "a/1", "hidden"))
	s.Set("a/1", nil)
	for i := range 2 * readBatch {
		s.Set("b/1", definedBy("kept", "b/1", fmt.Sprint(i)))
	}
	s.HideHistory(retired)
	assert.Equal(t, []bool{true, true, false}, []bool{s.SweepHistory(), s.SweepHistory(), s.SweepHistory()})
	_, err := s.At(1, "a")
	assert.ErrorIs(t, err, ErrExpired)
}

// A watcher either keeps a cache that equals a list, or is told to list again.
func TestAWatcherByContentNeverMissesAWithdrawal(t *testing.T) {
	selection := Select("a", nil, fields.ParseSelectorOrDie("status.fields.image=web"))
	var expired, agreed int
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 0)), New(1<<20)
		cursor, cache := s.Follow(selection, 0), sets.New[string]()
		for i := range 8 {
			key, image := fmt.Sprint("a/", random.IntN(2)), []string{"web", "db"}[random.IntN(2)]
			next := definedBy([]string{"retired", "kept"}[random.IntN(2)], key, fmt.Sprint(i))
			s.Set(key, []*Object{nil, next.WithFields(payload.New([]byte(`{"image":"` + image + `"}`)))}[random.IntN(2)])
			if i == 5 {
				hideRetired(s)
			}
			events, _, err := cursor.Read(nil)
			if err != nil {
				expired++
				break
			}
			for _, event := range events {
				if cache.Insert(event.Object.Key()); event.Type == watch.Deleted {
					cache.Delete(event.Object.Key())
				}
			}
			listed := sets.New[string]()
			for object := range s.Current().Objects(selection, "") {
				listed.Insert(object.Key())
			}
			require.Equal(t, listed, cache, "seed %d", seed)
			agreed++
		}
	}
	assert.Greater(t, min(expired, agreed), 20)
}
