package replica

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

func newStandby() *standby { return &standby{objects: store.New(1 << 20), evicted: sets.New[string]()} }

func (s *standby) receive(t *testing.T, marker, eventType, name string, version int, status string) {
	require.NoError(t, s.apply(fmt.Appendf(nil,
		`{%s"type":%q,"object":{"metadata":{"resourceVersion":"%d","name":%q},"spec":{},"status":{%s}}}`,
		marker, eventType, version, name, status)))
}

func (s *standby) watch(name string) *store.Cursor {
	selection, _ := selectionOf("", map[string][]string{"fieldSelector": {"metadata.name=" + name}})
	return s.objects.Follow(selection, s.objects.Version())
}

func TestACopyThatLagsBehindAHotMirrorFailsOnlyItsWatchers(t *testing.T) {
	s := newStandby()
	hot, quiet := s.watch("hot"), s.watch("quiet")
	s.receive(t, "", "ADDED", "hot", 1, `"data":1`)
	s.receive(t, registry.EvictedMember, "MODIFIED", "hot", 2, "")
	s.receive(t, "", "ADDED", "quiet", 3, `"data":3`)
	assert.Equal(t, "1", s.objects.Get("hot").Data().Text())
	s.receive(t, "", "MODIFIED", "hot", 4, `"data":4`)
	assert.Equal(t, "4", s.objects.Get("hot").Data().Text())

	events, _, err := quiet.Read(nil)
	require.NoError(t, err)
	assert.Len(t, events, 1)
	_, _, err = hot.Read(nil)
	assert.ErrorIs(t, err, store.ErrExpired)
}

func TestAStalledWatcherOfACopyIsNotShownWhatTheLeaderHasSinceHidden(t *testing.T) {
	s := newStandby()
	hidden, other := s.watch("hidden"), s.watch("other")
	s.receive(t, "", "ADDED", "hidden", 1, `"data":"confidential"`)
	s.receive(t, "", "DELETED", "hidden", 2, `"data":"confidential"`)
	s.receive(t, "", "ADDED", "other", 3, `"data":3`)
	s.receive(t, registry.WithdrawsMember, "BOOKMARK", "", 4, "")

	events, _, err := hidden.Read(nil)
	require.ErrorIs(t, err, store.ErrExpired)
	assert.Empty(t, events)
	events, _, err = other.Read(nil)
	require.NoError(t, err)
	assert.Len(t, events, 1)
}

// scriptedLeader is at version 3. It answers each watch with the events, and then ends it.
type scriptedLeader struct {
	events string
	// listed is whether the last watch began with a list.
	listed bool
}

func (l *scriptedLeader) RoundTrip(in *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	if query := in.URL.Query(); query.Has("watch") {
		l.listed = query.Has("sendInitialEvents")
		_, _ = answer.WriteString(l.events)
	} else {
		_, _ = fmt.Fprintf(answer, `{"metadata":{"resourceVersion":%q}}`, cmp.Or(query.Get("resourceVersion"), "3"))
	}
	return answer.Result(), nil
}

func (s *standby) catchesUp(t *testing.T, leader *scriptedLeader) bool {
	connection, err := cluster.Connect(t.Context(), new(cluster.ThroughClient("http://cluster", leader)),
		cluster.SocketOptions{})
	require.NoError(t, err)
	calls := 0
	require.Error(t, s.copy(t.Context(), connection, time.Minute, func() { calls++ }))
	require.LessOrEqual(t, calls, 1)
	return calls == 1
}

func bookmarkAt(version int) string {
	return fmt.Sprintf(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d"}}}`+"\n", version)
}

const unreadableEvent = `{"type":"MODIFIED","object":{"of a later release":true}}` + "\n"

func TestAResumedCopyIsCurrentOnlyOnceItHasTheLeadersVersion(t *testing.T) {
	for name, test := range map[string]struct {
		from      int
		events    string
		isCurrent bool
	}{
		"nothing was missed":        {3, "", true},
		"all that was missed comes": {1, bookmarkAt(2) + bookmarkAt(3) + bookmarkAt(4), true},
		"the watch ends early":      {1, bookmarkAt(2), false},
		"an event is cut short":     {1, bookmarkAt(3)[:20], false},
		"an event is unreadable":    {1, unreadableEvent + bookmarkAt(3), false},
	} {
		s := newStandby()
		s.receive(t, "", "ADDED", "a", test.from, `"data":1`)
		assert.Equal(t, test.isCurrent, s.catchesUp(t, &scriptedLeader{events: test.events}), name)
	}
}

func TestACopyListsAgainAfterAnEventThatItCannotRead(t *testing.T) {
	s, leader := newStandby(), &scriptedLeader{events: unreadableEvent}
	s.receive(t, "", "ADDED", "a", 1, `"data":1`)
	s.catchesUp(t, leader)
	require.False(t, leader.listed)

	leader.events = bookmarkAt(3)
	assert.True(t, s.catchesUp(t, leader))
	assert.True(t, leader.listed)
}
