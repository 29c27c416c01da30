package cluster

import (
	"context"
	"fmt"
	"strings"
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
	for written, want := range map[string]string{
		"--region us-east-2 eks get-token --cluster-name a --output json --role " + role: "--region=us-east-2 --role=" + role,
		"token -i a -r " + role: "--region=eu-west-1 --role=" + role,
		"aws --cluster-name=a":  "--region=eu-west-1",
	} {
		access := FromParts(server, command("evil", strings.Fields(written)...)).WithIdentity(id, nil).Untrusted().Resolve()
		require.Zero(t, access.Fault())
		assert.True(t, strings.HasSuffix(access.user.Exec.Command, "/mirror-credentials"))
		assert.Equal(t, "aws --cluster-name=a "+want, strings.Join(access.user.Exec.Args, " "))
	}
}

func TestAnIdentityExplainsItsProgramsExitCode(t *testing.T) {
	access := Access{user: script("exit 6"), identity: identity{provider: config.ProviderAWS}}
	_, err := (&plugin{&access}).obtain(t.Context())
	assert.EqualError(t, err, "mirror-credentials for AWS failed: the role cannot be assumed")
}

type countingIssuer struct {
	calls atomic.Int64
	down  atomic.Bool
}

func (i *countingIssuer) Issue(context.Context, string) (status authentication.ExecCredentialStatus, err error) {
	status.Token, status.ExpirationTimestamp = fmt.Sprint(i.calls.Add(1)),
		new(metav1.NewTime(time.Now().Add(9*time.Minute)))
	if i.down.Load() {
		return authentication.ExecCredentialStatus{}, source.Unreachable("down")
	}
	return status, nil
}

func TestATokenIsRenewedEarlyAndOutlastsItsIssuersOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer := &countingIssuer{}
		cache := &credentialCache{lifetime: t.Context(), source: identity{issuer: issuer}}
		tokenAfter := func(pause time.Duration) string {
			time.Sleep(pause)
			defer synctest.Wait()
			current, err := cache.current(t.Context())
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
