package listwatch

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func configMap(name, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"namespace":"apps"},"data":{"value":%q}}`, name, value)
}

func listOf(items ...string) string {
	return `{"metadata":{"resourceVersion":"1"},"items":[` + strings.Join(items, ",") + `]}`
}

func streamOf(body string) *stream {
	s := &stream{body: io.NopCloser(iotest.OneByteReader(strings.NewReader(body))), ctx: context.Background()}
	s.connection = &Connection{schedulers: NewSchedulers()}
	s.startDecoding(&payload.Scanner{MaxBytes: 1000}, 1000, func() share.Party { return share.Platform })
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
		s := &stream{ctx: t.Context(), body: io.NopCloser(body)}
		s.connection = &Connection{schedulers: NewSchedulers()}
		s.startDecoding(&payload.Scanner{MaxBytes: 1 << 20}, 1<<20, func() share.Party { return share.Platform })
		for _, size := range sizes {
			require.NoError(t, s.readEvent(func(_ watch.EventType, object *payload.Object) error {
				assert.Equal(t, len(configMap("a", ""))+size, object.Bytes, name)
				return nil
			}), name)
			assert.Zero(t, s.streamTurns)
		}
		assert.False(t, s.hasGrown, "an idle watch keeps a large buffer")
		assert.ErrorIs(t, s.readEvent(ignoreEvent), io.EOF)
	}
}

func TestLongListsTakeTurnsAndAStalledOneLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := NewSchedulers()
		open := func(cluster string, body io.Reader) *stream {
			s := &stream{ctx: t.Context(), body: io.NopCloser(body), nextTurnAt: longListBytes}
			s.connection = &Connection{schedulers: shared, id: cluster}
			s.startDecoding(&payload.Scanner{MaxBytes: 1 << 20}, 1<<20, func() share.Party { return share.Platform })
			return s
		}
		listOf := func(items int) string {
			return `{"kind":"List","items":[` + strings.Repeat(configMap("a", strings.Repeat("x", 1000))+",", items)
		}
		timeToRead := func(items int) time.Duration {
			began := time.Now()
			_, err := open("quick", strings.NewReader(listOf(items)+configMap("a", "")+"]}")).readList(
				func(*payload.Object) error { return nil })
			require.NoError(t, err)
			return time.Since(began)
		}
		stalled, resume := io.Pipe()
		defer resume.Close()
		for range 20 * runtime.GOMAXPROCS(0) {
			go func() {
				_, _ = open("slow", io.MultiReader(strings.NewReader(listOf(200)), stalled)).readList(
					func(*payload.Object) error { return nil })
			}()
		}
		synctest.Wait()
		assert.Zero(t, timeToRead(2))
		assert.Contains(t, []time.Duration{longListSlice, 2 * longListSlice}, timeToRead(200))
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
		"<html>": ErrNotKubernetes,
		"[]":     ErrNotKubernetes,
		`{"type":"OTHER","object":` + configMap("a", "") + `}`:                        ErrNotKubernetes,
		`{"type":"ADDED","object":` + configMap("a", strings.Repeat("x", 1000)) + `}`: errValueTooLarge,
		`{"type":"ADDED","object":{"a":[` + strings.Repeat("1,", 500) + `1]}}`:        errValueTooLarge,
	} {
		assert.ErrorIs(t, streamOf(body).readEvent(ignoreEvent), want, "%.30s", body)
	}
}
