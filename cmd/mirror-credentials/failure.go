package main

import (
	"errors"
	"net/http"
	"regexp"
)

// A cause is an exit code. The server never shows a plugin's output, so it has its own words for each number.
type cause int

const (
	unknown      cause = 1
	badArguments cause = 2
	noIdentity   cause = 3
	refused      cause = 4
	unreachable  cause = 5
	roleRefused  cause = 6
)

type failure struct {
	error
	cause cause
}

func fail(c cause, err error) error { return failure{err, c} }

func causeOf(err error) cause {
	if f, ok := errors.AsType[failure](err); ok {
		return f.cause
	}
	return unknown
}

// causeOfStatus tells a verdict on the identity from an outage or an unreadable answer, which waiting may cure.
func causeOfStatus(status int) cause {
	if status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests {
		return refused
	}
	return unreachable
}

// witness is a transport that notes how the last request ended, for SDKs that flatten their errors into text.
type witness struct {
	status int
	asked  bool
}

func (w *witness) RoundTrip(request *http.Request) (*http.Response, error) {
	w.asked, w.status = true, 0
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		w.status = response.StatusCode
	}
	return response, err
}

func (w *witness) cause() cause {
	if !w.asked {
		return noIdentity
	}
	return causeOfStatus(w.status)
}

// secrets matches JWTs, Google's access tokens and AWS's session tokens: the SDKs quote answers, which may hold them.
var secrets = regexp.MustCompile(`eyJ[\w.-]+|ya29\.[\w.-]+|(?i:x-amz-security-token)[:=]\S+`)

func redact(message string) string { return secrets.ReplaceAllString(message, "[redacted]") }
