package cluster

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/utils/ptr"
)

const (
	obtainTimeout = 15 * time.Second
	// obtainPause keeps a source that fails, or whose credential is refused, from being asked for each request.
	obtainPause, maxRefusedPause = 2 * time.Second, time.Minute
)

// credentialSource is an exec plugin, or the host.
type credentialSource interface {
	obtain(ctx context.Context) (authentication.ExecCredentialStatus, error)
	// timeout is the fault of a request that could wait no longer.
	timeout() Fault
}

// credentialCache holds a short-lived credential, and renews it before it ends. Many connections may share one.
type credentialCache struct {
	lifetime           context.Context
	source             credentialSource
	certificateChanged func()

	running singleflight.Group
	latest  atomic.Pointer[credential]
}

// credential is the outcome of asking the source once. If that failed, it still has the last token that is valid.
type credential struct {
	status      authentication.ExecCredentialStatus
	certificate tls.Certificate
	err         error
	obtained    time.Time
}

func (c *credential) isExpired() bool {
	return c.status.ExpirationTimestamp != nil && time.Now().After(c.status.ExpirationTimestamp.Time)
}

// secret is empty if there is no credential.
func (c *credential) secret() string { return c.status.Token + c.status.ClientCertificateData }

// isGood takes the secret that the asking connection's server has refused, if any.
func (c *credential) isGood(refused string) bool {
	return c.secret() != "" && c.secret() != refused && !c.isExpired()
}

// isDue holds in the last third of the lifetime, which leaves room for an outage of the source and for clock skew.
func (c *credential) isDue() bool {
	expires, age := c.status.ExpirationTimestamp, time.Since(c.obtained)
	return expires != nil && age > obtainPause && age > 2*time.Until(expires.Time)
}

// credentialSender authenticates the requests of one connection. What its server refuses stays good for the others.
type credentialSender struct {
	cache   *credentialCache
	next    http.RoundTripper
	refused atomic.Pointer[refusal]
}

// refusal is the credential that a server has last answered with 401.
type refusal struct {
	secret string
	// pause is how old that must be before it is replaced. It grows, or one such server would keep a fleet's source busy.
	pause time.Duration
}

func (s *credentialSender) RoundTrip(request *http.Request) (*http.Response, error) {
	refused := ptr.Deref(s.refused.Load(), refusal{})
	current, err := s.cache.current(request.Context(), refused)
	if err != nil {
		return nil, err
	}
	if current.status.Token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+current.status.Token)
	}
	response, err := s.next.RoundTrip(request)
	switch {
	case err != nil:
	case response.StatusCode != http.StatusUnauthorized:
		s.refused.Store(nil)
	case refused.secret != current.secret():
		s.refused.Store(&refusal{current.secret(), min(2*refused.pause+obtainPause, maxRefusedPause)})
	}
	return response, err
}

// clientCertificate is called within RoundTrip, so there is a credential.
func (c *credentialCache) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return &c.latest.Load().certificate, nil
}

func (c *credentialCache) current(ctx context.Context, refused refusal) (*credential, error) {
	refresh := func(seen *credential) <-chan singleflight.Result {
		return c.running.DoChan("", func() (any, error) {
			if c.latest.Load() == seen { // Otherwise another caller has just finished.
				c.refresh()
			}
			return struct{}{}, nil
		})
	}
	latest := c.latest.Load()
	switch {
	case latest != nil && latest.isGood(refused.secret):
		if latest.isDue() {
			refresh(latest)
		}
		return latest, nil
	case latest != nil && !latest.isExpired() && time.Since(latest.obtained) < max(obtainPause, refused.pause):
		return latest, latest.err
	}
	select {
	case <-ctx.Done():
		return nil, c.source.timeout()
	case <-refresh(latest):
	}
	if latest = c.latest.Load(); latest.isGood(refused.secret) {
		return latest, nil
	}
	return latest, latest.err
}

func (c *credentialCache) refresh() {
	fresh, old := &credential{}, c.latest.Load()
	fresh.status, fresh.err = c.source.obtain(c.lifetime)
	if fresh.status.ClientCertificateData != "" {
		fresh.certificate, _ = keyPairOf(&fresh.status) // The source has checked it.
	}
	if fresh.err != nil && old != nil && old.isGood("") {
		fresh.status, fresh.certificate = old.status, old.certificate
	}
	fresh.obtained = time.Now()
	c.latest.Store(fresh)
	if old != nil && old.status.ClientCertificateData != fresh.status.ClientCertificateData &&
		c.certificateChanged != nil {
		c.certificateChanged()
	}
}
