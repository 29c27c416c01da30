package replica

import (
	"context"
	"errors"
	"net/http"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/registry"
)

// peerHeaders are all the headers that only a replica may send.
var peerHeaders = []string{cluster.PeerHeader, callerHeader, positionHeader, registry.CopyHeader}

// Peers tells the other replicas from ordinary users.
type Peers struct {
	// Username is this replica's own, or "" if it is not known.
	Username string
	// Whoever may update the Lease could lead, and so counts as a replica under any name.
	Lease      types.NamespacedName
	Authorizer authorizer.Authorizer
}

// Guard refuses a request that has a replica's header and comes from someone else, so that next may believe those
// headers. Dropping them would let a replica that is not recognized take an ordinary watch for a complete copy.
func (p Peers) Guard(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		at := slices.IndexFunc(peerHeaders, func(name string) bool { return len(in.Header.Values(name)) > 0 })
		sender, _ := request.UserFrom(in.Context())
		if at < 0 || p.includes(in.Context(), sender) {
			next.ServeHTTP(w, in)
			return
		}
		info, _ := request.RequestInfoFrom(in.Context())
		err := apierrors.NewForbidden(v1alpha1.Resource(info.Resource), info.Name,
			errors.New("only a replica of this server may send the header "+peerHeaders[at]))
		responsewriters.ErrorNegotiated(err, serializer, v1alpha1.SchemeGroupVersion, w, in)
	})
}

func (p Peers) includes(ctx context.Context, sender user.Info) bool {
	if p.Username != "" && sender.GetName() == p.Username {
		return true
	}
	decision, _, _ := p.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		ResourceRequest: true, User: sender, Verb: "update", Namespace: p.Lease.Namespace, Name: p.Lease.Name,
		APIGroup: coordinationv1.GroupName, APIVersion: coordinationv1.SchemeGroupVersion.Version, Resource: "leases",
	})
	return decision == authorizer.DecisionAllow
}
