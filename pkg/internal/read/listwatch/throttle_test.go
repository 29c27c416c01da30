package listwatch

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

func failureOf(code int, retryAfter, body string) *statusError {
	return readFailure(&http.Response{
		StatusCode: code, Header: http.Header{"Retry-After": {retryAfter}}, Body: io.NopCloser(strings.NewReader(body)),
	}, &cluster.Access{})
}

func TestRetryAfterHoldsBackWhatItConcerns(t *testing.T) {
	const inFiveSeconds = "Sat, 01 Jan 2000 00:00:05 GMT" // by the clock of synctest
	const initializing = "storage is (re)initializing"
	for name, test := range map[string]struct {
		code             int
		retryAfter, body string
		wait             time.Duration
	}{
		"an overloaded server":  {http.StatusTooManyRequests, "8", "", 8 * time.Second},
		"a date":                {http.StatusTooManyRequests, inFiveSeconds, "", 5 * time.Second},
		"no header":             {http.StatusTooManyRequests, "", "", time.Second},
		"one kind's storage":    {http.StatusTooManyRequests, "8", initializing, 8 * time.Second},
		"an unavailable API":    {http.StatusServiceUnavailable, "3", "", 3 * time.Second},
		"an error with no wait": {http.StatusInternalServerError, "-1", "", 0},
	} {
		for resource, want := range map[string]time.Duration{"widgets": test.wait, "gadgets": 0} {
			synctest.Test(t, func(t *testing.T) {
				var th throttle
				started := time.Now()
				th.record("widgets", failureOf(test.code, test.retryAfter, test.body))
				require.NoError(t, th.wait(t.Context(), resource, started.Add(maxThrottleWait)), name)
				assert.Equal(t, want, time.Since(started), "%s, %s", name, resource)
			})
		}
	}
}

func TestALongRetryAfterOfTwoResourcesFailsAllAtOnceUntilItHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var th throttle
		wait := func() error { return th.wait(t.Context(), "gadgets", time.Now().Add(maxThrottleWait)) }
		th.record("widgets", failureOf(http.StatusTooManyRequests, "30", ""))
		require.NoError(t, wait(), "one resource alone is no reason to hold back another")
		th.record("gizmos", failureOf(http.StatusTooManyRequests, "30", ""))
		th.reset("gadgets") // A request that was already under way has succeeded.
		for range 30 {
			require.Equal(t, http.StatusTooManyRequests, statusOf(wait()))
			time.Sleep(time.Second)
		}
		assert.NoError(t, wait())
	})
}
