package replica

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/store"
)

// catchUpTimeout is how long a read waits for the copy to reach the leader's version, before it is forwarded.
const catchUpTimeout = 250 * time.Millisecond

// copyView is the registry.Writer of one read that a follower answers.
type copyView struct {
	position position
	mirrors  *store.Store
	stopped  <-chan struct{}
}

type copyViewKey struct{}

func (v *copyView) Stopped() <-chan struct{}                    { return v.stopped }
func (v *copyView) Incomplete(string, store.Selection) []string { return v.position.Incomplete }
func (v *copyView) Misconfigured(_, _, _ string) string         { return v.position.Misconfigured }

// Unknown and Unavailable are asked only of an object that has changed since viewOfCopy looked at it.
func (v *copyView) Unknown(_, _, _ string) string { return "" }

func (v *copyView) Unavailable(namespace, name string) string {
	object := v.mirrors.Get(naming.Key(namespace, name))
	if object != nil && store.Decode[v1alpha1.InputMirror](object).Spec.DataOnly {
		return "its data has just been dropped"
	}
	return ""
}

// viewOfCopy returns a view once the copy has all that the leader had when the read arrived.
// It returns nil for a read that only the leader can answer.
func (r *Replica) viewOfCopy(
	in *http.Request, info *request.RequestInfo, l *leader,
) (*copyView, *apierrors.StatusError) {
	lifetime, objects := r.copyLifetime.Load(), r.byResource[info.Resource]
	if lifetime == nil || (*lifetime).Err() != nil || asksForTally(in, info) {
		return nil, nil
	}
	var at position
	var refusal *apierrors.StatusError
	if info.Verb == "get" {
		at, refusal = positionOfGet(info, objects, l)
	} else {
		at, refusal = positionOfCollection(in, info, objects, l)
	}
	if at.Version == 0 {
		return nil, refusal
	}
	if objects.Version() < at.Version {
		ctx, cancel := context.WithTimeout(in.Context(), catchUpTimeout)
		defer cancel()
		if objects.WaitFor(ctx, at.Version) != nil {
			return nil, nil
		}
	}
	// Catching up may have changed what the copy can answer.
	if info.Verb == "get" && !hasWhole(objects, info) || info.Verb != "get" && !hasHistoryFor(in, info, objects, at) {
		return nil, nil
	}
	return &copyView{position: at, mirrors: r.stores.Mirrors, stopped: (*lifetime).Done()}, nil
}

func positionOfGet(info *request.RequestInfo, objects *store.Store, l *leader) (position, *apierrors.StatusError) {
	if !hasWhole(objects, info) {
		return position{}, nil
	}
	at, refusal := l.shared[info.Resource].get()
	if at.Misconfigured != "" && (at.WarnedNamespaces == nil || slices.Contains(at.WarnedNamespaces, info.Namespace)) {
		return position{}, nil // The Warning may be about other mirrors.
	}
	at.Misconfigured = ""
	return at, refusal
}

// hasWhole reports whether the object is there with its data. Only the leader knows why one is not.
func hasWhole(objects *store.Store, info *request.RequestInfo) bool {
	object := objects.Get(naming.Key(info.Namespace, info.Name))
	return object != nil && (!object.Data().IsZero() || info.Resource != v1alpha1.ResourceInputMirrors)
}

func positionOfCollection(
	in *http.Request, info *request.RequestInfo, objects *store.Store, l *leader,
) (position, *apierrors.StatusError) {
	// The deprecated path /watch/…/NAME has its name outside the field selector.
	if len(info.Parts) > 1 || !hasHistoryFor(in, info, objects, position{}) {
		return position{}, nil
	}
	return l.position(in.Context(), info.Resource, info.Namespace, in.URL.Query())
}

// hasHistoryFor reports whether the copy has what a list or watch needs of the past. The leader may have more.
func hasHistoryFor(in *http.Request, info *request.RequestInfo, objects *store.Store, at position) bool {
	query := in.URL.Query()
	selection, err := selectionOf(info.Namespace, query)
	if err != nil {
		return false
	}
	if token := query.Get("continue"); token != "" {
		_, version, err := storage.DecodeContinue(token, "/")
		return err == nil && version > 0 && uint64(version) >= at.Oldest &&
			objects.Keeps(uint64(version), selection.Namespace())
	}
	version, _ := strconv.ParseUint(query.Get("resourceVersion"), 10, 64) // The handler refuses a bad one.
	if !readsHistory(info, query) || version == 0 {
		return true
	}
	if info.Verb == "list" || version < at.Oldest {
		return false
	}
	if at.Version == 0 && version > objects.Version() {
		return true // The client may have come from the leader, and be a little ahead.
	}
	cursor, err := objects.Resume(selection, version)
	if err == nil {
		cursor.Close()
	}
	return err == nil
}

// readsHistory reports whether a read with a resourceVersion is of that very version, and not of any since.
func readsHistory(info *request.RequestInfo, query url.Values) bool {
	match := metav1.ResourceVersionMatch(query.Get("resourceVersionMatch"))
	if info.Verb == "list" {
		return match == metav1.ResourceVersionMatchExact || match == "" && query.Has("limit")
	}
	return query.Get("sendInitialEvents") != "true"
}
