package remote

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

// content is what a cluster holds in the namespace "apps".
type content struct {
	uid     string
	version int
	objects map[string]int // their versions
}

func (c content) clone() content {
	c.objects = maps.Clone(c.objects)
	return c
}

// memoryRemote is an API server without sockets, for the clock of synctest. Like a real one, it resumes a watch
// from any version in silence.
type memoryRemote struct {
	// padding is the size of each object's data, which a list of metadata leaves out.
	padding int
	// hidesCount leaves out remainingItemCount, as a list with a selector does.
	hidesCount bool

	// mu guards the fields below.
	mu sync.Mutex
	content
	events  []memoryEvent
	changed notify.Broadcast
	// cuts rises to end the open watches.
	cuts int
	// lists counts those of whole objects, and sent the bytes of all answers.
	lists, sent int
}

type memoryEvent struct {
	version    int
	name, text string
}

func newMemoryRemote(objects int) *memoryRemote {
	m := &memoryRemote{content: content{uid: "first", objects: map[string]int{}}}
	for i := range objects {
		m.version++
		m.objects[nameOf(i)] = m.version
	}
	return m
}

func nameOf(i int) string { return fmt.Sprintf("o-%05d", i) }

func (m *memoryRemote) connect(t *testing.T) *Cluster {
	budget := NewBudget(share.NewLedger(math.MaxInt64), share.NewProcessor())
	return NewCluster(t.Context(), cluster.ThroughClient("http://cluster", m), DefaultOptions, budget, ignoringListener{})
}

type ignoringListener struct{}

func (ignoringListener) QueryChanged(source.Query, []types.NamespacedName, bool) {}
func (ignoringListener) HealthChanged()                                          {}

func (m *memoryRemote) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}

func (m *memoryRemote) counts() (lists, sent int) {
	m.locked(func() { lists, sent = m.lists, m.sent })
	return lists, sent
}

func (m *memoryRemote) snapshot() (now content) {
	m.locked(func() { now = m.clone() })
	return now
}

func (m *memoryRemote) edit(name string) { m.record("MODIFIED", name) }

func (m *memoryRemote) remove(name string) { m.record("DELETED", name) }

func (m *memoryRemote) record(eventType, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version++
	m.objects[name] = m.version
	text := fmt.Sprintf(`{"type":%q,"object":%s}`, eventType, m.textOf(name, m.padding))
	if eventType == "DELETED" {
		delete(m.objects, name)
	}
	m.events = append(m.events, memoryEvent{m.version, name, text})
	m.changed.Send()
}

func (m *memoryRemote) cutWatches() {
	m.locked(func() {
		m.cuts++
		m.changed.Send()
	})
}

func (m *memoryRemote) textOf(name string, padding int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"namespace":"apps","uid":%q,"resourceVersion":"%d"},"data":{"v":"%s"}}`,
		name, m.uid, m.objects[name], strings.Repeat("x", padding))
}

func (m *memoryRemote) RoundTrip(in *http.Request) (*http.Response, error) {
	query := in.URL.Query()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}
	switch {
	case in.URL.Path == "/api/v1":
		response.Body = io.NopCloser(strings.NewReader(discovery))
	case query.Has("watch"):
		var out *io.PipeWriter
		response.Body, out = io.Pipe()
		go m.watch(in.Context(), query, out)
	default:
		response.Body = io.NopCloser(strings.NewReader(m.list(query, strings.Contains(in.Header.Get("Accept"), "Partial"))))
	}
	return response, nil
}

func selectsName(query url.Values, name string) bool {
	return !query.Has("fieldSelector") || query.Get("fieldSelector") == "metadata.name="+name
}

// list pages only a request for one object, so that every list is of one version.
func (m *memoryRemote) list(query url.Values, isMetadata bool) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	padding := 0
	if !isMetadata {
		padding, m.lists = m.padding, m.lists+1
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)),
		func(name string) bool { return !selectsName(query, name) })
	var more string
	if query.Get("limit") == "1" && len(names) > 1 {
		if more = `,"continue":"more"`; !m.hidesCount {
			more += fmt.Sprintf(`,"remainingItemCount":%d`, len(names)-1)
		}
		names = names[:1]
	}
	for i, name := range names {
		names[i] = m.textOf(name, padding)
	}
	text := fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"%s},"items":[%s]}`, m.version, more, strings.Join(names, ","))
	m.sent += len(text)
	return text
}

func (m *memoryRemote) watch(ctx context.Context, query url.Values, out *io.PipeWriter) {
	defer out.Close()
	after, _ := strconv.Atoi(query.Get("resourceVersion"))
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	for cuts := -1; ; {
		var text strings.Builder
		var changed <-chan struct{}
		m.locked(func() {
			if cuts >= 0 && cuts != m.cuts {
				return
			}
			cuts, changed = m.cuts, m.changed.Next()
			for _, event := range m.events {
				if event.version > after && selectsName(query, event.name) {
					after = event.version
					text.WriteString(event.text + "\n")
				}
			}
			m.sent += text.Len()
		})
		if changed == nil {
			return
		}
		if text.Len() > 0 {
			_, _ = io.WriteString(out, text.String()) // The reader may have left.
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// held returns the versions that a query's subscriber has, each after its UID.
func held(c *Cluster, query source.Query) (versions map[string]string, state source.State) {
	objects, state := c.List(query, whole.ID)
	versions = map[string]string{}
	for _, object := range objects {
		versions[object.Name.Name] = string(object.Source.UID) + object.Source.ResourceVersion
	}
	return versions, state
}

func (c content) versionsOf(query source.Query) map[string]string {
	versions := map[string]string{}
	for name, version := range c.objects {
		if query.Covers(inApps(name)) {
			versions[name] = c.uid + strconv.Itoa(version)
		}
	}
	return versions
}

func (m *memoryRemote) requireMirrored(t *testing.T, c *Cluster, queries ...source.Query) {
	t.Helper()
	for _, query := range queries {
		versions, state := held(c, query)
		require.Zero(t, state.Fault, query)
		require.True(t, maps.Equal(m.snapshot().versionsOf(query), versions), "%+v differs from the remote", query)
	}
}
