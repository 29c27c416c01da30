package listwatch

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// RequestTimeout is how long an answer may take to begin.
	RequestTimeout = 10 * time.Second
	// slowHeaders is how long a response may take to begin before request.onSlowHeaders is called.
	slowHeaders = 2 * time.Second
	// maxAnswerBytes bounds an answer that is not a list or a watch.
	maxAnswerBytes = 4 << 20
	minSocketAge   = 2 * time.Second
	// streamBufferBytes is a quarter of the default, since many clusters may send lists faster than they are read.
	streamBufferBytes = 1 << 20
)

// ErrNotKubernetes is an answer that makes no sense.
var ErrNotKubernetes = source.Unreachable("the answer is not that of a Kubernetes API server")

// Session is the use of one credential.
type Session struct {
	owner     *Connection
	lifetime  context.Context
	end       context.CancelFunc
	access    cluster.Access
	sockets   *cluster.Connection
	unusable  error
	discovery discoveryCache
	throttle  throttle
}

func (c *Connection) newSession(access cluster.Access) *Session {
	s := &Session{owner: c, access: access}
	s.lifetime, s.end = context.WithCancel(c.lifetime)
	s.sockets, s.unusable = cluster.Connect(s.lifetime, &s.access, cluster.SocketOptions{
		PingInterval: c.PingInterval, MaxSocketAge: max(c.WatchTimeout/4, minSocketAge), StreamBufferBytes: streamBufferBytes,
	})
	return s
}

// Lifetime ends when the credential is replaced.
func (s *Session) Lifetime() context.Context { return s.lifetime }

// Run calls work with a context that also ends with the Session.
func (s *Session) Run(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()
	if s.access.Fault() == source.NoAnswerYet {
		<-ctx.Done() // The credentials are still being looked up.
	}
	if s.unusable != nil {
		return s.unusable
	}
	return work(s.access.WithTakeover(ctx))
}

var plainVersion = regexp.MustCompile(`^[\w.+-]{1,64}$`)

// Version returns that of Kubernetes, or "" if the cluster answers and will not say.
func (s *Session) Version(ctx context.Context) (string, error) {
	info, err := fetch[version.Info](ctx, s, "/version", nil)
	switch {
	case err == nil && plainVersion.MatchString(info.GitVersion):
		return info.GitVersion, nil
	case statusOf(err) == http.StatusForbidden:
		return "", nil
	default:
		return "", err
	}
}

// request is a GET, or a POST if it has a body.
type request struct {
	path  string
	query url.Values
	body  []byte
	// accept replaces the default, which is plain JSON.
	accept string
	// resource names what is read, for a Retry-After that concerns nothing else.
	resource string
	// timeout is how long the response may take to begin.
	timeout       time.Duration
	onSlowHeaders func()
}

// open returns the body of a successful response. It sits out a short Retry-After, and fails for a long one.
func (s *Session) open(ctx context.Context, r request) (*stream, error) {
	for deadline := time.Now().Add(maxThrottleWait); ; {
		if err := s.throttle.wait(ctx, r.resource, deadline); err != nil {
			return nil, err
		}
		body, failure, err := s.send(ctx, r)
		switch {
		case err != nil:
			return nil, err
		case body != nil:
			s.throttle.reset(r.resource)
			return body, nil
		}
		s.throttle.record(r.resource, failure)
		if failure.code != http.StatusTooManyRequests {
			return nil, failure
		}
	}
}

// send makes one request, and returns its body or else its failure.
func (s *Session) send(ctx context.Context, r request) (*stream, *statusError, error) {
	ctx, cancel := context.WithCancel(ctx)
	out := &stream{ctx: ctx, cancel: cancel, watchdog: time.AfterFunc(r.timeout, cancel), connection: s.owner}
	response, err := s.roundTrip(ctx, r) //nolint:bodyclose // The stream closes it.
	if err != nil {
		out.close()
		return nil, nil, err
	}
	s.owner.LastContact.Touch()
	out.body, out.warnings = response.Body, response.Header.Values("Warning")
	if response.StatusCode < http.StatusMultipleChoices {
		return out, nil, nil
	}
	defer out.close()
	out.watchdog.Reset(time.Second) // The body only refines the message.
	return nil, readFailure(response, &s.access), nil
}

func (s *Session) roundTrip(ctx context.Context, r request) (*http.Response, error) {
	outgoing, err := s.sockets.NewRequest(ctx, r.path, r.query, r.body)
	if err != nil {
		return nil, err
	}
	if r.accept != "" {
		outgoing.Header.Set("Accept", r.accept)
	}
	if r.onSlowHeaders != nil {
		defer callAfter(slowHeaders, r.onSlowHeaders)()
	}
	return s.sockets.RoundTrip(outgoing)
}

// callAfter is time.AfterFunc, except that stop waits for a call that has begun.
func callAfter(delay time.Duration, call func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(done)
		call()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

// fetch decodes a small answer.
func fetch[T any](ctx context.Context, s *Session, path string, body []byte) (*T, error) {
	answer, err := s.open(ctx, request{path: path, body: body, resource: path, timeout: RequestTimeout})
	if err != nil {
		return nil, err
	}
	defer answer.close()
	text, err := io.ReadAll(io.LimitReader(answer.body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	into := new(T)
	if json.Unmarshal(text, into) != nil {
		return nil, ErrNotKubernetes
	}
	return into, nil
}
