package agent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADuplicateDoesNotGetTheNameInAnOutageButAReplacementDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &nameOwner{rivals: map[string]time.Time{}}
		require.Nil(t, a.claim("plant", "first", false))
		require.NotNil(t, a.claim("plant", "duplicate", false))
		a.release()
		assert.NotNil(t, a.claim("plant", "replacement", false), "the first may be back soon")
		for range 10 {
			time.Sleep(2 * displacedRetry)
			require.NotNil(t, a.claim("plant", "duplicate", false))
		}
		assert.Nil(t, a.claim("plant", "replacement", false))
		assert.Nil(t, a.claim("plant", "duplicate", true), "the configuration has named its cluster")
	})
}
