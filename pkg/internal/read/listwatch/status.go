package listwatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	maxFailureBytes = 16 << 10
	// maxRetryAfter keeps one absurd header from silencing a cluster for good.
	maxRetryAfter = 5 * time.Minute
)

// statusError is an HTTP status other than success.
type statusError struct {
	code int
	// fault is for callers that know nothing more about the status.
	fault      source.Fault
	retryAfter time.Duration
	// retryAt is when the pause ends that this failure began.
	retryAt time.Time
	// overloaded is set for a 429 that may concern the whole server, and not just one resource.
	overloaded bool
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP %d", e.code) }
func (e *statusError) Unwrap() error { return e.fault }

// statusOf returns the HTTP status behind err, or 0.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.code
	}
	return 0
}

// RetryAt returns when the cluster has said to come back, or the zero time.
func RetryAt(err error) time.Time {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.retryAt
	}
	return time.Time{}
}

// readFailure looks for known phrases in the body. It never quotes it, since it may hold a credential or a value.
func readFailure(response *http.Response, access *cluster.Access) *statusError {
	code := response.StatusCode
	failure := &statusError{code: code, retryAfter: parseRetryAfter(response.Header.Get("Retry-After"))}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxFailureBytes)) // A part of it will do.
	switch {
	case code == http.StatusUnauthorized:
		failure.fault = access.Unauthorized()
	case bytes.Contains(body, []byte("conversion webhook")):
		failure.fault = errConversionWebhook
	case bytes.Contains(body, []byte("storage is (re)initializing")):
		failure.fault = source.Unreachable(
			"the server cannot load this kind from its storage (HTTP %d), as when its conversion webhook is down", code)
	default:
		failure.fault = source.Unreachable("the server answered HTTP %d", code)
		failure.overloaded = code == http.StatusTooManyRequests && failure.retryAfter > 0
	}
	if code == http.StatusTooManyRequests {
		failure.retryAfter = max(failure.retryAfter, time.Second)
	}
	failure.retryAt = time.Now().Add(failure.retryAfter)
	return failure
}

var errConversionWebhook = source.Unreachable("the conversion webhook of this kind is failing")

func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), maxRetryAfter)
	}
	return 0
}
