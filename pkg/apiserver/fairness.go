package apiserver

import (
	"cmp"
	"context"
	"math"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/leader/term"
	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/serve/replica"
	"example.io/inputmirror/pkg/internal/store"
)

// newLimiter gives readers what the mirrors leave of the budget, and an eighth of it even when they leave less.
func (o *Options) newLimiter(
	mirrors *store.Store, leader *term.Leader, processor *share.Processor, budget int64,
) *readers.Limiter {
	return readers.NewLimiter(readers.Options{
		MaxRequests: cmp.Or(int64(o.run.MaxRequestsInFlight), math.MaxInt64),
		MaxBytes: func() int64 {
			held := mirrors.Bytes() // A follower has only its copy.
			if ledger := leader.Ledger(); ledger != nil {
				held = ledger.Usage().Memory
			}
			return max(budget-held, budget/8)
		},
		Replaced: mirrors.ReplacedBytes, Processor: processor,
	})
}

func headBytesOf(in *http.Request) int {
	bytes := len(in.URL.RawQuery)
	for name, values := range in.Header {
		for _, value := range values {
			bytes += len(name) + len(value)
		}
	}
	return bytes
}

var errOverShare = apierrors.NewTooManyRequests("you have more requests open than your share of the server allows", 1)

// withFairShares takes the place of the stock limit on requests in flight, which one user can fill, and which
// then refuses probes and discovery too. A read that a follower forwards counts against its caller.
func withFairShares(next http.Handler, limiter *readers.Limiter, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		ctx := in.Context()
		info, _ := request.RequestInfoFrom(ctx)
		user, _ := request.UserFrom(ctx)
		caller := user.GetName()
		if in.Header.Get(cluster.PeerHeader) != "" {
			caller = replica.CallerOf(in)
		}
		if !info.IsResourceRequest || caller == "" {
			next.ServeHTTP(w, in)
			return
		}
		admitted := limiter.Admit(caller, isWatch(in), headBytesOf(in), streamFrom(ctx).abort)
		if admitted == nil {
			responsewriters.ErrorNegotiated(errOverShare, serializer, v1alpha1.SchemeGroupVersion, w, in)
			return
		}
		defer admitted.Done()
		next.ServeHTTP(w, in.WithContext(readers.WithRequest(ctx, admitted)))
	})
}

// limitReviews bounds the questions to the host that are open at once, so that a flood of requests neither reaches the
// host nor holds up others.
func limitReviews(host authorizer.Authorizer) authorizer.Authorizer {
	reviews := share.NewScheduler(share.Limits{Slots: 1024, PerParty: 16})
	authorize := func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		turn := reviews.Turn(share.Reader(a.GetUser().GetName()))
		defer turn.End()
		if err := turn.Wait(ctx); err != nil {
			return authorizer.DecisionNoOpinion, "", err
		}
		return host.Authorize(ctx, a)
	}
	return authorizer.AuthorizerFunc(authorize)
}
