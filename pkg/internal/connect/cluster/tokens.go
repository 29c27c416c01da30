package cluster

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// credentialsProgram lies beside the server's own, and has the cloud vendors' SDKs.
const credentialsProgram = "mirror-credentials"

// runLimits keeps the start of a large fleet from running a program for every cluster at once. Each provider's region
// is a party, and one that hangs soon gives its slots to the others.
var runLimits = share.Limits{Slots: 16, PerParty: 8, Slice: time.Second}

// TokenIssuer issues tokens of the server's own ServiceAccount. Its errors are Faults.
type TokenIssuer interface {
	Issue(ctx context.Context, audience string) (authentication.ExecCredentialStatus, error)
}

// Tokens holds one token for all the connections whose identity gives the same. It is safe for concurrent use.
type Tokens struct {
	issuer  TokenIssuer
	program string
	runs    *share.Scheduler

	// mu guards shared and the counts in it.
	mu     sync.Mutex
	shared map[identity]*sharedToken
}

type sharedToken struct {
	credentialCache
	connections int
	end         context.CancelFunc
}

// NewTokens takes the issuer for the provider ServiceAccountToken.
func NewTokens(issuer TokenIssuer) *Tokens {
	server, _ := os.Executable() // If this fails, so does starting the program, which says so.
	return &Tokens{
		issuer: issuer, program: filepath.Join(filepath.Dir(server), credentialsProgram),
		runs: share.NewScheduler(runLimits), shared: map[identity]*sharedToken{},
	}
}

// use returns the identity's cache, which lasts until the ctx of its last user ends.
func (t *Tokens) use(ctx context.Context, id identity) *credentialCache {
	t.mu.Lock()
	defer t.mu.Unlock()
	token := t.shared[id]
	if token == nil {
		token = &sharedToken{credentialCache: credentialCache{source: id}}
		token.lifetime, token.end = context.WithCancel(context.WithoutCancel(ctx))
		t.shared[id] = token
	}
	token.connections++
	context.AfterFunc(ctx, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if token.connections--; token.connections == 0 {
			token.end()
			delete(t.shared, id)
		}
	})
	return &token.credentialCache
}

func (i identity) obtain(ctx context.Context) (status authentication.ExecCredentialStatus, err error) {
	if i.provider == config.ProviderServiceAccountToken {
		ctx, cancel := context.WithTimeout(ctx, obtainTimeout)
		defer cancel()
		return i.tokens.issuer.Issue(ctx, i.audience)
	}
	args := []string{strings.ToLower(string(i.provider))}
	for _, flag := range [][2]string{{"cluster-name", i.clusterName}, {"region", i.region}, {"role", i.role}} {
		if flag[1] != "" {
			args = append(args, "--"+flag[0]+"="+flag[1])
		}
	}
	program := &plugin{&Access{user: api.AuthInfo{
		Exec: &api.ExecConfig{APIVersion: pluginGroup + "/v1", Command: i.tokens.program, Args: args},
	}}}
	err = i.tokens.runs.Do(ctx, share.Party(string(i.provider)+"-"+i.region), func() error {
		status, err = program.run(ctx)
		return err
	})
	return status, i.explain(err, program)
}

// causeOfExit is by the exit code of the credentialsProgram.
var causeOfExit = map[int]string{
	3: "the Pod has no workload identity",
	4: "the provider refused the Pod's workload identity",
	6: "the role cannot be assumed",
}

// exitUnreachable is the program's exit code for an outage of the provider.
const exitUnreachable = 5

func (i identity) explain(err error, program *plugin) error {
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), hasExited && exit.ExitCode() == exitUnreachable:
		return i.timeout()
	case hasExited && causeOfExit[exit.ExitCode()] != "":
		return source.Misconfigured("%s for %s failed: %s", credentialsProgram, i.provider, causeOfExit[exit.ExitCode()])
	default:
		return program.explain(err)
	}
}

func (i identity) timeout() Fault {
	return source.Unreachable("there is no token for it, as the provider %s cannot be reached", i.provider)
}
