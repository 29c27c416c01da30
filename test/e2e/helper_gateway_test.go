package e2e

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

// These helpers make a gateway play the oddities of other people's proxies and servers.

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func readsConfigMaps(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps") }

// isFullList leaves out the lists of metadata with which the server verifies what it holds.
func isFullList(r *http.Request) bool {
	return readsConfigMaps(r) && !isWatch(r) && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")
}

// when applies a filter to some requests, and passes the others on.
func when(applies func(*http.Request) bool, filter testbed.Filter) testbed.Filter {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if applies(r) {
			filter(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func pathEndsIn(suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, suffix) }
}

func answerWith(code int, body string) testbed.Filter {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func dropParameters(names ...string) testbed.Filter {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		for _, name := range names {
			query.Del(name)
		}
		r.URL.RawQuery = query.Encode()
		next.ServeHTTP(w, r)
	}
}

// replaceInBody replaces the first occurrence in a response that is not a watch.
func replaceInBody(old, replacement string) testbed.Filter {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Accept-Encoding")
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		w.WriteHeader(recorded.Code)
		_, _ = w.Write(bytes.Replace(recorded.Body.Bytes(), []byte(old), []byte(replacement), 1))
	}
}

// heldHeaders sends a response's headers only with its first bytes.
type heldHeaders struct {
	http.ResponseWriter
	written bool
}

func (h *heldHeaders) Write(p []byte) (int, error) {
	h.written = true
	return h.ResponseWriter.Write(p)
}

func (h *heldHeaders) Flush() {
	if h.written {
		_ = http.NewResponseController(h.ResponseWriter).Flush()
	}
}

// takeOverAddress is a filter that sends requests to this remote, in place of the gateway's own cluster.
func (r *remote) takeOverAddress() testbed.Filter {
	r.t.Helper()
	transport, err := rest.TransportFor(r.Admin)
	require.NoError(r.t, err)
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(&url.URL{Scheme: "https", Host: r.Address()})
			out.Out.Header.Del("Authorization")
		},
	}
	return func(w http.ResponseWriter, request *http.Request, _ http.Handler) { proxy.ServeHTTP(w, request) }
}
