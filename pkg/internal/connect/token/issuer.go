// Package token gets ServiceAccount tokens: short-lived ones of the server's own, and new ones for stored kubeconfigs.
package token

import (
	"context"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
	clientauthentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

// issuedSeconds is the shortest lifetime that Kubernetes gives a token.
const issuedSeconds = 600

// Issuer is the cluster.TokenIssuer of a host.
type Issuer struct {
	Host     kubernetes.Interface
	username atomic.Pointer[string]
}

// Issue returns a token of the server's ServiceAccount, unless the host itself would accept it.
func (i *Issuer) Issue(ctx context.Context, audience string) (none clientauthentication.ExecCredentialStatus, _ error) {
	namespace, name, err := i.account(ctx)
	if err != nil {
		return none, err
	}
	issued, err := i.Host.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(issuedSeconds))},
	}, metav1.CreateOptions{})
	if err != nil {
		return none, faultOf(err, "create serviceaccounts/token for "+namespace+"/"+name)
	}
	// A review without audiences is for the host's own, which nothing else lists.
	review, err := i.Host.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: issued.Status.Token}},
		metav1.CreateOptions{})
	switch {
	case err != nil:
		return none, faultOf(err, "create tokenreviews")
	case review.Status.Authenticated:
		return none, source.Misconfigured("the token's audience is one of the host's own, so it would be good there too")
	}
	return clientauthentication.ExecCredentialStatus{
		Token: issued.Status.Token, ExpirationTimestamp: &issued.Status.ExpirationTimestamp,
	}, nil
}

func (i *Issuer) account(ctx context.Context) (namespace, name string, err error) {
	if i.username.Load() == nil {
		review, err := i.Host.AuthenticationV1().SelfSubjectReviews().Create(ctx,
			&authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err != nil {
			return "", "", faultOf(err, "create selfsubjectreviews")
		}
		i.username.Store(&review.Status.UserInfo.Username)
	}
	namespace, name, err = serviceaccount.SplitUsername(*i.username.Load())
	if err != nil {
		return "", "", source.Misconfigured("the provider ServiceAccountToken needs the server to run as a ServiceAccount")
	}
	return namespace, name, nil
}

func faultOf(err error, action string) cluster.Fault {
	if apierrors.IsForbidden(err) {
		return source.Misconfigured("the server may not %s on the host", action)
	}
	return source.Unreachable("the host did not issue a token for it")
}
