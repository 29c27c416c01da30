package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const entraToken = "eyJ0eXAiOiJKV1QifQ.ZW50cmE.c2lnbmF0dXJl"

func entra(t *testing.T, issue http.HandlerFunc) env {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("POST /tenant/oauth2/v2.0/token", issue)
	mux.HandleFunc("GET /tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer": "%[1]s/v2.0", "token_endpoint": "%[1]s/oauth2/v2.0/token",
			"authorization_endpoint": "%[1]s/oauth2/v2.0/authorize"}`, "https://"+r.Host+"/tenant")
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return env{
		"AZURE_AUTHORITY_HOST": server.URL + "/", "SSL_CERT_FILE": write(t, string(root)),
		"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": write(t, podToken),
	}
}

func TestAzureToken(t *testing.T) {
	variables := entra(t, func(w http.ResponseWriter, r *http.Request) {
		for name, want := range map[string]string{
			"grant_type": "client_credentials", "client_id": "client", "client_assertion": podToken,
			"client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
		} {
			assert.Equal(t, want, r.PostFormValue(name), name)
		}
		assert.Contains(t, strings.Fields(r.PostFormValue("scope")), "6dae42f8-4368-4678-94ff-3960e28e3630/.default")
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, entraToken)
	})
	assert.Equal(t, entraToken, invoke(t, variables, "azure").token(t, time.Hour))
}

func TestAzureFailures(t *testing.T) {
	t.Parallel()
	refusing := entra(t, answer(401, `{"error": "invalid_client", "error_description": "AADSTS700213 `+podToken+`"}`))
	for name, c := range map[string]struct {
		variables env
		code      int
		message   string
	}{
		"only the node":  {nil, 3, "AZURE_CLIENT_ID"},
		"only a client":  {env{"AZURE_CLIENT_ID": "client"}, 3, "AZURE_FEDERATED_TOKEN_FILE"},
		"empty client":   {refusing.with("AZURE_CLIENT_ID", ""), 3, "AZURE_CLIENT_ID"},
		"no tenant":      {refusing.with("AZURE_TENANT_ID", ""), 3, "tenant"},
		"no token file":  {refusing.with("AZURE_FEDERATED_TOKEN_FILE", "missing"), 3, "missing"},
		"Entra refuses":  {refusing, 4, "AADSTS700213"},
		"unknown tenant": {refusing.with("AZURE_TENANT_ID", "other"), 4, "404"},
		"Entra is down":  {refusing.with("AZURE_AUTHORITY_HOST", "https://"+closed), 5, "connection refused"},
		"Entra fails":    {entra(t, answer(503, "later")), 5, "later"},
		"answer is cut":  {entra(t, answer(200, `{"access_token": "`+entraToken)), 5, "WorkloadIdentityCredential"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := invoke(t, c.variables, "azure")
			r.failed(t, c.code, c.message)
			assert.NotContains(t, r.stderr, entraToken)
		})
	}
}
