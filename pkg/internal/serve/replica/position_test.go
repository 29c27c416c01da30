package replica

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestASharedPositionIsNeverOlderThanTheGet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gets = 100
		var version, asked atomic.Uint64
		shared := &sharedPosition{ask: func() (position, *apierrors.StatusError) {
			asked.Add(1)
			defer time.Sleep(10 * time.Millisecond) // the way back
			return position{Version: version.Load()}, nil
		}}
		var running sync.WaitGroup
		for range gets {
			running.Go(func() {
				written := version.Add(1)
				got, _ := shared.get()
				assert.GreaterOrEqual(t, got.Version, written)
			})
			time.Sleep(time.Millisecond)
		}
		running.Wait()
		assert.Less(t, asked.Load(), uint64(gets/5))
	})
}
