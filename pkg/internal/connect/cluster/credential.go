package cluster

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	obtainTimeout = 15 * time.Second
	// obtainPause keeps a source that fails, or whose credential is refused, from being asked for each request.
	obtainPause = 2 * time.Second
)

// credentialSource is an exec plugin, or the host.
type credentialSource interface {
	obtain(ctx context.Context) (authentication.ExecCredentialStatus, error)
	fault(what string) Fault
}

// credentialCache authenticates requests with a short-lived credential, which it renews before it ends.
type credentialCache struct {
	lifetime           context.Context
	source             credentialSource
	next               http.RoundTripper
	certificateChanged func()

	running singleflight.Group
	latest  atomic.Pointer[credential]
}

// credential is the outcome of asking the source once.
type credential struct {
	status      authentication.ExecCredentialStatus
	certificate tls.Certificate
	err         error
	obtained    time.Time
	refused     atomic.Bool
}

func (c *credential) isExpired() bool {
	return c.status.ExpirationTimestamp != nil && time.Now().After(c.status.ExpirationTimestamp.Time)
}

func (c *credential) isGood() bool { return c.err == nil && !c.refused.Load() && !c.isExpired() }

func (c *credential) isUsable() bool {
	return c.isGood() || !c.isExpired() && time.Since(c.obtained) < obtainPause
}

// isDue holds in the last third of the lifetime, which leaves room for an outage of the source and for clock skew.
func (c *credential) isDue() bool {
	expires, age := c.status.ExpirationTimestamp, time.Since(c.obtained)
	return expires != nil && age > obtainPause && age > 2*time.Until(expires.Time)
}

func (c *credentialCache) RoundTrip(request *http.Request) (*http.Response, error) {
	current, err := c.current(request.Context())
	if err != nil {
		return nil, err
	}
	if current.status.Token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+current.status.Token)
	}
	response, err := c.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		current.refused.Store(true)
	}
	return response, err
}

// clientCertificate is called within RoundTrip, so there is a credential.
func (c *credentialCache) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return &c.latest.Load().certificate, nil
}

func (c *credentialCache) current(ctx context.Context) (*credential, error) {
	refresh := func() <-chan singleflight.Result {
		return c.running.DoChan("", func() (any, error) { c.refresh(); return struct{}{}, nil })
	}
	if latest := c.latest.Load(); latest != nil && latest.isUsable() {
		if latest.isDue() {
			refresh()
		}
		return latest, latest.err
	}
	select {
	case <-ctx.Done():
		return nil, c.source.fault("did not finish in time")
	case <-refresh():
		latest := c.latest.Load()
		return latest, latest.err
	}
}

func (c *credentialCache) refresh() {
	fresh, old := &credential{}, c.latest.Load()
	fresh.status, fresh.err = c.source.obtain(c.lifetime)
	if fresh.status.ClientCertificateData+fresh.status.ClientKeyData != "" {
		var err error
		certificate, key := []byte(fresh.status.ClientCertificateData), []byte(fresh.status.ClientKeyData)
		fresh.certificate, err = tls.X509KeyPair(certificate, key)
		if err != nil {
			fresh.err = c.source.fault("returned a certificate and key that are not a matching PEM pair")
		}
	}
	if fresh.err != nil && old != nil && old.isGood() {
		fresh = &credential{status: old.status, certificate: old.certificate}
	}
	fresh.obtained = time.Now()
	c.latest.Store(fresh)
	if old != nil && old.status.ClientCertificateData != fresh.status.ClientCertificateData {
		c.certificateChanged()
	}
}

func (i identity) obtain(ctx context.Context) (authentication.ExecCredentialStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, obtainTimeout)
	defer cancel()
	return i.issuer.Issue(ctx, i.audience)
}

func (i identity) fault(what string) Fault {
	return source.Misconfigured("the request for a token of the provider %s %s", i.provider, what)
}
