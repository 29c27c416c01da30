package registry

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

func requireGone(t *testing.T, events <-chan watch.Event) {
	t.Helper()
	event := <-events
	require.Equal(t, watch.Error, event.Type)
	require.EqualValues(t, http.StatusGone, event.Object.(*metav1.Status).Code)
	_, open := <-events
	require.False(t, open)
}

func TestReadOfAFutureVersionWaitsThreeSeconds(t *testing.T) {
	reads := map[string]func(context.Context, fixture, string) error{
		"get": func(ctx context.Context, f fixture, version string) error {
			_, err := f.Get(request.WithNamespace(ctx, "ns"), "a", &metav1.GetOptions{ResourceVersion: version})
			return err
		},
		"list": func(ctx context.Context, f fixture, version string) error {
			_, err := f.List(ctx, &internalversion.ListOptions{ResourceVersion: version})
			return err
		},
		"streaming list": func(ctx context.Context, f fixture, version string) error {
			w, err := f.Watch(ctx, &internalversion.ListOptions{ResourceVersion: version, SendInitialEvents: new(true)})
			if err != nil {
				return err
			}
			defer w.Stop()
			event := <-w.ResultChan()
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
			return nil
		},
	}
	for name, read := range reads {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, started := newFixture(1<<20), time.Now()
				time.AfterFunc(2*time.Second, func() { f.put("ns/a", "Secret", nil, "{}") })
				require.NoError(t, read(t.Context(), f, strconv.Itoa(firstVersion+1)))
				assert.Equal(t, 2*time.Second, time.Since(started))

				assert.True(t, storage.IsTooLargeResourceVersion(read(t.Context(), f, strconv.Itoa(firstVersion+2))))
				assert.Equal(t, 5*time.Second, time.Since(started))
				assert.True(t, apierrors.IsBadRequest(read(t.Context(), f, "abc")))

				f.gate.refusal = apierrors.NewTooManyRequests("not yet", 1)
				assert.True(t, apierrors.IsTooManyRequests(read(t.Context(), f, "")))
			})
		})
	}
}

func TestAVersionThatTheStoreNeverHadIsGone(t *testing.T) {
	f := newFixture(1 << 20)
	before := f.put("ns/a", "Secret", nil, "{}")
	f.store.Advance(5000)
	f.put("ns/b", "Secret", nil, "{}")

	for _, version := range []string{"999", "1002", "4999"} {
		requireGone(t, f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: version}))
		_, err := f.List(t.Context(),
			&internalversion.ListOptions{ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		assert.True(t, apierrors.IsResourceExpired(err), "list at %s: %v", version, err)
	}
	requireGone(t, f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: "6000"}))

	event := <-f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: before})
	assert.Equal(t, "b", asClient[v1alpha1.InputMirror](t, event.Object).Name, "history that is known crosses terms")
}

func TestBookmarksComeEachMinuteAndBeforeTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, started := newFixture(1<<20), time.Now()
		ctx, cancel := context.WithTimeout(request.WithNamespace(t.Context(), "quiet"), 150*time.Second)
		defer cancel()
		events := f.watch(ctx, t, internalversion.ListOptions{AllowWatchBookmarks: true})
		latest := f.put("busy/a", "Secret", nil, "{}")

		var times []time.Duration
		for event := range events {
			require.Equal(t, watch.Bookmark, event.Type)
			assert.Equal(t, latest, event.Object.(metav1.Object).GetResourceVersion())
			assert.Empty(t, event.Object.(metav1.Object).GetAnnotations())
			table, err := f.ConvertToTable(ctx, event.Object, nil)
			require.NoError(t, err)
			assert.Len(t, table.Rows, 1)
			times = append(times, time.Since(started))
		}
		assert.Equal(t, []time.Duration{time.Minute, 2 * time.Minute, 148 * time.Second}, times)
	})
}

func TestAWatcherThatFallsBehindIsClosedAndSlowsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(10 << 10)
		stalled := f.watch(t.Context(), t, internalversion.ListOptions{})
		prompt := f.watch(t.Context(), t, internalversion.ListOptions{})
		idle := f.watch(request.WithNamespace(t.Context(), "quiet"), t, internalversion.ListOptions{})
		synctest.Wait()
		const edits = 1000
		for i := range edits {
			version := f.put("ns/a", "Secret", nil, `{"n":`+strconv.Itoa(i)+`}`)
			require.Equal(t, version, asClient[v1alpha1.InputMirror](t, (<-prompt).Object).ResourceVersion)
			synctest.Wait()
		}

		require.Equal(t, strconv.Itoa(firstVersion+1), asClient[v1alpha1.InputMirror](t, (<-stalled).Object).ResourceVersion)
		requireGone(t, stalled)

		f.put("quiet/b", "Secret", nil, "{}")
		assert.Equal(t, watch.Added, (<-idle).Type, "changes outside its scope do not leave a watcher behind")
	})
}

func TestHistoryHoldsOneChangeOfStatusOfEveryObject(t *testing.T) {
	f := newFixture(0)
	const mirrors = 2000
	for i := range mirrors {
		f.put("ns/m"+strconv.Itoa(i), "Secret", map[string]string{"synced": "true"}, "{}")
	}
	before := f.version()
	for i := range mirrors {
		f.put("ns/m"+strconv.Itoa(i), "Secret", map[string]string{"synced": "false"}, "{}")
	}
	events := f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: before})
	for range mirrors {
		require.Equal(t, watch.Modified, (<-events).Type)
	}
}

func TestHistoryCountsSharedDataOnce(t *testing.T) {
	f := newFixture(1 << 20)
	setAll := func(fill string) {
		for i := range 100 {
			f.put("ns/m"+strconv.Itoa(i), "Secret", nil, `"`+strings.Repeat(fill, 200<<10)+`"`)
		}
	}
	setAll("a")
	before := f.version()
	setAll("b")
	assert.Equal(t, watch.Modified, (<-f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: before})).Type)
}

func TestAQuietStoreForgetsDeletedData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(1 << 20)
		go f.store.ExpireHistory(t.Context())
		exact := &internalversion.ListOptions{
			ResourceVersion:      f.put("ns/a", "Secret", nil, "{}"),
			ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		}
		f.store.Set("ns/a", nil)
		time.Sleep(5 * time.Minute)
		_, err := f.List(t.Context(), exact)
		require.NoError(t, err)
		time.Sleep(time.Minute)
		_, err = f.List(t.Context(), exact)
		assert.True(t, apierrors.IsResourceExpired(err))
	})
}

func TestWithdrawnDataLeavesTheHistory(t *testing.T) {
	f := newFixture(1 << 20)
	beforeIt := f.version()
	withIt := f.put("ns/a", "Secret", nil, `{"password":"hunter2"}`)
	_, err := f.List(t.Context(), &internalversion.ListOptions{})
	require.NoError(t, err)
	f.store.HideHistory(func(*store.Object) bool { return true })
	f.store.Set("ns/a", nil)

	f.put("ns/b", "Secret", nil, "{}")
	first := <-f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: beforeIt})
	assert.Equal(t, "b", asClient[v1alpha1.InputMirror](t, first.Object).Name, "a watcher that never had it hears nothing")
	_, err = f.List(t.Context(),
		&internalversion.ListOptions{ResourceVersion: withIt, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	assert.True(t, apierrors.IsResourceExpired(err))
	event := <-f.watch(t.Context(), t, internalversion.ListOptions{ResourceVersion: withIt})
	assert.Equal(t, watch.Deleted, event.Type)
	assert.Nil(t, asClient[v1alpha1.InputMirror](t, event.Object).Status.Data)
}

func TestAWatchEndsWithAllThatItsWriterWrote(t *testing.T) {
	f := newFixture(1 << 20)
	events := f.watch(t.Context(), t, internalversion.ListOptions{AllowWatchBookmarks: true})
	for i := range 600 {
		f.put("ns/a", "Secret", nil, `{"n":`+strconv.Itoa(i)+`}`)
	}
	close(f.gate.stopped)
	var all []watch.Event
	for event := range events {
		all = append(all, event)
	}
	require.Len(t, all, 601)
	assert.Equal(t, f.version(), all[600].Object.(metav1.Object).GetResourceVersion())
}

func TestAMissIsNotFoundOnlyIfTheWriterIsSure(t *testing.T) {
	f := newFixture(0)
	_, err := f.Get(t.Context(), "a", &metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
	f.gate.unknown = "cluster east is silent"
	_, err = f.Get(t.Context(), "a", &metav1.GetOptions{})
	assert.True(t, apierrors.IsServiceUnavailable(err))
	assert.ErrorContains(t, err, "cluster east is silent")
}

func TestTablesAndMetadataNeverReadTheData(t *testing.T) {
	f := newFixture(0)
	metadata := metav1.ObjectMeta{Namespace: "ns", Name: "a"}
	f.store.Set(
		"ns/a",
		store.NewObject("ns/a", &metadata, &v1alpha1.InputMirrorSpec{}, &v1alpha1.InputMirrorStatus{},
			payload.New([]byte("not JSON"))),
	)
	response, err := f.List(t.Context(), &internalversion.ListOptions{})
	require.NoError(t, err)
	response.(*list).format = format{view: tableView}
	table := asClient[metav1.Table](t, response)
	assert.Equal(t, "a", table.Rows[0].Cells[0])
	assert.Len(t, table.Rows[0].Cells, len(table.ColumnDefinitions))
	assert.Equal(t, "a", response.(*list).Items[0].GetObjectMeta().GetName())
}
