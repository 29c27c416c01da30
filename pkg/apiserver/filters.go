package apiserver

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// withoutCompression is needed because the aggregator asks for gzip even when its client did not.
func withoutCompression(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasPrefix(request.URL.Path, "/openapi/") {
			request.Header.Del("Accept-Encoding")
		}
		next.ServeHTTP(w, request)
	})
}

// withoutWrites says what to do in place of a write.
func withoutWrites(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info, _ := apirequest.RequestInfoFrom(in.Context())
		if info.Resource != v1alpha1.ResourceInputMirrors || in.Method == http.MethodGet || in.Method == http.MethodHead {
			next.ServeHTTP(w, in)
			return
		}
		err := apierrors.NewMethodNotSupported(v1alpha1.Resource(info.Resource), info.Verb)
		err.ErrStatus.Message = "an InputMirror is computed, and cannot be written; " +
			"declare, change or delete it with a MirrorDefinition (see `kubectl explain mirrordefinition.spec`)"
		responsewriters.ErrorNegotiated(err, serializer, v1alpha1.SchemeGroupVersion, w, in)
	})
}

func isWatch(request *http.Request) bool {
	info, found := apirequest.RequestInfoFrom(request.Context())
	return found && info.IsResourceRequest && info.Verb == "watch"
}

// withWatchTimeoutLimit caps timeoutSeconds at an hour, or at the longest default timeout if that is more.
// The host authenticates a caller that comes through the aggregator only when a request starts.
func withWatchTimeoutLimit(next http.Handler, minRequestTimeoutSeconds int) http.Handler {
	limit := int64(max(3600, 2*minRequestTimeoutSeconds))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if isWatch(request) {
			query := request.URL.Query()
			asked, err := strconv.ParseInt(query.Get("timeoutSeconds"), 10, 64)
			// A negative timeout ends a watch at once, but a large one would overflow into centuries.
			capped := min(max(asked, -1), limit)
			if err == nil && capped != asked {
				query.Set("timeoutSeconds", strconv.FormatInt(capped, 10))
				request = request.Clone(request.Context())
				request.URL.RawQuery = query.Encode()
			}
		}
		next.ServeHTTP(w, request)
	})
}

// withStreamControl closes a response whose client has stopped reading, which the generic server
// never does to a watch. It also gathers the events between two flushes into few, large writes.
func withStreamControl(next http.Handler, stallTimeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		s := &stream{ResponseWriter: w, stallTimeout: stallTimeout}
		s.mu.Lock()
		s.check = time.AfterFunc(stallTimeout/2, s.closeIfStalled)
		s.mu.Unlock()
		defer s.finish()
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(s),
			request.WithContext(context.WithValue(request.Context(), streamKey{}, s)))
	})
}

type streamKey struct{}

func streamFrom(ctx context.Context) *stream { return ctx.Value(streamKey{}).(*stream) }

var streamBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

type stream struct {
	http.ResponseWriter
	stallTimeout time.Duration

	// flushed is set once the handler has shown that it streams. The buffer is held only between flushes.
	flushed bool
	buffer  *bufio.Writer

	// calls is odd while a call that can block on the client is in progress.
	calls atomic.Uint64

	// mu guards the fields below.
	mu            sync.Mutex
	check         *time.Timer // nil once the handler has returned, after which the ResponseWriter must not be used
	seenCalls     uint64
	stalledChecks int
}

func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *stream) Write(p []byte) (int, error) {
	if !s.flushed {
		return chunkedWriter{s}.Write(p)
	}
	if s.buffer == nil {
		s.buffer = streamBuffers.Get().(*bufio.Writer)
		s.buffer.Reset(chunkedWriter{s})
	}
	return s.buffer.Write(p)
}

func (s *stream) Flush() {
	s.flushed = true
	s.drainBuffer()
	s.calls.Add(1)
	defer s.calls.Add(1)
	_ = http.NewResponseController(s.ResponseWriter).Flush() // A client that is gone cancels the request.
}

func (s *stream) drainBuffer() {
	if s.buffer != nil {
		_ = s.buffer.Flush()
		s.buffer.Reset(nil)
		streamBuffers.Put(s.buffer)
		s.buffer = nil
	}
}

func (s *stream) finish() {
	if s.flushed && s.buffer != nil {
		s.Flush()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.check.Stop()
	s.check = nil
}

// abort makes the write in progress fail, or else the next.
func (s *stream) abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.check != nil {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now())
	}
}

func (s *stream) closeIfStalled() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.check == nil {
		return
	}
	if calls := s.calls.Load(); calls%2 == 0 || calls != s.seenCalls {
		s.seenCalls, s.stalledChecks = calls, 0
	} else {
		s.stalledChecks++
	}
	if s.stalledChecks == 2 {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now())
		return
	}
	s.check.Reset(s.stallTimeout / 2)
}

// chunkedWriter writes to the client in pieces, so that a slow one can be told from one that has stopped.
type chunkedWriter struct{ *stream }

func (c chunkedWriter) Write(p []byte) (written int, err error) {
	const piece = 512 << 10
	for n := 0; written < len(p) && err == nil; written += n {
		c.calls.Add(1)
		n, err = c.ResponseWriter.Write(p[written:min(written+piece, len(p))])
		c.calls.Add(1)
	}
	return written, err
}
