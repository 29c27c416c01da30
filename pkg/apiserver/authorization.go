package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/serve/anyname"
	"example.io/inputmirror/pkg/internal/serve/revocation"
)

// applyAuthorization builds the stock chain, but on a client without its fixed 200 requests a second.
func (o *Options) applyAuthorization(config *genericserver.Config, replicaUsername string) error {
	options := o.authorization
	client, err := newClient(options.RemoteKubeConfigFile, options.ClientTimeout)
	if err != nil {
		return fmt.Errorf("--authorization-kubeconfig: %w", err)
	}
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(),
		AllowCacheTTL:             options.AllowCacheTTL,
		DenyCacheTTL:              options.DenyCacheTTL,
		WebhookRetryBackoff:       options.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return err
	}
	if !o.exactAuthorization {
		host = broadFirst(host, replicaUsername)
	}
	paths, err := path.NewAuthorizer(options.AlwaysAllowPaths)
	if err != nil {
		return err
	}
	config.Authorization.Authorizer, err = union.New(
		union.NamedAuthorizer{
			AuthorizerName: "kubernetes.io/always-allow-groups",
			Authorizer:     authorizerfactory.NewPrivilegedGroups(options.AlwaysAllowGroups...),
		},
		union.NamedAuthorizer{AuthorizerName: "kubernetes.io/always-allow-paths", Authorizer: paths},
		union.NamedAuthorizer{AuthorizerName: "kubernetes.io/webhook", Authorizer: limitReviews(host)},
	)
	return err
}

// ownUsername returns the identity under which followers forward, or "" if there are none or the host will not say.
func (o *Options) ownUsername(ctx context.Context) string {
	host, err := newClient(o.kubeconfig, o.authorization.ClientTimeout)
	if !o.election.LeaderElect || err != nil { // The election reports the error.
		return ""
	}
	review, err := host.AuthenticationV1().
		SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		klog.ErrorS(err, "Cannot learn this replica's identity, so the other replicas' requests need more access reviews")
		return ""
	}
	return review.Status.UserInfo.Username
}

// broadFirst asks whether a user may read any name before it asks about one, since that answer is
// cached for all names. It does so only for reads that the host has itself authorized, exactly, and proxied,
// and for those of another replica, which has authorized its own caller.
func broadFirst(host authorizer.Authorizer, replicaUsername string) authorizer.Authorizer {
	authorize := func(ctx context.Context, exact authorizer.Attributes) (authorizer.Decision, string, error) {
		_, proxied := exact.GetUser().(proxiedUser)
		forwarded := replicaUsername != "" && exact.GetUser().GetName() == replicaUsername
		if (proxied || forwarded) && anyname.Applies(exact) {
			decision, reason, err := host.Authorize(ctx, anyname.Widen(exact))
			if decision == authorizer.DecisionAllow {
				return decision, reason, err
			}
		}
		return host.Authorize(ctx, exact)
	}
	return authorizer.AuthorizerFunc(authorize)
}

func (o *Options) newWatchReviewer() (*revocation.Reviewer, error) {
	access, err := newClient(o.authorization.RemoteKubeConfigFile, o.authorization.ClientTimeout)
	if err != nil {
		return nil, fmt.Errorf("--authorization-kubeconfig: %w", err)
	}
	identity, err := newClient(o.authentication.RemoteKubeConfigFile, o.authentication.TokenRequestTimeout)
	if err != nil {
		return nil, fmt.Errorf("--authentication-kubeconfig: %w", err)
	}
	// This does not use the cache of new requests, where a wrong "no" from a starting host would refuse the reconnect.
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: access.AuthorizationV1(),
		WebhookRetryBackoff:       o.authorization.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return nil, err
	}
	return revocation.NewReviewer(revocation.Options{
		Host: host, Tokens: identity.AuthenticationV1().TokenReviews(), PrivilegedGroups: o.authorization.AlwaysAllowGroups,
		Interval:  min(max(3*o.authorization.AllowCacheTTL, time.Second), 30*time.Second),
		ExactOnly: o.exactAuthorization, StaysOpen: staysOpen,
	}), nil
}

func staysOpen(in *http.Request) bool {
	info, _ := request.RequestInfoFrom(in.Context())
	return isWatch(in) || isAttach(info)
}
