package replica

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"sync"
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
	positionHeader = "X-Mirror-Position"
	// positionTimeout bounds a request for a position that many reads wait for.
	positionTimeout = 10 * time.Second
	// busyInterval is the least time between two requests for a shared position, while gets come in crowds.
	busyInterval = 3 * time.Millisecond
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
	if err != nil || info.Verb != "list" {
		return apierrors.NewBadRequest("only a valid list has a position")
	}
	writer := r.servingWriter()
	if writer == nil {
		return errNotServing
	}
	objects := r.byResource[info.Resource]
	// The Warnings come first, so that the version has whatever a missing Warning promises.
	answer := position{
		Misconfigured: writer.Misconfigured(info.Resource, selection.Namespace(), selection.Name()),
		Incomplete:    writer.Incomplete(info.Resource, selection),
	}
	if answer.Misconfigured != "" {
		answer.WarnedNamespaces = writer.WarnedNamespaces()
	}
	answer.Version, answer.Oldest = objects.Version(), objects.Oldest()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the follower has gone.
	return nil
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
	out, err := l.connection.NewRequest(ctx, "/apis/"+v1alpha1.SchemeGroupVersion.String()+"/"+resource, query, nil)
	if err != nil {
		return answer, apierrors.NewInternalError(err)
	}
	out.Header.Set(positionHeader, "true")
	response, err := l.connection.RoundTrip(out)
	if err != nil {
		return answer, errNotServing
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return answer, errRefusedByLeader(code)
	case err != nil || code == http.StatusTooManyRequests:
		return answer, errNotServing
	case code != http.StatusOK || json.Unmarshal(body, &answer) != nil:
		return position{}, nil // The read is forwarded, and so gets the leader's own error.
	}
	return answer, nil
}

// sharedPosition lets concurrent gets share requests for the position of a whole resource.
// Unlike singleflight, it never gives a get an answer that was asked for before the get arrived.
type sharedPosition struct {
	ask func() (position, *apierrors.StatusError)

	// mu guards the fields below.
	mu      sync.Mutex
	next    *positionCall
	running bool
}

type positionCall struct {
	gets    int
	done    chan struct{}
	answer  position
	refusal *apierrors.StatusError
}

func (s *sharedPosition) get() (position, *apierrors.StatusError) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &positionCall{done: make(chan struct{})}
	}
	call := s.next
	call.gets++
	if !s.running {
		s.running = true
		go s.run()
	}
	s.mu.Unlock()
	<-call.done
	return call.answer, call.refusal
}

func (s *sharedPosition) run() {
	for {
		s.mu.Lock()
		call := s.next
		s.next, s.running = nil, call != nil
		s.mu.Unlock()
		if call == nil {
			return
		}
		began := time.Now()
		call.answer, call.refusal = s.ask()
		close(call.done)
		if call.gets > 1 {
			time.Sleep(busyInterval - time.Since(began))
		}
	}
}
