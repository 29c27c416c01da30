package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/registry"
)

// callerHeader names the user whose read a follower forwards.
const callerHeader = "X-Mirror-Caller"

// CallerOf returns the user whose share a request of another replica counts against, or "" if it is that
// replica's own. Peers.Guard must have passed the request.
func CallerOf(in *http.Request) string {
	caller, _ := url.QueryUnescape(in.Header.Get(callerHeader))
	return caller
}

var (
	// A watch holds its buffer for as long as it lasts.
	watchBuffers = &bufferPool{size: 16 << 10}
	listBuffers  = &bufferPool{size: 256 << 10}
	silent       = log.New(io.Discard, "", 0)
)

// forward returns an error only if it has written nothing.
func (l *leader) forward(w http.ResponseWriter, in *http.Request, isWatch bool) (refusal *apierrors.StatusError) {
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	proxy := &httputil.ReverseProxy{
		Transport: l.connection, BufferPool: listBuffers, ErrorLog: silent,
		Rewrite: func(out *httputil.ProxyRequest) {
			out.Out.Header.Set("Audit-ID", audit.GetAuditIDTruncated(ctx))
			caller, _ := request.UserFrom(ctx)
			out.Out.Header.Set(callerHeader, url.QueryEscape(caller.GetName()))
			out.Out.Header.Del(positionHeader)
			out.Out.Header.Del(registry.CopyHeader)
			if isWatch {
				out.Out.Header.Del("Accept-Encoding")
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if code := response.StatusCode; code == http.StatusUnauthorized || code == http.StatusForbidden {
				return errRefusedByLeader(code)
			}
			for name := range w.Header() {
				response.Header.Del(name) // This replica's own filters have set it.
			}
			if isWatch && response.StatusCode == http.StatusOK {
				response.Body = &wholeEvents{ReadCloser: response.Body}
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			refusal, _ = errors.AsType[*apierrors.StatusError](err)
			refusal = cmp.Or(refusal, errNotServing)
		},
	}
	if signal := request.ServerShutdownSignalFrom(ctx); isWatch && signal != nil {
		proxy.BufferPool = watchBuffers
		go func() {
			select {
			case <-signal.ShuttingDown():
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	proxy.ServeHTTP(w, in.WithContext(ctx))
	return refusal
}

// errRefusedByLeader turns the leader's 401 or 403 into a 503, since it refused this replica and not the caller.
func errRefusedByLeader(code int) *apierrors.StatusError {
	err := apierrors.NewServiceUnavailable(fmt.Sprintf("the leader answered HTTP %d to this replica's own identity", code))
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}

// wholeEvents ends a watch cleanly after its last whole line, however it broke, so that the client just resumes.
type wholeEvents struct {
	io.ReadCloser
	// pending[:whole] can be passed on. The rest is the start of an event.
	pending []byte
	whole   int
}

func (e *wholeEvents) Read(p []byte) (int, error) {
	for e.whole == 0 {
		n, err := e.ReadCloser.Read(p)
		if n > 0 && len(e.pending) == 0 && p[n-1] == '\n' {
			return n, nil
		}
		if last := bytes.LastIndexByte(p[:n], '\n'); last >= 0 {
			e.whole = len(e.pending) + last + 1
		}
		e.pending = append(e.pending, p[:n]...)
		if err != nil && e.whole == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, e.pending[:e.whole])
	e.pending, e.whole = e.pending[n:], e.whole-n
	if len(e.pending) == 0 {
		e.pending = nil
	}
	return n, nil
}

type bufferPool struct {
	size int
	free sync.Pool
}

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.free.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, b.size)
}

func (b *bufferPool) Put(buffer []byte) { b.free.Put(&buffer) }
