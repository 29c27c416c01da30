package store

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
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
		if snapshot, err := s.ForNextPage(version, namespace); err == nil {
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
	events, _, err := behind.Read(nil)
	require.NoError(t, err)
	for _, event := range events {
		assert.Equal(t, "b/1", event.Object.Key(), "an open watch that had yet to read the data")
	}

	events, _, err = s.Follow(Selection{}, before).Read(nil)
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
func TestAWatcherWithASelectorNeverMissesAWithdrawal(t *testing.T) {
	byLabel := labels.SelectorFromSet(labels.Set{"app": "web"})
	byContent := fields.ParseSelectorOrDie("status.fields.image=web")
	for name, selection := range map[string]Selection{
		"label": Select("a", byLabel, nil), "content": Select("a", nil, byContent), "both": Select("", byLabel, byContent),
	} {
		t.Run(name, func(t *testing.T) {
			var relists, comparisons int
			for seed := range uint64(300) {
				random, s := rand.New(rand.NewPCG(seed, 0)), New(1<<20)
				cursor, cache := s.Follow(selection, 0), map[string]*Object{}
				for i := range 20 {
					changeAtRandom(s, random, i)
					if random.IntN(2) == 0 { // A watcher that lags reads changes after they were hidden.
						continue
					}
					listed := map[string]*Object{}
					for object := range s.Current().Objects(selection, "") {
						listed[object.Key()] = object
					}
					events, _, err := cursor.Read(nil)
					if err != nil {
						require.ErrorIs(t, err, ErrExpired)
						cursor, cache = s.Follow(selection, s.Version()), listed
						relists++
						continue
					}
					applyEvents(t, cache, events)
					require.Equal(t, textsOf(listed), textsOf(cache), "seed %d", seed)
					comparisons += min(len(listed), 1)
				}
			}
			assert.Greater(t, comparisons, 20)
			assert.Equal(t, name != "label", relists > 0, "only a watcher by content has to list again")
		})
	}
}

func TestALaterPageOutlastsAnyChangeAndItsWatchNeverGoesBack(t *testing.T) {
	var patched, resumed int
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := New([]int64{1 << 20, 1}[seed%2])
		for i := range 10 {
			changeAtRandom(s, random, i)
		}
		first := s.Current()
		s.Keep(first)
		for i := range random.IntN(12) {
			changeAtRandom(s, random, 10+i)
		}
		page, err := s.ForNextPage(first.Version(), "")
		require.NoError(t, err, "seed %d", seed)
		shown := map[string]uint64{}
		for o := range page.Objects(Selection{}, "") {
			shown[o.Key()] = o.Version()
			require.True(t, o == s.Get(o.Key()) || o.Version() <= first.Version() && !retired(o), "seed %d", seed)
		}
		for o := range first.Objects(Selection{}, "") {
			require.True(t, shown[o.Key()] > 0 || s.Get(o.Key()) == nil, "seed %d", seed)
		}
		cursor, err := s.Resume(Selection{}, first.Version())
		if err != nil || page.IsExact() {
			continue
		}
		events, _, err := cursor.Read(nil)
		require.NoError(t, err)
		for _, event := range events {
			require.True(t, event.Type == watch.Deleted || event.Version >= shown[event.Object.Key()], "seed %d", seed)
		}
		patched, resumed = patched+1, resumed+min(len(events), 1)
	}
	assert.Greater(t, min(patched, resumed), 20)
}

func TestAPageOfAVersionThatHasGrownOldIsRefused(t *testing.T) {
	s := New(1 << 20)
	for i := range 3 {
		s.Set("a/1", definedBy("kept", "a/1", fmt.Sprint(i)))
	}
	s.Compact(2)
	for version, want := range map[uint64]error{1: ErrExpired, 2: nil, 4: ErrExpired} {
		_, err := s.ForNextPage(version, "")
		assert.Equal(t, want, err, version)
	}
}

func applyEvents(t *testing.T, cache map[string]*Object, events []Event) {
	for _, event := range events {
		key := event.Object.Key()
		require.Equal(t, cache[key] == nil, event.Type == watch.Added, key)
		cache[key] = event.Object
		if event.Type == watch.Deleted {
			delete(cache, key)
		}
	}
}

// changeAtRandom retires a definition at the tenth step, and replaces its objects after that.
func changeAtRandom(s *Store, random *rand.Rand, step int) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if step == 10 {
		hideRetired(s)
	}
	key, definition := pick("a/1", "a/2", "b/1"), pick("retired", "kept")
	if step >= 10 {
		definition = "kept"
	}
	if random.IntN(4) == 0 {
		s.Set(key, nil)
		return
	}
	metadata := &metav1.ObjectMeta{Labels: labels.Set{v1alpha1.LabelDefinition: definition, "app": pick("web", "db")}}
	metadata.Namespace, metadata.Name = naming.SplitKey(key)
	next := NewObject(key, metadata, &laterSpec{}, &v1alpha1.InputMirrorStatus{}, payload.New(fmt.Append(nil, step)))
	s.Set(key, next.WithFields(payload.New([]byte(`{"image":"`+pick("web", "db")+`"}`))))
}

func textsOf(objects map[string]*Object) map[string]string {
	texts := map[string]string{}
	for key, object := range objects {
		texts[key] = string(object.AppendMembers(nil, 1))
	}
	return texts
}

func TestACopySendsNothingSweptInADeletion(t *testing.T) {
	s := New(1 << 20)
	s.Set("a/1", definedBy("retired", "a/1", "hidden"))
	behind := s.Follow(Select("a", labels.SelectorFromSet(labels.Set{v1alpha1.LabelDefinition: "retired"}), nil), 1)
	s.Set("a/1", definedBy("kept", "a/1", "narrowed"))
	require.NoError(t, s.Replay(Replayed{Event: Event{Type: watch.Bookmark, Version: 3, Withdraws: true}}))
	events, _, err := behind.Read(nil)
	require.NoError(t, err)
	require.Len(t, events, 1)
	assert.NotContains(t, string(events[0].Object.AppendMembers(nil, 1)), "hidden")
}

func TestReadersFromBeforeAFailoverListAgainForWhatIsWithdrawn(t *testing.T) {
	s := New(1 << 20)
	s.Set("a/1", definedBy("retired", "a/1", "hidden"))
	s.Advance(100)
	hideRetired(s)
	s.Set("a/1", definedBy("kept", "a/1", "narrowed"))
	_, err := s.ForNextPage(1, "")
	assert.ErrorIs(t, err, ErrExpired)
	_, _, err = s.Follow(Selection{}, 0).Read(nil)
	assert.ErrorIs(t, err, ErrExpired)
	_, err = s.ForNextPage(100, "")
	assert.NoError(t, err)
}
