package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	googleToken  = "ya29.for-this-test"
	googleAnswer = `{"access_token": "` + googleToken + `", "token_type": "Bearer", "expires_in": 1800}`
	googleScopes = "https://www.googleapis.com/auth/cloud-platform https://www.googleapis.com/auth/userinfo.email"
	audience     = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k"
)

func gkeMetadata(t *testing.T, issue http.HandlerFunc) env {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("GET /computeMetadata/v1/instance/service-accounts/default/token", issue)
	return env{"GCE_METADATA_HOST": strings.TrimPrefix(serve(t, mux.ServeHTTP), "http://")}
}

func externalAccount(t *testing.T, tokenURL, tokenFile string) env {
	t.Helper()
	return env{"GOOGLE_APPLICATION_CREDENTIALS": write(t, fmt.Sprintf(`{"type": "external_account", "audience": %q,
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": %q,
		"credential_source": {"file": %q}}`, audience, tokenURL, tokenFile))}
}

func TestGCPTokenFromTheMetadataServer(t *testing.T) {
	variables := gkeMetadata(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Google", r.Header.Get("Metadata-Flavor"))
		assert.Equal(t, strings.Fields(googleScopes), strings.Split(r.FormValue("scopes"), ","))
		answer(http.StatusOK, googleAnswer)(w, r)
	})
	assert.Equal(t, googleToken, invoke(t, variables, "gcp").token(t, 30*time.Minute))
}

func TestGCPTokenFromAnExternalAccount(t *testing.T) {
	exchange := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for name, want := range map[string]string{
			"grant_type":           "urn:ietf:params:oauth:grant-type:token-exchange",
			"requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
			"subject_token_type":   "urn:ietf:params:oauth:token-type:jwt",
			"subject_token":        podToken, "audience": audience, "scope": googleScopes,
		} {
			assert.Equal(t, want, r.PostFormValue(name), name)
		}
		answer(http.StatusOK, googleAnswer)(w, r)
	})
	variables := externalAccount(t, exchange, write(t, podToken))
	assert.Equal(t, googleToken, invoke(t, variables, "gcp").token(t, 30*time.Minute))
}

func TestGCPFailures(t *testing.T) {
	file := write(t, podToken)
	exchange := func(status int, body string) env { return externalAccount(t, serve(t, answer(status, body)), file) }
	for name, c := range map[string]struct {
		variables env
		code      int
		message   string
	}{
		"no account":       {gkeMetadata(t, http.NotFound), 3, "not defined"},
		"no account file":  {env{"GOOGLE_APPLICATION_CREDENTIALS": "missing"}, 3, "missing"},
		"no token file":    {externalAccount(t, "http://"+closed, "missing"), 3, "missing"},
		"metadata refuses": {gkeMetadata(t, answer(403, "denied")), 4, "denied"},
		"STS refuses":      {exchange(400, "invalid_grant "+podToken+" "+googleToken), 4, "invalid_grant"},
		"empty token":      {exchange(200, `{"expires_in": 60}`), 4, "empty"},
		"metadata is down": {env{"GCE_METADATA_HOST": closed}, 5, "connection refused"},
		"STS is down":      {externalAccount(t, "http://"+closed, file), 5, "connection refused"},
		"STS fails":        {exchange(503, "later"), 5, "later"},
		"STS throttles":    {exchange(429, "slower"), 5, "slower"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := invoke(t, c.variables, "gcp")
			r.failed(t, c.code, c.message)
			assert.NotContains(t, r.stderr, googleToken)
		})
	}
}
