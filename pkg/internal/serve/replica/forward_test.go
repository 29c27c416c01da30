package replica

import (
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestAForwardedWatchEndsAfterItsLastWholeEvent(t *testing.T) {
	const events = "{1}\n{a longer second event}\n{3}\n{4}\n"
	random := rand.New(rand.NewPCG(1, 0))
	for cut := range len(events) + 1 {
		for range 20 {
			split := random.IntN(cut + 1)
			broken := io.MultiReader(strings.NewReader(events[:split]), strings.NewReader(events[split:cut]),
				iotest.ErrReader(errors.New("reset")))
			var got strings.Builder
			_, err := io.CopyBuffer(&got, &wholeEvents{ReadCloser: io.NopCloser(iotest.DataErrReader(broken))},
				make([]byte, 1+random.IntN(12)))
			require.NoError(t, err)
			require.Equal(t, events[:strings.LastIndexByte(events[:cut], '\n')+1], got.String())
		}
	}
}
