package apiserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/features"
	genericserver "k8s.io/apiserver/pkg/server"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/klog/v2"
)

// watchReviewer ends the watches and tunnels of callers who have lost their access.
// The generic server checks only at the start.
// A review that fails ends nothing, so watches outlast an outage of the host.
type watchReviewer struct {
	// Each watch is checked once in an interval, against answers that are at most half an interval old.
	interval  time.Duration
	exactOnly bool
	// privileged allows the groups that need no review by the host.
	privileged authorizer.Authorizer
	host       authorizer.Authorizer
	tokens     authenticationclient.TokenReviewInterface

	// mu guards answers, so that finding or adding one is a single step.
	mu      sync.Mutex
	answers *cache.Expiring
}

func (o *Options) newWatchReviewer() (*watchReviewer, error) {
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
	return &watchReviewer{
		interval:   min(max(3*o.authorization.AllowCacheTTL, time.Second), 30*time.Second),
		exactOnly:  o.exactAuthorization,
		privileged: authorizerfactory.NewPrivilegedGroups(o.authorization.AlwaysAllowGroups...),
		host:       host,
		tokens:     identity.AuthenticationV1().TokenReviews(),
		answers:    cache.NewExpiring(),
	}, nil
}

// caller is what the stock filters remove from a request before it reaches the API.
type caller struct {
	// user is who authenticated, before any impersonation.
	user   user.Info
	tokens []string
	// impersonation holds the request's headers if it impersonates.
	impersonation http.Header
}

type callerKey struct{}

// buildHandlerChain returns the stock chain around api, with the reviews added.
func (r *watchReviewer) buildHandlerChain(api http.Handler, config *genericserver.Config) http.Handler {
	config.Authentication.Authenticator = recordCaller(config.Authentication.Authenticator)
	chain := genericserver.DefaultBuildHandlerChain(r.withReviews(api, config), config)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		chain.ServeHTTP(w, in.WithContext(context.WithValue(in.Context(), callerKey{}, &caller{})))
	})
}

func staysOpen(in *http.Request) bool {
	info, _ := request.RequestInfoFrom(in.Context())
	return isWatch(in) || isAttach(info)
}

func recordCaller(stock authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(in *http.Request) (*authenticator.Response, bool, error) {
		if !staysOpen(in) {
			return stock.AuthenticateRequest(in)
		}
		offered := bearerTokens(in)
		response, ok, err := stock.AuthenticateRequest(in)
		if !ok || err != nil {
			return response, ok, err
		}
		c := in.Context().Value(callerKey{}).(*caller)
		c.user = response.User
		// A token that was accepted is removed. One that was sent beside a valid certificate stays, and is ignored.
		if len(bearerTokens(in)) < len(offered) {
			c.tokens = offered
		}
		if in.Header.Get(authenticationv1.ImpersonateUserHeader) != "" {
			c.impersonation = in.Header.Clone()
		}
		return response, true, nil
	})
}

func bearerTokens(in *http.Request) (tokens []string) {
	collect := authenticator.TokenFunc(func(_ context.Context, token string) (*authenticator.Response, bool, error) {
		tokens = append(tokens, token)
		return nil, false, nil
	})
	_, _, _ = bearertoken.New(collect).AuthenticateRequest(in)
	_, _, _ = websocket.NewProtocolAuthenticator(collect).AuthenticateRequest(in)
	return tokens
}

// withReviews must run after authorization and before forwarding: only a follower knows its caller.
func (r *watchReviewer) withReviews(next http.Handler, config *genericserver.Config) http.Handler {
	mayImpersonate := r.impersonationCheck(config)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if !staysOpen(in) {
			next.ServeHTTP(w, in)
			return
		}
		c := in.Context().Value(callerKey{}).(*caller)
		attributes, _ := filters.GetAuthorizerAttributes(in.Context()) // This has just succeeded in the authorization filter.
		ctx, cancel := context.WithCancel(in.Context())
		go func() {
			defer cancel()
			// The first wait is random, so that watches which start together are not checked together.
			for wait := rand.N(r.interval); ; wait = r.interval {
				select {
				case <-ctx.Done():
					return
				case <-time.After(wait):
				}
				if !r.authenticated(c) || !mayImpersonate(c, in) || !r.authorized(attributes) {
					klog.V(2).InfoS("Ending a watch whose access was revoked",
						"user", attributes.GetUser().GetName(), "path", attributes.GetPath())
					return
				}
			}
		}()
		next.ServeHTTP(w, in.WithContext(ctx))
	})
}

func (r *watchReviewer) authenticated(c *caller) bool {
	for _, token := range c.tokens {
		valid, err := r.cachedReview("token "+token, func(ctx context.Context) (bool, error) {
			review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
			review, err := r.tokens.Create(ctx, review, metav1.CreateOptions{})
			return err == nil && review.Status.Authenticated, err
		})
		if !valid && err == nil {
			return false
		}
	}
	return true
}

// impersonationCheck replays a request through the stock filter, which alone knows all that impersonation needs.
func (r *watchReviewer) impersonationCheck(config *genericserver.Config) func(*caller, *http.Request) bool {
	newFilter := impersonation.WithImpersonation
	if config.FeatureGate.Enabled(features.ConstrainedImpersonation) {
		newFilter = impersonation.WithConstrainedImpersonation
	}
	decide := func(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
		if r.authorized(attributes) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionDeny, "", nil
	}
	accept := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }
	filter := newFilter(http.HandlerFunc(accept), authorizer.AuthorizerFunc(decide), config.Serializer)
	return func(c *caller, in *http.Request) bool {
		if c.impersonation == nil {
			return true
		}
		// A new context keeps the replay out of the request's audit event and log line.
		info, _ := request.RequestInfoFrom(in.Context())
		replay := in.WithContext(request.WithUser(request.WithRequestInfo(context.Background(), info), c.user))
		replay.Header = c.impersonation.Clone()
		var response statusRecorder
		filter.ServeHTTP(&response, replay)
		return response.code == http.StatusOK
	}
}

type statusRecorder struct{ code int }

func (*statusRecorder) Header() http.Header         { return http.Header{} }
func (*statusRecorder) Write(p []byte) (int, error) { return len(p), nil }
func (s *statusRecorder) WriteHeader(code int)      { s.code = code }

// authorized is false only if the host says no. Like broadFirst, it asks about any name before it asks about one.
func (r *watchReviewer) authorized(exact authorizer.Attributes) bool {
	decision, _, _ := r.privileged.Authorize(context.Background(), exact)
	if decision == authorizer.DecisionAllow {
		return true
	}
	if !r.exactOnly && readsOurResource(exact) && r.hostAllows(forAnyName(exact)) {
		return true
	}
	return r.hostAllows(exact)
}

func (r *watchReviewer) hostAllows(a authorizer.Attributes) bool {
	u := a.GetUser()
	fields, _ := a.GetFieldSelector() // A review leaves out a selector that does not parse.
	labels, _ := a.GetLabelSelector()
	key := fmt.Sprintf("access %q %q %q %q %q", []string{
		u.GetName(), u.GetUID(), a.GetVerb(), a.GetAPIGroup(), a.GetAPIVersion(),
		a.GetResource(), a.GetSubresource(), a.GetNamespace(), a.GetName(),
	}, u.GetGroups(), u.GetExtra(), fields, labels)
	allowed, err := r.cachedReview(key, func(ctx context.Context) (bool, error) {
		// A "no" with an evaluation error is no error here, and must count: RBAC says that of a deleted Role.
		decision, _, err := r.host.Authorize(ctx, a)
		return decision == authorizer.DecisionAllow, err
	})
	return allowed || err != nil
}

// answer is the outcome of a review. It can be read once done is closed.
type answer struct {
	done    chan struct{}
	allowed bool
	err     error
}

// cachedReview runs one review for all callers with the same key. It caches errors too, to protect a failing host.
func (r *watchReviewer) cachedReview(key string, review func(context.Context) (bool, error)) (bool, error) {
	r.mu.Lock()
	entry, found := r.answers.Get(key)
	if !found {
		entry = &answer{done: make(chan struct{})}
		r.answers.Set(key, entry, r.interval/2)
	}
	r.mu.Unlock()
	a := entry.(*answer)
	if !found {
		a.allowed, a.err = review(context.Background()) // It must outlast the watch that asked first.
		close(a.done)
	}
	<-a.done
	return a.allowed, a.err
}
