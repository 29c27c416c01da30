package agent

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"path"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

const accessReviewPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

var (
	discoveryPath = regexp.MustCompile(`^/(version|api/[^/]+|apis|apis/[^/]+/[^/]+)$`)
	requestParser = request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
	// passedHeaders leaves out credentials, impersonation and upgrades.
	passedHeaders = []string{"Accept", "Accept-Encoding", "Content-Type", "User-Agent"}
)

// isRead refuses every subresource, since a GET of one can run a command or reach a Pod.
func isRead(in *http.Request) bool {
	info, err := requestParser.NewRequestInfo(in)
	switch {
	case err != nil || in.URL.RawPath != "" || in.URL.Path != path.Clean(in.URL.Path):
		return false
	case in.Method != http.MethodGet:
		return in.Method == http.MethodPost && in.URL.Path == accessReviewPath
	case info.IsResourceRequest:
		return slices.Contains([]string{"get", "list", "watch"}, info.Verb) && len(info.Parts) <= 2 && info.Subresource == ""
	default:
		return discoveryPath.MatchString(in.URL.Path)
	}
}

// newProxy returns the handler of the server's requests. An agent whose credential is refused detaches,
// so that it keeps no other from serving.
func newProxy(to http.RoundTripper, detach func()) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: to, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.Header = http.Header{}
			for _, name := range passedHeaders {
				if values, found := r.In.Header[name]; found {
					r.Out.Header[name] = values
				}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusUnauthorized {
				time.AfterFunc(time.Second, detach) // The server learns the cause first.
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set(causeHeader, cluster.Classify(err).Cause)
			w.WriteHeader(http.StatusBadGateway)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if isRead(in) {
			proxy.ServeHTTP(w, in)
		} else {
			http.Error(w, "the agent passes only reads and access reviews", http.StatusMethodNotAllowed)
		}
	})
}
