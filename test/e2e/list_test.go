package e2e

import (
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestReadsHonourResourceVersions(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("a", "b")
	old := e.list(metav1.ListOptions{})
	east.setValue("a", "edited")
	e.awaitValue("a", "edited")
	current := e.list(metav1.ListOptions{})

	t.Run("current state", func(t *testing.T) {
		for _, rv := range []string{"", "0", old.ResourceVersion, current.ResourceVersion} {
			object, err := e.mirrors().Get(t.Context(), "a", metav1.GetOptions{ResourceVersion: rv})
			require.NoError(t, err)
			assert.Equal(t, "edited", valueOf(t, typed[v1alpha1.InputMirror](t, object)), "get at %q", rv)
			assert.Equal(t, current, e.in(t).list(metav1.ListOptions{ResourceVersion: rv}), "list at %q", rv)
		}
		assert.Equal(t, current, e.in(t).list(notOlderThan(old.ResourceVersion)))
	})
	t.Run("earlier snapshot", func(t *testing.T) {
		assert.Equal(t, old, e.in(t).list(exactly(old.ResourceVersion)))
		assert.Equal(t, old, e.in(t).list(metav1.ListOptions{ResourceVersion: old.ResourceVersion, Limit: 10}))
	})
	t.Run("snapshot that the server never had", func(t *testing.T) {
		_, err := e.mirrors().List(t.Context(), exactly("1"))
		requireStatus(t, http.StatusGone, err)
		_, err = e.mirrors().List(t.Context(), metav1.ListOptions{ResourceVersion: "1", Limit: 10})
		requireStatus(t, http.StatusGone, err)
	})
	t.Run("an empty list has a version", func(t *testing.T) {
		empty := e.in(t).list(metav1.ListOptions{LabelSelector: "no=match"})
		assert.Empty(t, empty.Items)
		assert.Equal(t, current.ResourceVersion, empty.ResourceVersion)
	})
	t.Run("unparsable version", func(t *testing.T) {
		for _, suffix := range []string{"/a?resourceVersion=x", "?resourceVersion=x", "?resourceVersion=x&watch=true"} {
			assert.Equal(t, http.StatusBadRequest, send(t, e.host.Admin, request{path: e.mirrorsPath() + suffix}).code, suffix)
		}
	})
	t.Run("unknown name", func(t *testing.T) {
		_, err := e.mirrors().Get(t.Context(), "unknown", metav1.GetOptions{})
		requireStatus(t, http.StatusNotFound, err)
	})
	t.Run("version that never comes", func(t *testing.T) {
		query := "?resourceVersion=" + versionAfter(t, current.ResourceVersion, 1000)
		for name, suffix := range map[string]string{
			"get":               "/a" + query,
			"list":              query,
			"list NotOlderThan": query + "&resourceVersionMatch=NotOlderThan",
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel() // each waits three seconds
				answer := send(t, e.host.Admin, request{path: e.mirrorsPath() + suffix}).require(t, http.StatusGatewayTimeout)
				err := apierrors.FromObject(decode[metav1.Status](t, answer.body))
				assert.True(t, apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge), "%s", answer.body)
			})
		}
	})
}

func TestReadsWaitForAVersionThatIsAboutToCome(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("a")
	next := versionAfter(t, e.list(metav1.ListOptions{}).ResourceVersion, 1)

	var (
		reads                     sync.WaitGroup
		object                    *unstructured.Unstructured
		list                      *unstructured.UnstructuredList
		stream                    watch.Interface
		getErr, listErr, watchErr error
	)
	reads.Go(func() { object, getErr = e.mirrors().Get(t.Context(), "a", metav1.GetOptions{ResourceVersion: next}) })
	reads.Go(func() { list, listErr = e.mirrors().List(t.Context(), notOlderThan(next)) })
	reads.Go(func() { stream, watchErr = e.mirrors().Watch(t.Context(), streamingList(next)) })
	// A round trip gives the reads a head start; in either order they must see the edit.
	assert.Equal(t, "initial", valueOf(t, e.get("a")))
	east.setValue("a", "edited")
	reads.Wait()

	require.NoError(t, errors.Join(getErr, listErr, watchErr))
	assert.Equal(t, "edited", valueOf(t, typed[v1alpha1.InputMirror](t, object)))
	assert.Equal(t, "edited", valueOf(t, &typed[v1alpha1.InputMirrorList](t, list).Items[0]))
	assert.Equal(t, "edited", valueOf(t, newWatcher(t, stream).expect(watch.Added, "a")))
}

func TestPagesComeFromOneSnapshot(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("e", "d", "c", "b", "a")

	first := e.list(metav1.ListOptions{Limit: 2})
	east.setValue("d", "edited")
	e.awaitValue("d", "edited")
	second := e.list(metav1.ListOptions{Limit: 2, Continue: first.Continue})
	last := e.list(metav1.ListOptions{Limit: 2, Continue: second.Continue})

	assert.Equal(t, []string{"a", "b"}, namesOf(first))
	require.Equal(t, []string{"c", "d"}, namesOf(second))
	assert.Equal(t, []string{"e"}, namesOf(last))
	assert.Empty(t, last.Continue)
	assert.Equal(t, "initial", valueOf(t, &second.Items[1]))
	assert.Equal(t, first.ResourceVersion, second.ResourceVersion)
	assert.Equal(t, first.ResourceVersion, last.ResourceVersion)

	_, err := e.mirrors().List(t.Context(), metav1.ListOptions{Limit: 2, Continue: "not-a-token"})
	requireStatus(t, http.StatusBadRequest, err)
}

func TestSelectorsFilterLists(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "initial")
	renamed := east.mirrorOf("v1", "Service", "b")
	renamed.Source.Namespace, renamed.Source.Name = "elsewhere", "original"
	e.start(east.configMapMirror("a").withLabels(map[string]string{"app": "web"}), renamed)
	a := e.awaitValue("a", "initial")

	for selector, want := range map[string][]string{
		"app=web":                       {"a"},
		"!app":                          {"b"},
		v1alpha1.LabelSynced + "=false": {"b"},
		v1alpha1.LabelCluster + "=east": {"a", "b"},
		v1alpha1.LabelRevision + "!=" + a.Status.Revision: {"b"},
	} {
		assert.Equal(t, want, namesOf(e.list(metav1.ListOptions{LabelSelector: selector})), selector)
	}
	for selector, want := range map[string][]string{
		"metadata.name=a":                         {"a"},
		"metadata.name!=a":                        {"b"},
		"metadata.namespace=" + e.namespace:       {"a", "b"},
		"metadata.namespace=other":                nil,
		"spec.sourceResource.kind=ConfigMap":      {"a"},
		"spec.sourceResource.namespace=elsewhere": {"b"},
		"spec.sourceResource.name=original":       {"b"},
	} {
		assert.Equal(t, want, namesOf(e.list(metav1.ListOptions{FieldSelector: selector})), selector)
	}
	_, err := e.mirrors().List(t.Context(), metav1.ListOptions{FieldSelector: "status.revision=x"})
	requireStatus(t, http.StatusBadRequest, err)
}

func exactly(resourceVersion string) metav1.ListOptions {
	return metav1.ListOptions{ResourceVersion: resourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
}

func notOlderThan(resourceVersion string) metav1.ListOptions {
	return metav1.ListOptions{
		ResourceVersion:      resourceVersion,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
}
