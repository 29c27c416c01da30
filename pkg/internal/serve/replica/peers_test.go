package replica

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestOnlyReplicasMaySendTheirHeaders(t *testing.T) {
	authorize := func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetUser().GetName() == "renamed" && a.GetVerb() == "update" && a.GetName() == "lease" {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	}
	peers := Peers{"server", types.NamespacedName{Name: "lease"}, authorizer.AuthorizerFunc(authorize)}
	guarded := peers.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), scheme.Codecs)
	send := func(username, header string) int {
		ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{})
		ctx = request.WithUser(ctx, &user.DefaultInfo{Name: username})
		in, out := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder()
		in.Header.Set(header, "true")
		guarded.ServeHTTP(out, in)
		return out.Code
	}
	for _, header := range []string{"Mirror-Peer", "X-Mirror-Caller", "X-Mirror-Position", "X-Mirror-Copy"} {
		assert.Equal(t, http.StatusForbidden, send("tenant", header), header)
		assert.Equal(t, http.StatusOK, send("server", header), header)
		assert.Equal(t, http.StatusOK, send("renamed", header), header)
	}
	assert.Equal(t, http.StatusOK, send("tenant", "X-Other"))
}
