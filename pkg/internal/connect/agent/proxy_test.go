package agent

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type recorder struct{ passed *http.Request }

func (r *recorder) RoundTrip(out *http.Request) (*http.Response, error) {
	r.passed = out
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestOnlyReadsAndAccessReviewsArePassed(t *testing.T) {
	const pod = "/api/v1/namespaces/a/pods/b"
	for line, want := range map[string]bool{
		"GET /version": true, "GET /apis": true, "GET /api/v1": true, "GET /apis/apps/v1": true, "GET " + pod: true,
		"GET /apis/apps/v1/deployments?watch=true": true, "GET /api/v1/namespaces": true, "POST " + accessReviewPath: true,

		"GET " + pod + "/exec": false, "GET " + pod + "/log": false, "GET /api/v1/nodes/a/proxy/pods": false,
		"GET /api/v1/watch/namespaces/a/pods/b/exec": false, "GET /api/v1/proxy/nodes/a": false,
		"GET " + pod + "%2Fexec": false, "GET /api/v1/pods/../nodes/a/proxy": false, "GET " + pod + "//exec": false,
		"GET /metrics": false, "GET /logs/audit": false, "GET /debug/pprof": false,
		"DELETE " + pod: false, "PATCH " + pod: false, "PUT " + pod: false, "POST /api/v1/namespaces": false,
		"PUT " + accessReviewPath: false, "POST /api/v1/namespaces/a/serviceaccounts/b/token": false,
	} {
		method, target, _ := strings.Cut(line, " ")
		in, cluster := httptest.NewRequest(method, target, nil), &recorder{}
		for _, name := range []string{"Accept", "Authorization", "Impersonate-User", "Upgrade", "X-Remote-User"} {
			in.Header.Set(name, "x")
		}
		in.Header.Set("Connection", "Upgrade")
		newProxy(cluster, nil).ServeHTTP(httptest.NewRecorder(), in)
		if assert.Equal(t, want, cluster.passed != nil, line) && want {
			cluster.passed.Header.Del("User-Agent")
			assert.Equal(t, http.Header{"Accept": {"x"}}, cluster.passed.Header)
		}
	}
}
