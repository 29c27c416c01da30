package replica

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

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
