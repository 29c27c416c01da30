package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/fields"
)

func TestAHotObjectSpendsItsOwnHistory(t *testing.T) {
	const historyBytes = 8 << 20
	s := New(historyBytes)
	large := func(i int) {
		object := definedBy("d", "hot/a", "")
		object.data = definedBy("d", "hot/a", fmt.Sprint(i, strings.Repeat("x", 500_000))).data
		s.Set("hot/a", object)
	}
	s.Set("quiet/a", definedBy("d", "quiet/a", "before"))
	large(0)
	before, paged := s.Version(), s.Current()
	s.Keep(paged)
	s.Set("quiet/a", definedBy("d", "quiet/a", "after"))
	for i := range 200 {
		large(i + 1)
	}
	require.LessOrEqual(t, s.log.bytes, int64(historyBytes))

	quiet, err := s.Resume(Select("quiet", nil, nil), before)
	require.NoError(t, err)
	events, _, err := quiet.Read(nil)
	require.NoError(t, err)
	assert.Len(t, events, 1)

	_, _, err = s.Follow(Select("hot", nil, nil), before).Read(nil)
	require.ErrorIs(t, err, ErrExpired, "a version without its data is never sent")

	byContent := Select("hot", nil, fields.ParseSelectorOrDie("status.data.any=value"))
	_, _, err = s.Follow(byContent, before).Read(nil)
	require.ErrorIs(t, err, ErrExpired, "nor is it taken for one that does not match")

	for version, evicted := range map[uint64]bool{before: false, before + 1: true} {
		snapshot, err := s.At(version, "")
		require.NoError(t, err)
		for object := range snapshot.Objects(Selection{}, "") {
			assert.Equal(t, evicted && object.Key() == "hot/a", object.LacksContent(), "only a list being paged keeps it")
		}
	}
}
