package cluster

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

func TestWhatAWSToolsWriteIsReadAsData(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/mirror-a"
	id := &config.Identity{
		Provider: config.ProviderAWS, AllowedHosts: []string{"*.amazonaws.com"},
		AllowedRoles: []string{role[:len(role)-1] + "*"},
	}
	server := api.Cluster{Server: "https://0A.gr7.eu-west-1.eks.amazonaws.com"}
	for written, want := range map[string]identity{
		"--region us-east-2 eks get-token --cluster-name a --output json --role " + role: {region: "us-east-2", role: role},
		"token -i a -r " + role: {region: "eu-west-1", role: role},
		"aws --cluster-name=a":  {region: "eu-west-1"},
	} {
		access := FromParts(server, command("evil", strings.Fields(written)...)).WithIdentity(id, nil).Untrusted().Resolve()
		require.Zero(t, access.Fault())
		assert.Nil(t, access.user.Exec)
		want.provider, want.clusterName = config.ProviderAWS, "a"
		assert.Equal(t, want, access.identity)
	}
}

func TestTheRegionIsReadFromEachFormOfEKSAddress(t *testing.T) {
	for host, region := range map[string]string{
		"0a.gr7.us-gov-west-1.eks.amazonaws.com": "us-gov-west-1", "0a.eu-west-1.api.aws": "eu-west-1",
		"0a.yl4.cn-north-1.eks.amazonaws.com.cn": "cn-north-1", "0a.cn-north-1.amazonwebservices.com.cn": "cn-north-1",
		"0a.cn-northwest-1.api.amazonwebservices.com.cn": "cn-northwest-1",
	} {
		access := FromParts(api.Cluster{Server: "https://" + host}, api.AuthInfo{}).
			WithIdentity(&config.Identity{Provider: config.ProviderAWS, ClusterName: "a"}, nil).Resolve()
		assert.Equal(t, region, access.identity.region, host)
	}
}

// tokensFrom returns Tokens whose program is a shell script.
func tokensFrom(t *testing.T, script string) *Tokens {
	tokens := NewTokens(nil)
	tokens.program = filepath.Join(t.TempDir(), credentialsProgram)
	require.NoError(t, os.WriteFile(tokens.program, []byte("#!/bin/sh\n"+script), 0o700)) //nolint:gosec // It is run.
	return tokens
}

func TestAnIdentityExplainsItsProgramsExitCode(t *testing.T) {
	for code, want := range map[string]Fault{
		"6": source.Misconfigured("mirror-credentials for AWS failed: the role cannot be assumed"),
		"5": source.Unreachable("there is no token for it, as the provider AWS cannot be reached"),
	} {
		_, err := identity{tokens: tokensFrom(t, "exit "+code), provider: config.ProviderAWS}.obtain(t.Context())
		assert.Equal(t, want, err)
	}
}

func TestARegionThatHangsHoldsUpNoOther(t *testing.T) {
	tokens := tokensFrom(t, `case "$*" in *=down-*) echo >> "$0.hung"; sleep 60;; esac; echo '{"status": {"token": "t"}}'`)
	ctx, cancel := context.WithCancel(t.Context())
	var hung sync.WaitGroup
	defer hung.Wait()
	defer cancel()
	for i := range 10 * runLimits.Slots {
		id := identity{tokens: tokens, provider: config.ProviderAWS, region: fmt.Sprint("down-", i%2)}
		hung.Go(func() { _, _ = id.obtain(ctx) })
	}
	require.Eventually(t, func() bool {
		lines, _ := os.ReadFile(tokens.program + ".hung")
		return len(lines) == runLimits.Slots
	}, obtainTimeout, 10*time.Millisecond)
	soon, stop := context.WithTimeout(ctx, 2*obtainTimeout)
	defer stop()
	status, err := identity{tokens: tokens, provider: config.ProviderAWS, region: "up"}.obtain(soon)
	require.NoError(t, err)
	assert.Equal(t, "t", status.Token)
}

type countingIssuer struct {
	calls  atomic.Int64
	down   atomic.Bool
	tokens *Tokens
}

func (i *countingIssuer) Issue(context.Context, string) (status authentication.ExecCredentialStatus, err error) {
	status.Token, status.ExpirationTimestamp = fmt.Sprint(i.calls.Add(1)),
		new(metav1.NewTime(time.Now().Add(9*time.Minute)))
	if i.down.Load() {
		return authentication.ExecCredentialStatus{}, source.Unreachable("down")
	}
	return status, nil
}

func (i *countingIssuer) cache(ctx context.Context) *credentialCache {
	if i.tokens == nil {
		i.tokens = NewTokens(i)
	}
	return i.tokens.use(ctx, identity{tokens: i.tokens, provider: config.ProviderServiceAccountToken, audience: "fleet"})
}

func TestClustersShareATokenThatOneOfThemRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer := &countingIssuer{}
		connected, disconnect := context.WithCancel(t.Context())
		var all sync.WaitGroup
		for range 1000 {
			cache := issuer.cache(connected)
			all.Go(func() {
				_, err := cache.current(connected, refusal{})
				assert.NoError(t, err)
			})
		}
		all.Wait()
		assert.EqualValues(t, 1, issuer.calls.Load())

		time.Sleep(time.Minute)
		issuer.down.Store(true)
		_, err := issuer.cache(connected).current(connected, refusal{secret: "1"})
		require.EqualError(t, err, "down", "the cluster that refuses it needs another")
		kept, err := issuer.cache(connected).current(connected, refusal{})
		require.NoError(t, err)
		assert.Equal(t, "1", kept.status.Token)

		disconnect()
		synctest.Wait()
		assert.Empty(t, issuer.tokens.shared)
	})
}

func TestATokenIsRenewedEarlyAndOutlastsItsIssuersOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer := &countingIssuer{}
		cache := issuer.cache(t.Context())
		tokenAfter := func(pause time.Duration) string {
			time.Sleep(pause)
			defer synctest.Wait()
			current, err := cache.current(t.Context(), refusal{})
			if err != nil {
				return err.Error()
			}
			return current.status.Token
		}
		assert.Equal(t, []string{"1", "1", "1", "2"},
			[]string{tokenAfter(0), tokenAfter(5 * time.Minute), tokenAfter(2 * time.Minute), tokenAfter(0)})
		issuer.down.Store(true)
		assert.Equal(t, []string{"2", "2", "down"},
			[]string{tokenAfter(7 * time.Minute), tokenAfter(time.Minute), tokenAfter(2 * time.Minute)})
	})
}

type refusingServer struct{}

func (refusingServer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
}

func TestAClusterThatRefusesEveryTokenDoesNotKeepTheIssuerBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer := &countingIssuer{}
		sender := &credentialSender{cache: issuer.cache(t.Context()), next: refusingServer{}}
		for range 600 {
			response, err := sender.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", http.NoBody))
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			time.Sleep(time.Second)
		}
		assert.InDelta(t, 14, issuer.calls.Load(), 2)
	})
}
