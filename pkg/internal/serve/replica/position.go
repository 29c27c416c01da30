package replica

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// positionHeader on a list asks for a position in place of the objects. So it needs no permission of its own.
	// On a watch, each byte of the request's body asks for one.
	positionHeader = "X-Mirror-Position"
	// positionTimeout bounds a request for a position that many reads wait for.
	positionTimeout = 10 * time.Second
)

// position is all that a follower needs from the leader to answer a read as the leader would.
type position struct {
	// Version is 0 from a leader whose release knows no positions.
	Version uint64 `json:"version"`
	// Oldest is where the leader's history begins. It does not vouch for what a copy has from before.
	Oldest        uint64   `json:"oldest"`
	Misconfigured string   `json:"misconfigured,omitempty"`
	Incomplete    []string `json:"incomplete,omitempty"`
	// WarnedNamespaces, unless it is empty, has the only ones that Misconfigured is about.
	WarnedNamespaces []string `json:"warnedNamespaces,omitempty"`
}

func (r *Replica) servePosition(
	w http.ResponseWriter, in *http.Request, info *request.RequestInfo,
) *apierrors.StatusError {
	selection, err := selectionOf(info.Namespace, in.URL.Query())
	if err != nil || info.Verb == "get" {
		return apierrors.NewBadRequest("only a valid list or watch has a position")
	}
	answer, isServing := r.position(info.Resource, selection)
	if !isServing {
		return errNotServing
	}
	w.Header().Set("Content-Type", "application/json")
	answers := json.NewEncoder(w) // It fails only if the follower has gone.
	if info.Verb == "list" {
		_ = answers.Encode(answer)
		return nil
	}
	for question := make([]byte, 1); http.NewResponseController(w).Flush() == nil; _ = answers.Encode(answer) {
		if _, err := io.ReadFull(in.Body, question); err != nil || in.Context().Err() != nil {
			break
		}
		if answer, isServing = r.position(info.Resource, selection); !isServing {
			break
		}
	}
	return nil
}

func (r *Replica) position(resource string, selection store.Selection) (answer position, isServing bool) {
	writer := r.servingWriter()
	if writer == nil {
		return answer, false
	}
	// The Warnings come first, so that the version has whatever a missing Warning promises.
	answer.Misconfigured = writer.Misconfigured(resource, selection.Namespace(), selection.Name())
	answer.Incomplete = writer.Incomplete(resource, selection)
	if answer.Misconfigured != "" {
		answer.WarnedNamespaces = writer.WarnedNamespaces()
	}
	objects := r.byResource[resource]
	answer.Version, answer.Oldest = objects.Version(), objects.Oldest()
	return answer, true
}

func selectionOf(namespace string, query url.Values) (store.Selection, error) {
	byField, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return store.Selection{}, err
	}
	byLabel, err := labels.Parse(query.Get("labelSelector"))
	return store.Select(namespace, byLabel, byField), err
}

// position asks for that of a list. It gives up once another replica is known to lead.
func (l *leader) position(
	ctx context.Context, resource, namespace string, list url.Values,
) (answer position, refusal *apierrors.StatusError) {
	ctx, cancel := context.WithTimeout(ctx, positionTimeout)
	defer cancel()
	defer context.AfterFunc(l.current, cancel)()
	if namespace != "" {
		resource = path.Join("namespaces", namespace, resource)
	}
	query := url.Values{"limit": {"1"}, "fieldSelector": list["fieldSelector"], "labelSelector": list["labelSelector"]}
	body, refusal := l.requestPosition(ctx, resource, query, http.NoBody)
	if body == nil {
		return answer, refusal
	}
	defer body.Close()
	if json.NewDecoder(body).Decode(&answer) != nil {
		return position{}, errNotServing
	}
	return answer, nil
}

// requestPosition may return neither answers nor a refusal. The read is then forwarded, for the leader's own error.
func (l *leader) requestPosition(
	ctx context.Context, resource string, query url.Values, questions io.ReadCloser,
) (answers io.ReadCloser, refusal *apierrors.StatusError) {
	out, err := l.connection.NewRequest(ctx, "/apis/"+v1alpha1.SchemeGroupVersion.String()+"/"+resource, query, nil)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	out.Header.Set(positionHeader, "true")
	out.Body, out.GetBody = questions, nil
	response, err := l.connection.RoundTrip(out)
	if err != nil {
		return nil, errNotServing
	}
	switch code := response.StatusCode; code {
	case http.StatusOK:
		return response.Body, nil
	case http.StatusUnauthorized, http.StatusForbidden:
		refusal = errRefusedByLeader(code)
	case http.StatusTooManyRequests:
		refusal = errNotServing
	}
	_ = response.Body.Close()
	return nil, refusal
}
