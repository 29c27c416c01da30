package apiserver

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	genericserver "k8s.io/apiserver/pkg/server"
)

// proxiedUser is a user whom the host's aggregator vouches for, with its client certificate.
// Impersonation replaces the user, and so drops the mark.
type proxiedUser struct{ user.Info }

func (o *Options) applyAuthentication(ctx context.Context, config *genericserver.Config) error {
	if err := o.authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig); err != nil {
		return err
	}
	if err := o.loadClientAuthorities(ctx, config.SecureServing); err != nil {
		return err
	}
	headers, stock := config.Authentication.RequestHeaderConfig, config.Authentication.Authenticator
	if headers == nil {
		return nil
	}
	isAggregator := aggregatorCheck(headers)
	named := group.NewAuthenticatedGroupAdder(headerrequest.NewDynamic(
		headers.UsernameHeaders, headers.UIDHeaders, headers.GroupHeaders, headers.ExtraHeaderPrefixes))
	authenticate := func(request *http.Request) (*authenticator.Response, bool, error) {
		if isAggregator(request) {
			if response, ok, err := named.AuthenticateRequest(request); ok && err == nil {
				response.User = proxiedUser{response.User}
				return response, true, nil
			}
		}
		return stock.AuthenticateRequest(request)
	}
	config.Authentication.Authenticator = authenticator.RequestFunc(authenticate)
	return nil
}

// aggregatorCheck returns the stock test of a front proxy's certificate, with each pass remembered for
// its connection for as long as the host's other answers are. Checking the signature is otherwise
// the largest part of a get.
func aggregatorCheck(headers *authenticatorfactory.RequestHeaderConfig) func(*http.Request) bool {
	const connections, remembered = 256, 10 * time.Second
	passed := cache.NewLRUExpireCache(connections)
	accept := func(*http.Request) (*authenticator.Response, bool, error) { return nil, true, nil }
	verifier := x509.NewDynamicCAVerifier(
		headers.CAContentProvider.VerifyOptions, authenticator.RequestFunc(accept), headers.AllowedClientNames)
	return func(request *http.Request) bool {
		if request.TLS == nil || len(request.TLS.PeerCertificates) == 0 {
			return false
		}
		certificate := request.TLS.PeerCertificates[0]
		if _, found := passed.Get(certificate); found {
			return true
		}
		_, ok, err := verifier.AuthenticateRequest(request)
		ok = ok && err == nil
		if ok {
			passed.Add(certificate, struct{}{}, min(remembered, time.Until(certificate.NotAfter)))
		}
		return ok
	}
}
