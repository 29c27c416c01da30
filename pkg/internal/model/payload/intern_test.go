package payload

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEqualTextsAreOnePayloadAndDeadOnesAreForgotten(t *testing.T) {
	const rounds, perRound = 40, 5000
	kept := New([]byte("kept"))
	for round := range rounds {
		var made [2][perRound]Payload
		var makers sync.WaitGroup
		for maker := range made {
			makers.Go(func() {
				for i := range perRound {
					made[maker][i] = New(fmt.Append(nil, round, i))
				}
			})
		}
		makers.Wait()
		assert.Equal(t, made[0], made[1])
		assert.Equal(t, fmt.Sprint(round, 7), made[0][7].Text())
		runtime.GC()
	}
	entries := 0
	for i := range internTables {
		entries += len(internTables[i].byHash)
	}
	assert.Less(t, entries, rounds*perRound/4)
	assert.Equal(t, kept, New([]byte("kept")))
	assert.NotEqual(t, kept, New([]byte("kelp")))
	assert.False(t, New(nil).IsZero())
	assert.Empty(t, New(nil).Text())
}
