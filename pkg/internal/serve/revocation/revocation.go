// Package revocation ends the watches and tunnels of callers who have lost their access.
package revocation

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

	"example.io/inputmirror/pkg/internal/serve/anyname"
)

// Reviewer ends the watches and tunnels of callers who have lost their access.
// The generic server checks only at the start.
// A review that fails ends nothing, so watches outlast an outage of the host.
type Reviewer struct {
	// Each watch is checked once in an interval, against answers that are at most half an interval old.
	interval  time.Duration
	exactOnly bool
	staysOpen func(*http.Request) bool
	// privileged allows the groups that need no review by the host.
	privileged authorizer.Authorizer
	host       authorizer.Authorizer
	tokens     authenticationclient.TokenReviewInterface

	// mu guards answers, so that finding or adding one is a single step.
	mu      sync.Mutex
	answers *cache.Expiring
}

// Options say whom to ask, and about which requests.
type Options struct {
	Host   authorizer.Authorizer
	Tokens authenticationclient.TokenReviewInterface
	// PrivilegedGroups need no review by the host.
	PrivilegedGroups []string
	Interval         time.Duration
	// ExactOnly forbids asking about any name in place of one.
	ExactOnly bool
	// StaysOpen chooses the requests to review.
	StaysOpen func(*http.Request) bool
}

// NewReviewer returns a Reviewer with no answers yet.
func NewReviewer(o Options) *Reviewer {
	return &Reviewer{
		interval: o.Interval, exactOnly: o.ExactOnly, staysOpen: o.StaysOpen,
		privileged: authorizerfactory.NewPrivilegedGroups(o.PrivilegedGroups...),
		host:       o.Host, tokens: o.Tokens, answers: cache.NewExpiring(),
	}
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

// BuildHandlerChain returns the stock chain around api, with the reviews added.
func (r *Reviewer) BuildHandlerChain(api http.Handler, config *genericserver.Config) http.Handler {
	config.Authentication.Authenticator = r.recordCaller(config.Authentication.Authenticator)
	chain := genericserver.DefaultBuildHandlerChain(r.withReviews(api, config), config)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		chain.ServeHTTP(w, in.WithContext(context.WithValue(in.Context(), callerKey{}, &caller{})))
	})
}

func (r *Reviewer) recordCaller(stock authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(in *http.Request) (*authenticator.Response, bool, error) {
		if !r.staysOpen(in) {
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
func (r *Reviewer) withReviews(next http.Handler, config *genericserver.Config) http.Handler {
	mayImpersonate := r.impersonationCheck(config)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if !r.staysOpen(in) {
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

func (r *Reviewer) authenticated(c *caller) bool {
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
func (r *Reviewer) impersonationCheck(config *genericserver.Config) func(*caller, *http.Request) bool {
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

// authorized is false only if the host says no. It asks about any name before it asks about one.
func (r *Reviewer) authorized(exact authorizer.Attributes) bool {
	decision, _, _ := r.privileged.Authorize(context.Background(), exact)
	if decision == authorizer.DecisionAllow {
		return true
	}
	if !r.exactOnly && anyname.Applies(exact) && r.hostAllows(anyname.Widen(exact)) {
		return true
	}
	return r.hostAllows(exact)
}

func (r *Reviewer) hostAllows(a authorizer.Attributes) bool {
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
func (r *Reviewer) cachedReview(key string, review func(context.Context) (bool, error)) (bool, error) {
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
