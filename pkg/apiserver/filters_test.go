package apiserver

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func TestWatchTimeoutIsCapped(t *testing.T) {
	for asked, want := range map[string]string{
		"": "", "0": "0", "600": "600", "31536000": "3600", "-9223372037": "-1", "soon": "soon",
	} {
		got := "not served"
		handler := withWatchTimeoutLimit(http.HandlerFunc(func(_ http.ResponseWriter, in *http.Request) {
			got = in.URL.Query().Get("timeoutSeconds")
		}), 1800)
		ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{IsResourceRequest: true, Verb: "watch"})
		handler.ServeHTTP(nil, httptest.NewRequestWithContext(ctx, http.MethodGet, "/?timeoutSeconds="+asked, nil))
		assert.Equal(t, want, got)
	}
}
