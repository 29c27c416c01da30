package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

func TestABadListIsNeverTakenForAnEmptyOne(t *testing.T) {
	elsewhere := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }),
	)
	defer elsewhere.Close()
	whole := listOf(configMap("a", ""), configMap("b", ""))
	for name, test := range map[string]struct {
		list http.HandlerFunc
		want source.Fault
	}{
		"truncated":              {answer(whole[:len(whole)-10]), cluster.NoAnswer},
		"no body":                {answer(""), cluster.NoAnswer},
		"a login page":           {answer("<html>"), errNotKubernetes},
		"other JSON":             {answer(`{"ok":true}`), errNotKubernetes},
		"no version and no kind": {answer(`{"items":[]}`), errNoKindOrVersion},
		"one object":             {answer(configMap("a", "")), errNotKubernetes},
		"items in an object":     {answer(`{"metadata":{"resourceVersion":"1"},"items":{}}`), errNotKubernetes},
		"an item of no object":   {answer(listOf("1")), errNotKubernetes},
		"an item with no name":   {answer(listOf(`{"a":1}`)), errNotKubernetes},
		"the same page always": {
			answer(`{"metadata":{"resourceVersion":"1","continue":"x"},"items":[]}`), errNotKubernetes,
		},
		"a redirect": {
			http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP, source.Unreachable("the server answered HTTP 302"),
		},
		"an error with a body": {
			func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "private", http.StatusBadGateway) },
			source.Unreachable("the server answered HTTP 502"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := (&fakeRemote{list: test.list}).connect(t, DefaultOptions)
			assert.Equal(t, source.State{Fault: test.want}, firstState(t, c, everyConfigMap))
		})
	}
}

func TestAListIsReadToItsLastPage(t *testing.T) {
	c := (&fakeRemote{list: func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"":  `{"items":[` + configMap("a", "") + `],"metadata":{"resourceVersion":"1","continue":"2"}}`,
			"2": `{"items":null,"metadata":{"resourceVersion":"1","continue":"3"}}`,
			"3": listOf(configMap("b", "")),
		}[r.URL.Query().Get("continue")])
	}}).connect(t, DefaultOptions)
	require.True(t, firstState(t, c, everyConfigMap).Live())
	objects, _ := c.List(everyConfigMap, whole.ID)
	assert.Len(t, objects, 2)
}

func TestEachLimitIsRefusedByName(t *testing.T) {
	options := DefaultOptions
	options.MaxObjectBytes, options.MaxCacheBytes = 1000, 2000
	read := func(items ...string) *Cluster {
		c := (&fakeRemote{list: answer(listOf(items...))}).connect(t, options)
		firstState(t, c, everyConfigMap)
		return c
	}
	sized := func(name string, size int) string { return configMap(name, strings.Repeat("x", size)) }
	assertRefused := func(fault source.Fault, flag string) {
		t.Helper()
		assert.Equal(t, v1alpha1.ReasonLimitExceeded, fault.Reason)
		assert.Contains(t, fault.Cause, flag)
	}

	c := read(sized("large", 1000), sized("small", 1))
	assertRefused(c.Observe(everyConfigMap, whole.ID, inApps("large")).Fault, "--max-object-bytes")
	assert.True(t, c.Observe(everyConfigMap, whole.ID, inApps("small")).Live())
	assertRefused(stateOf(read(sized("huge", oversizeRoom+1000)), everyConfigMap).Fault, "--max-object-bytes")
	assertRefused(stateOf(read(sized("a", 800), sized("b", 800), sized("c", 800)), everyConfigMap).Fault,
		"--max-cluster-cache-bytes")
}

func streamOf(body string) *stream {
	s := &stream{body: io.NopCloser(iotest.OneByteReader(strings.NewReader(body))), contact: new(instant)}
	s.startDecoding(&payload.Scanner{MaxBytes: 1000}, 1000, newGates().forCluster())
	return s
}

func ignoreEvent(watch.EventType, *payload.Object) error { return nil }

func TestAWatchGoesOnAfterALargeObject(t *testing.T) {
	sizes := slices.Concat([]int{1, 4 * largeObjectBytes, 2}, slices.Repeat([]int{2 * maxIdleBufferBytes}, 20),
		[]int{2 * largeObjectBytes, 2 * largeObjectBytes, 3})
	var all string
	var each []io.Reader
	for _, size := range sizes {
		event := `{"type":"ADDED","object":` + configMap("a", strings.Repeat("x", size)) + "}\n"
		all, each = all+event, append(each, strings.NewReader(event))
	}
	bodies := map[string]io.Reader{"at once": strings.NewReader(all), "one by one": io.MultiReader(each...)}
	for name, body := range bodies {
		s := &stream{ctx: t.Context(), body: io.NopCloser(body), contact: new(instant)}
		s.startDecoding(&payload.Scanner{MaxBytes: 1 << 20}, 1<<20, newGates().forCluster())
		for _, size := range sizes {
			require.NoError(t, s.readEvent(func(_ watch.EventType, object *payload.Object) error {
				assert.Equal(t, len(configMap("a", ""))+size, object.Bytes, name)
				return nil
			}), name)
			assert.Empty(t, s.gates.largeObjects.slots)
		}
		assert.False(t, s.hasGrown, "an idle watch keeps a large buffer")
		assert.ErrorIs(t, s.readEvent(ignoreEvent), io.EOF)
	}
}

func TestLongListsTakeTurnsAndAStalledOneLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newGates()
		open := func(cluster *gates, body io.Reader) *stream {
			s := &stream{ctx: t.Context(), body: io.NopCloser(body), contact: new(instant), nextTurnAt: longListBytes}
			s.startDecoding(&payload.Scanner{MaxBytes: 1 << 20}, 1<<20, cluster)
			return s
		}
		listOf := func(items int) string {
			return `{"kind":"List","items":[` + strings.Repeat(configMap("a", strings.Repeat("x", 1000))+",", items)
		}
		timeToRead := func(items int) time.Duration {
			began := time.Now()
			_, err := open(shared.forCluster(), strings.NewReader(listOf(items)+configMap("a", "")+"]}")).readList(
				func(*payload.Object) error { return nil })
			require.NoError(t, err)
			return time.Since(began)
		}
		stalled, resume := io.Pipe()
		defer resume.Close()
		slowCluster := shared.forCluster()
		for range 20 * cap(shared.longLists.slots) {
			go func() {
				_, _ = open(slowCluster, io.MultiReader(strings.NewReader(listOf(200)), stalled)).readList(
					func(*payload.Object) error { return nil })
			}()
		}
		synctest.Wait()
		assert.Zero(t, timeToRead(2))
		assert.Contains(t, []time.Duration{longListTurn, 2 * longListTurn}, timeToRead(200))
		time.Sleep(time.Minute)
	})
}

func TestAWatchEndsCleanlyOnlyBetweenEvents(t *testing.T) {
	event := `{"object":` + configMap("a", "") + `,"type":"DELETED"}`
	for cut := range len(event) {
		s := streamOf(event + "\n" + event[:cut])
		var got string
		require.NoError(t, s.readEvent(func(eventType watch.EventType, object *payload.Object) error {
			got = string(eventType) + " " + object.String()
			return nil
		}))
		require.Equal(t, "DELETED apps/a", got)

		want := io.ErrUnexpectedEOF
		if cut == 0 {
			want = io.EOF
		}
		require.ErrorIs(t, s.readEvent(ignoreEvent), want, "after %s", event[:cut])
	}
}

func TestTheSizeLimitIsForEachObjectOfAStream(t *testing.T) {
	const objects = 5
	object := configMap("a", strings.Repeat("x", 700))
	read := 0
	_, err := streamOf(listOf(slices.Repeat([]string{object}, objects)...)).readList(func(*payload.Object) error {
		read++
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, objects, read)

	events := streamOf(strings.Repeat(`{"type":"ADDED","object":`+object+"}\n", objects))
	for range objects {
		require.NoError(t, events.readEvent(ignoreEvent))
	}
}

func TestWhatIsNoEventEndsAWatch(t *testing.T) {
	for body, want := range map[string]error{
		"<html>": errNotKubernetes,
		"[]":     errNotKubernetes,
		`{"type":"OTHER","object":` + configMap("a", "") + `}`:                        errNotKubernetes,
		`{"type":"ADDED","object":` + configMap("a", strings.Repeat("x", 1000)) + `}`: errValueTooLarge,
		`{"type":"ADDED","object":{"a":[` + strings.Repeat("1,", 500) + `1]}}`:        errValueTooLarge,
	} {
		assert.ErrorIs(t, streamOf(body).readEvent(ignoreEvent), want, "%.30s", body)
	}
}
