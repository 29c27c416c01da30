package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"syscall"
)

var (
	errRefused = syscall.ECONNREFUSED
	errCut     = errors.New("the connection was cut")
)

// stream is the body of a response that is still being written. Writing to it never blocks.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	news   chan struct{}

	// mu guards the fields below.
	mu     sync.Mutex
	unread bytes.Buffer
	ending error
}

func newStream(ctx context.Context) *stream {
	s := &stream{news: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

func (s *stream) Write(text []byte) (int, error) {
	s.change(func() {
		if s.ending == nil {
			s.unread.Write(text)
		}
	})
	return len(text), nil
}

// end gives the reader the error, after all that has been written.
func (s *stream) end(err error) { s.change(func() { s.ending = cmp.Or(s.ending, err) }) }

func (s *stream) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func (s *stream) Read(into []byte) (int, error) {
	for {
		s.mu.Lock()
		n, _ := s.unread.Read(into)
		if s.unread.Len() == 0 {
			s.unread = bytes.Buffer{} // Or it would seem to be the reader's memory.
		}
		ending := s.ending
		s.mu.Unlock()
		if n > 0 {
			return n, nil
		} else if ending != nil {
			return 0, ending
		}
		select {
		case <-s.news:
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}

type transport func(*http.Request) (*http.Response, error)

// RoundTrip has a pointer receiver, since the server compares transports and functions are never equal.
func (t *transport) RoundTrip(in *http.Request) (*http.Response, error) { return (*t)(in) }

func respond(code int, body io.ReadCloser) *http.Response {
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, ContentLength: -1,
	}
}

func respondText(code int, text []byte) *http.Response {
	return respond(code, io.NopCloser(bytes.NewReader(text)))
}

// responseWriter hands a handler's response over as soon as it has begun.
type responseWriter struct {
	*stream
	header   http.Header
	response chan *http.Response
	begun    bool
}

func (w *responseWriter) Header() http.Header { return w.header }
func (w *responseWriter) Flush()              { w.WriteHeader(http.StatusOK) }

func (w *responseWriter) WriteHeader(code int) {
	if !w.begun {
		w.begun = true
		w.response <- &http.Response{StatusCode: code, Header: w.header.Clone(), Body: w.stream, ContentLength: -1}
	}
}

func (w *responseWriter) Write(text []byte) (int, error) {
	w.Flush()
	return w.stream.Write(text)
}

// call runs a handler as a server would. The connection breaks when link ends.
func call(link context.Context, handler http.Handler, in *http.Request) (*http.Response, error) {
	if link.Err() != nil {
		return nil, errRefused
	}
	w := &responseWriter{stream: newStream(in.Context()), header: http.Header{}, response: make(chan *http.Response, 1)}
	serving, stop := context.WithCancel(w.ctx)
	go func() {
		defer stop()
		defer context.AfterFunc(link, func() {
			w.end(errCut)
			stop()
		})()
		handler.ServeHTTP(w, in.WithContext(serving))
		w.Flush()
		w.end(io.EOF)
	}()
	select {
	case response := <-w.response:
		return response, nil
	case <-link.Done():
		return nil, errCut
	}
}
