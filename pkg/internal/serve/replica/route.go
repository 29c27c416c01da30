package replica

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
)

// leaderRetryInterval is the pause before a read tries the same leader again.
const leaderRetryInterval = 200 * time.Millisecond

// WithRouting has each read answered by this replica or the leader. It must run after Peers.Guard, and after
// authorization: the leader sees this replica's identity, not the caller's.
func (r *Replica) WithRouting(local http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info, _ := request.RequestInfoFrom(in.Context())
		var err *apierrors.StatusError
		switch {
		case info.APIGroup != v1alpha1.GroupName || r.byResource[info.Resource] == nil || in.Method != http.MethodGet:
			local.ServeHTTP(w, in)
		case in.Header.Get(cluster.PeerHeader) != "":
			err = r.servePeer(w, in, info, local)
		default:
			err = r.serveClient(w, in, info, local)
		}
		if err != nil {
			responsewriters.ErrorNegotiated(err, serializer, v1alpha1.SchemeGroupVersion, w, in)
		}
	})
}

// servePeer never forwards, or two replicas that each take the other for the leader would loop.
func (r *Replica) servePeer(
	w http.ResponseWriter, in *http.Request, info *request.RequestInfo, local http.Handler,
) *apierrors.StatusError {
	r.awaitRole(in.Context(), time.Now().Add(leaderWaitTimeout), func(current role) bool { return !current.starting })
	if in.Header.Get(positionHeader) != "" {
		return r.servePosition(w, in, info)
	}
	return r.serveHere(w, in, info, local)
}

func (r *Replica) serveHere(
	w http.ResponseWriter, in *http.Request, info *request.RequestInfo, local http.Handler,
) *apierrors.StatusError {
	if asksForTally(in, info) {
		return r.serveTally(w, in, info)
	}
	local.ServeHTTP(w, in)
	return nil
}

// serveClient rides out a change of leader, so that the client does not use up its retries.
func (r *Replica) serveClient(
	w http.ResponseWriter, in *http.Request, info *request.RequestInfo, local http.Handler,
) *apierrors.StatusError {
	ctx, deadline := in.Context(), time.Now().Add(leaderWaitTimeout)
	for {
		current := r.awaitRole(ctx, deadline, func(next role) bool { return next.writer != nil || next.leader != nil })
		if current.leader == nil {
			return r.serveHere(w, in, info, local)
		}
		view, err := r.viewOfCopy(in, info, current.leader)
		if view != nil {
			local.ServeHTTP(w, in.WithContext(context.WithValue(ctx, copyViewKey{}, view)))
		} else if err == nil {
			err = current.leader.forward(w, in, info.Verb == "watch")
		}
		if err != errNotServing || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		r.awaitRole(ctx, time.Now().Add(leaderRetryInterval), func(next role) bool { return next != current })
	}
}
