package revocation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/feature"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// fakeHost answers reviews slowly enough that many checks overlap each.
type fakeHost struct {
	accessReviews, tokenReviews atomic.Int64
	down, revoked               atomic.Bool
}

func (h *fakeHost) err() error {
	time.Sleep(200 * time.Millisecond)
	if h.down.Load() {
		return errors.New("connection refused")
	}
	return nil
}

func (h *fakeHost) authorize(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
	h.accessReviews.Add(1)
	err := h.err()
	if err != nil || h.revoked.Load() {
		return authorizer.DecisionNoOpinion, "", err
	}
	return authorizer.DecisionAllow, "", nil
}

func (h *fakeHost) Create(
	context.Context, *authenticationv1.TokenReview, metav1.CreateOptions,
) (*authenticationv1.TokenReview, error) {
	h.tokenReviews.Add(1)
	err := h.err()
	return &authenticationv1.TokenReview{Status: authenticationv1.TokenReviewStatus{Authenticated: err == nil}}, err
}

func watchRequest(ctx context.Context, name string) *http.Request {
	ctx = request.WithRequestInfo(ctx, &request.RequestInfo{
		IsResourceRequest: true, Verb: "watch", APIGroup: v1alpha1.GroupName, Resource: "inputmirrors",
		Namespace: "team", Name: name,
	})
	return httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
}

func TestWatchersShareReviews(t *testing.T) {
	const watchers, interval = 5000, 30 * time.Second
	for _, test := range []struct {
		name      string
		names     int
		exactOnly bool
	}{
		{name: "one name", names: 1},
		{name: "one name, exact only", names: 1, exactOnly: true},
		{name: "distinct names", names: watchers},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host := &fakeHost{}
				reviewer := NewReviewer(Options{
					Host: authorizer.AuthorizerFunc(host.authorize), Tokens: host, Interval: interval, ExactOnly: test.exactOnly,
					StaysOpen: func(*http.Request) bool { return true },
				})
				var ended atomic.Int64
				handler := reviewer.withReviews(http.HandlerFunc(func(_ http.ResponseWriter, in *http.Request) {
					<-in.Context().Done()
					ended.Add(1)
				}), &genericserver.Config{
					FeatureGate: feature.DefaultFeatureGate, Serializer: serializer.NewCodecFactory(runtime.NewScheme()),
				})
				for i := range watchers {
					reader := &user.DefaultInfo{Name: "reader"}
					ctx := context.WithValue(t.Context(), callerKey{}, &caller{user: reader, tokens: []string{"token"}})
					go handler.ServeHTTP(nil, watchRequest(request.WithUser(ctx, reader), fmt.Sprint(i%test.names)))
				}

				for _, down := range []bool{false, true, false} {
					host.down.Store(down)
					time.Sleep(time.Minute)
					assert.InDelta(t, 4, host.accessReviews.Swap(0), 1, "host down: %t", down)
					assert.InDelta(t, 4, host.tokenReviews.Swap(0), 1, "host down: %t", down)
					assert.Zero(t, ended.Load(), "host down: %t", down)
				}

				host.revoked.Store(true)
				time.Sleep(interval/2 + 5*time.Second)
				assert.Less(t, ended.Load(), int64(watchers), "the checks are spread")
				time.Sleep(interval)
				assert.EqualValues(t, watchers, ended.Load())
			})
		})
	}
}
