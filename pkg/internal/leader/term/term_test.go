package term

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWriterStopsForGoodWithoutWaitingForATimer(t *testing.T) {
	entitled := true
	ctx, cancel := whileTrue(t.Context(), func() bool { return entitled })
	defer cancel()
	require.NoError(t, ctx.Err())

	entitled = false
	require.ErrorIs(t, ctx.Err(), context.Canceled)
	entitled = true
	require.ErrorIs(t, ctx.Err(), context.Canceled)
}
