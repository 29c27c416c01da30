package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	podToken  = "eyJhbGciOiJSUzI1NiJ9.cG9k.c2lnbmF0dXJl"
	asProgram = "RUN_AS_MIRROR_CREDENTIALS"
	// Nothing listens on this port.
	closed = "127.0.0.1:1"
)

type env map[string]string

// The tests run the program as a process, since the SDKs remember what they find in the environment.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

type result struct {
	code           int
	stdout, stderr string
}

// invoke inherits no variables. Metadata addresses, and by proxy all hosts off loopback, lead to a failed test.
func invoke(t *testing.T, variables env, args ...string) result {
	t.Helper()
	trap := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Failf(t, "a request went astray", "%s %s%s", r.Method, r.Host, r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	})
	all := env{
		asProgram: "1", "HOME": t.TempDir(), "HTTP_PROXY": trap, "HTTPS_PROXY": trap,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": trap, "AWS_MAX_ATTEMPTS": "1",
		"GCE_METADATA_HOST": strings.TrimPrefix(trap, "http://"),
		"IDENTITY_ENDPOINT": trap, "IDENTITY_HEADER": "node",
	}
	maps.Copy(all, variables)
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	for name, value := range all {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	assert.NotContains(t, stderr.String(), podToken)
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// token checks that the run printed an ExecCredential that is good for so long, and returns its token.
func (r result) token(t *testing.T, lifetime time.Duration) string {
	t.Helper()
	require.Zero(t, r.code, r.stderr)
	assert.Empty(t, r.stderr)
	var printed struct{ Status map[string]string }
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &printed))
	value, stamp := printed.Status["token"], printed.Status["expirationTimestamp"]
	assert.JSONEq(t, fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": {"token": %q, "expirationTimestamp": %q}}`, value, stamp), r.stdout)
	expiry, err := time.Parse(time.RFC3339, stamp)
	require.NoError(t, err)
	latest := time.Now().Add(lifetime)
	assert.WithinRange(t, expiry, latest.Add(-30*time.Second), latest)
	return value
}

func (r result) failed(t *testing.T, code int, message string) {
	t.Helper()
	assert.Equal(t, code, r.code, r.stderr)
	assert.Contains(t, r.stderr, message)
	assert.Empty(t, r.stdout)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (e env) with(name, value string) env {
	changed := maps.Clone(e)
	changed[name] = value
	return changed
}

func TestBadArguments(t *testing.T) {
	for _, args := range []string{
		"", "--help", "other", "gcp extra", "azure --role=r", "aws", "aws --other", "aws --cluster-name=",
		"aws --cluster-name=c extra", "aws --cluster-name=c --role=reader", "aws --cluster-name=c --region=a.test/",
	} {
		t.Run(args, func(t *testing.T) { invoke(t, nil, strings.Fields(args)...).failed(t, 2, usage) })
	}
}

// The metadata client is the one that ignores the deadline.
func TestItGivesUpOnASilentProvider(t *testing.T) {
	t.Parallel()
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	variables := env{"GCE_METADATA_HOST": strings.TrimPrefix(silent, "http://")}
	start := time.Now()
	invoke(t, variables, "gcp").failed(t, 5, "no token after 12s")
	assert.WithinRange(t, time.Now(), start.Add(12*time.Second), start.Add(15*time.Second))
}
