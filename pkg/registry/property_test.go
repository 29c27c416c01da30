package registry

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
)

// modelObject is a mirror as the test's own bookkeeping has it.
type modelObject struct{ kind, color, data string }

type model map[string]modelObject

// scenario makes random edits, and remembers the state at each version.
type scenario struct {
	fixture
	random *rand.Rand
	states map[string]model

	namespace string
	byLabel   labels.Selector
	byField   fields.Selector
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newScenario(t *testing.T, seed uint64) *scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &scenario{fixture: newFixture(pick[int64](random, 0, 20<<10, 1<<20)), random: random}
	s.states = map[string]model{s.version(): {}}
	s.namespace = pick(random, "", "", "a", "a-b")
	var err error
	s.byLabel, err = labels.Parse(
		pick(random, "", "", "color=red", "color!=red", "color", "!color", "color in (red,blue),colo!=x"),
	)
	require.NoError(t, err)
	s.byField = fields.ParseSelectorOrDie(
		pick(random, "", "", "metadata.name=m1", "metadata.name!=m1", "metadata.namespace=a",
			"spec.sourceResource.kind=Secret", "spec.sourceResource.namespace="),
	)
	return s
}

func (s *scenario) edit(times int) {
	for range times {
		next := maps.Clone(s.states[s.version()])
		key := pick(s.random, "a", "a-b", "ab") + "/m" + strconv.Itoa(s.random.IntN(4))
		roll := s.random.IntN(20)
		switch {
		case roll == 0:
			s.store.Advance(s.store.Version() + 100)
		case roll < 5:
			s.store.Set(key, nil)
			delete(next, key)
		default:
			object := modelObject{
				pick(s.random, "Secret", "ConfigMap"), pick(s.random, "", "red", "blue"),
				fmt.Sprintf(`{"n":%d}`, s.random.IntN(3)),
			}
			s.put(key, object.kind, object.labels(), object.data)
			next[key] = object
		}
		s.states[s.version()] = next
	}
}

func (o modelObject) labels() labels.Set {
	if o.color == "" {
		return nil
	}
	return labels.Set{"color": o.color, "colors": "red"}
}

// selected is what a client should hold at a version.
func (s *scenario) selected(version string) model {
	want := model{}
	for key, object := range s.states[version] {
		namespace, name := naming.SplitKey(key)
		if (s.namespace == "" || s.namespace == namespace) && s.byLabel.Matches(object.labels()) &&
			s.byField.Matches(
				fields.Set{"metadata.namespace": namespace, "metadata.name": name, "spec.sourceResource.kind": object.kind},
			) {
			want[key] = object
		}
	}
	return want
}

func keyAndModel(mirror *v1alpha1.InputMirror) (string, modelObject) {
	return mirror.Namespace + "/" + mirror.Name, modelObject{
		mirror.Spec.SourceResource.Kind, mirror.Labels["color"], string(mirror.Status.Data.Raw),
	}
}

// pagedList lists with edits between the pages. It returns no version if the list expired.
func (s *scenario) pagedList(ctx context.Context, t *testing.T) (held model, version string) {
	held = model{}
	options := internalversion.ListOptions{
		LabelSelector: s.byLabel,
		FieldSelector: s.byField,
		Limit:         int64(s.random.IntN(4)),
	}
	for {
		response, err := s.List(ctx, &options)
		if apierrors.IsResourceExpired(err) {
			return nil, ""
		}
		require.NoError(t, err)
		page := asClient[v1alpha1.InputMirrorList](t, response)
		for i := range page.Items {
			key, object := keyAndModel(&page.Items[i])
			require.NotContains(t, held, key)
			held[key] = object
		}
		if remaining := page.RemainingItemCount; remaining != nil {
			require.EqualValues(t, len(s.selected(page.ResourceVersion))-len(held), *remaining)
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return held, page.ResourceVersion
		}
		s.edit(s.random.IntN(10))
	}
}

// follow applies some of what a watch has sent. It returns no version if the watch expired.
func (s *scenario) follow(t *testing.T, events <-chan watch.Event, limit int, held model, version string) string {
	for range limit {
		synctest.Wait()
		var event watch.Event
		select {
		case event = <-events:
		default:
			return version
		}
		if event.Type == watch.Error {
			require.True(t, apierrors.IsResourceExpired(apierrors.FromObject(event.Object.(*metav1.Status))))
			return ""
		}
		mirror := asClient[v1alpha1.InputMirror](t, event.Object)
		key, object := keyAndModel(mirror)
		_, had := held[key]
		require.Equal(t, event.Type != watch.Added, had, "%s of %s", event.Type, key)
		held[key] = object
		if event.Type == watch.Deleted {
			delete(held, key)
		}
		before, _ := parseVersion(version)
		after, _ := parseVersion(mirror.ResourceVersion)
		require.Greater(t, after, before)
		version = mirror.ResourceVersion
		require.Equal(t, s.selected(version), held, "at %s", version)
	}
	return version
}

func TestListPlusWatchEqualsTheFinalStateOrEndsInGone(t *testing.T) {
	converged, expired := 0, 0
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			t.Logf("seed %d", seed)
			s := newScenario(t, seed)
			s.edit(s.random.IntN(30))
			ctx := request.WithNamespace(t.Context(), s.namespace)
			held, version := s.pagedList(ctx, t)
			if version != "" {
				require.Equal(t, s.selected(version), held)
			}
			for resumes := s.random.IntN(4); resumes >= 0 && version != ""; resumes-- {
				s.edit(s.random.IntN(20))
				watchCtx, stop := context.WithCancel(ctx)
				events := s.watch(watchCtx, t,
					internalversion.ListOptions{LabelSelector: s.byLabel, FieldSelector: s.byField, ResourceVersion: version})
				s.edit(s.random.IntN(20))
				limit := s.random.IntN(20)
				if resumes == 0 {
					limit = len(s.states)
				}
				version = s.follow(t, events, limit, held, version)
				stop()
			}
			if version == "" {
				expired++
				return
			}
			require.Equal(t, s.selected(s.version()), held)
			converged++
		})
	}
	require.Greater(t, converged, 100)
	require.Greater(t, expired, 10)
}
