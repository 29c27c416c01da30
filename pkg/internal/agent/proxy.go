package agent

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/internal/cluster"
)

const (
	accessReviewPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
	// credentialPoll is how often a kubeconfig, and the files that it names, are read.
	credentialPoll = time.Second
	// maxSocketAge is short enough for the server to notice in time that the cluster's address has moved.
	maxSocketAge = 15 * time.Second
)

var (
	discoveryPath = regexp.MustCompile(`^/(version|api/[^/]+|apis/[^/]+/[^/]+)$`)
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

// newProxy returns the handler of the server's requests.
func newProxy(to http.RoundTripper) http.Handler {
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

// upstream is a connection to the agent's own cluster that follows changes of the credentials.
type upstream struct {
	lifetime context.Context
	resolve  func() cluster.Access

	// mu guards the fields below, and calls of resolve.
	mu         sync.Mutex
	resolvedAt time.Time
	access     *cluster.Access
	connection *cluster.Connection
	unusable   error
	disconnect context.CancelFunc
}

func (u *upstream) current() (*cluster.Access, *cluster.Connection, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.resolvedAt) < credentialPoll {
		return u.access, u.connection, u.unusable
	}
	u.resolvedAt = time.Now()
	if access := u.resolve(); !access.Equal(u.access) {
		if u.disconnect != nil {
			u.disconnect()
		}
		var ctx context.Context
		ctx, u.disconnect = context.WithCancel(u.lifetime)
		u.access = &access
		u.connection, u.unusable = cluster.Connect(ctx, u.access, cluster.SocketOptions{
			PingInterval: 2 * pingInterval, MaxSocketAge: maxSocketAge, StreamBufferBytes: streamBufferBytes,
		})
	}
	return u.access, u.connection, u.unusable
}

// RoundTrip may change the request, which is the proxy's own copy.
func (u *upstream) RoundTrip(out *http.Request) (*http.Response, error) {
	_, connection, err := u.current()
	if err != nil {
		return nil, err
	}
	out.URL.Path = connection.PathPrefix() + out.URL.Path
	return connection.RoundTrip(out)
}
