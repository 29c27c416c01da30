package readers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

func newLimiter(seats, bytes int64, replaced *int64) *Limiter {
	return NewLimiter(Options{
		MaxRequests: seats, MaxBytes: func() int64 { return bytes }, Replaced: func() int64 { return *replaced },
	})
}

func fill(l *Limiter, user string, isWatch bool) (admitted int) {
	for l.Admit(user, isWatch, 0, nil) != nil {
		admitted++
	}
	return admitted
}

func TestAUserGetsTwoThirdsOfWhatOthersLeave(t *testing.T) {
	l := newLimiter(300, 1<<40, new(int64))
	assert.Equal(t, 200, fill(l, "first", false))
	assert.Equal(t, 67, fill(l, "second", false))
	for i := range 50 {
		require.Positive(t, fill(l, fmt.Sprint("user", i), false), "a newcomer always gets one")
	}
	assert.NotNil(t, l.Admit("first", true, 0, nil), "a watch takes no seat")

	l = newLimiter(300, 300*watchBytes, new(int64))
	assert.Equal(t, 200, fill(l, "first", true))
}

func TestOnlyALoneRequestMayPassItsShareOfMemory(t *testing.T) {
	l := newLimiter(300, 30*mib, new(int64))
	first := l.Admit("a", false, 0, nil)
	assert.True(t, first.Reserve(25*mib))
	assert.Nil(t, l.Admit("a", false, 0, nil))
	first.Done()

	first, second := l.Admit("a", false, 0, nil), l.Admit("a", false, 0, nil)
	assert.True(t, first.Reserve(15*mib))
	assert.False(t, second.Reserve(15*mib))
	first.Release(15 * mib)
	assert.True(t, second.Reserve(15*mib))
}

func TestEverythingIsGivenBack(t *testing.T) {
	for seed := range uint64(100) {
		random, l := rand.New(rand.NewPCG(seed, 0)), newLimiter(10, 10*mib, new(int64))
		var all []*Request
		for range 100 {
			if r := l.Admit(fmt.Sprint(random.IntN(3)), random.IntN(2) == 0, 0, nil); r != nil {
				all = append(all, r)
			}
			// A watch's goroutine may still reserve after its request is done.
			if r := all[random.IntN(len(all))]; random.IntN(2) == 0 {
				r.Reserve(random.Int64N(mib))
			} else {
				r.Done()
			}
		}
		for _, r := range all {
			r.Done()
		}
		require.Zero(t, l.total, "seed %d", seed)
		require.Empty(t, l.users, "seed %d", seed)
	}
}

func TestTheSlowestRequestsOfWhoeverPinsMostAreEnded(t *testing.T) {
	var replaced int64
	var ended []string
	l := newLimiter(300, 100*mib, &replaced)
	hold := func(user, name string, bytes int64) {
		l.Admit(user, false, 0, func() { ended = append(ended, name) }).Hold(bytes)
	}
	hold("modest", "modest", mib)
	for range 10 {
		hold("greedy", "old", 40*mib)
	}
	replaced += 40 * mib
	l.sweep()
	assert.Empty(t, ended, "they share one state, which fits")

	for range 10 {
		hold("greedy", "new", 40*mib)
	}
	replaced += 80 * mib
	l.sweep()
	assert.NotContains(t, ended, "modest")
	assert.Equal(t, slices.Repeat([]string{"old"}, 10), ended[:10])
}
