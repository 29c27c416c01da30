package replica

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/store"
	"example.io/inputmirror/pkg/registry"
)

var (
	errWatchEnded   = errors.New("the leader ended the watch")
	errLeaderSilent = errors.New("the leader has stopped answering")
	errGone         = errors.New("the leader does not have the history after this copy")
)

// standby keeps one store equal to the leader's.
type standby struct {
	resource string
	objects  *store.Store
	// caughtUp is called once the store has reached goal, the leader's version when the watch began. Then it is nil.
	caughtUp func()
	goal     uint64
	// While listing, objects are gathered in listed, and the old copy stays whole.
	listing bool
	listed  []*store.Object
	// pending are the events that wait for the evicted keys. See replay.
	pending []store.Replayed
	evicted sets.Set[string]
}

// copy follows the leader until the watch ends, and calls caughtUp once the stores are equal.
// It resumes where it can, which keeps the history from which clients resume after a failover.
func (s *standby) copy(ctx context.Context, leader *cluster.Connection, duration time.Duration, caughtUp func()) error {
	s.caughtUp, s.goal, s.evicted = caughtUp, 0, sets.New[string]()
	defer func() { s.listed, s.pending = nil, nil }()
	query := url.Values{
		"watch":               {"true"},
		"allowWatchBookmarks": {"true"},
		"timeoutSeconds":      {strconv.Itoa(int(duration.Seconds()))},
	}
	path := "/apis/" + v1alpha1.SchemeGroupVersion.String() + "/" + s.resource
	if version := s.objects.Version(); version > 0 && !s.listing {
		resumable, err := hasHistory(ctx, leader, path, version)
		if err != nil {
			return err
		}
		if resumable {
			if s.goal, err = currentVersion(ctx, leader, path); err != nil {
				return err
			}
			query.Set("resourceVersion", strconv.FormatUint(version, 10))
			return s.read(ctx, leader, path, query)
		}
	}
	query.Set("sendInitialEvents", "true")
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	s.listing = true
	return s.read(ctx, leader, path, query)
}

// hasHistory asks for one object at the version. A watch would report a missing version only after HTTP 200.
func hasHistory(ctx context.Context, leader *cluster.Connection, path string, version uint64) (bool, error) {
	body, err := open(ctx, leader, path, url.Values{
		"resourceVersion":      {strconv.FormatUint(version, 10)},
		"resourceVersionMatch": {string(metav1.ResourceVersionMatchExact)},
		"limit":                {"1"},
	})
	if errors.Is(err, errGone) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, body.Close()
}

func currentVersion(ctx context.Context, leader *cluster.Connection, path string) (uint64, error) {
	body, err := open(ctx, leader, path, url.Values{"limit": {"1"}})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var list struct{ Metadata metav1.ListMeta }
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return 0, fmt.Errorf("reading the leader's version: %w", err)
	}
	return strconv.ParseUint(list.Metadata.ResourceVersion, 10, 63)
}

func open(ctx context.Context, leader *cluster.Connection, path string, query url.Values) (io.ReadCloser, error) {
	request, err := leader.NewRequest(ctx, path, query, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(registry.CopyHeader, "true")
	response, err := leader.RoundTrip(request)
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), cluster.Classify(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	switch response.StatusCode {
	case http.StatusGone, http.StatusGatewayTimeout: // The second is for a version that it has not reached.
		return nil, errGone
	case http.StatusTooManyRequests:
		return nil, errNoLeader
	default:
		return nil, fmt.Errorf("the leader answered HTTP %d to a read of %s", response.StatusCode, path)
	}
}

func (s *standby) read(ctx context.Context, leader *cluster.Connection, path string, query url.Values) error {
	body, err := open(ctx, leader, path, query)
	if err != nil {
		s.listing = s.listing || errors.Is(err, errGone)
		return err
	}
	defer body.Close()
	s.reportIfCaughtUp()
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	lines.Split(wholeLines)
	for lines.Scan() {
		if err := s.apply(lines.Bytes()); err != nil {
			s.listing = true // Resuming would only come to the same gap, or the same event.
			return err
		}
		s.reportIfCaughtUp()
	}
	// net/http has no value for this error, which is that of a ping without an answer.
	if err := lines.Err(); err != nil && strings.Contains(err.Error(), "client connection lost") {
		return errLeaderSilent
	}
	return errWatchEnded
}

func (s *standby) reportIfCaughtUp() {
	if s.caughtUp != nil && !s.listing && s.objects.Version() >= s.goal {
		s.caughtUp()
		s.caughtUp = nil
	}
}

// wholeLines is a bufio.SplitFunc that drops a last line which was cut short.
func wholeLines(data []byte, _ bool) (advance int, line []byte, err error) {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return end + 1, data[:end], nil
	}
	return 0, nil, nil
}

func (s *standby) apply(line []byte) error {
	event, err := parseEvent(line)
	switch {
	case err != nil:
		return err
	case !s.listing:
		return s.replay(event)
	case event.Type != watch.Bookmark:
		s.listed = append(s.listed, event.Object)
	default:
		s.objects.Replace(s.listed, event.Version)
		s.listing, s.listed = false, nil
	}
	return nil
}

// replay holds events back from one that has lost its data until that object has been replaced, as it has been
// on the leader. So a copy that lags behind a hot mirror keeps its history, and never shows a mirror without its data.
func (s *standby) replay(event store.Replayed) error {
	s.pending = append(s.pending, event)
	if event.Evicted && event.Type != watch.Deleted {
		s.evicted.Insert(event.Object.Key())
	} else if event.Object != nil {
		s.evicted.Delete(event.Object.Key())
	}
	if s.evicted.Len() > 0 {
		return nil
	}
	defer func() { s.pending = nil }()
	return s.objects.Replay(s.pending...)
}

func parseEvent(line []byte) (event store.Replayed, err error) {
	opening, text, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("}")), []byte(`","object":`))
	opening, event.Withdraws = bytes.CutPrefix(bytes.TrimPrefix(opening, []byte("{")), []byte(registry.WithdrawsMember))
	opening, event.Evicted = bytes.CutPrefix(opening, []byte(registry.EvictedMember))
	switch event.Type = watch.EventType(bytes.TrimPrefix(opening, []byte(`"type":"`))); event.Type {
	case watch.Added, watch.Modified, watch.Deleted:
		if event.Object, err = store.ParseObject(text); err == nil {
			event.Version = event.Object.Version()
		}
	case watch.Bookmark:
		var bookmark metav1.PartialObjectMetadata
		if err = json.Unmarshal(text, &bookmark); err == nil {
			event.Version, err = strconv.ParseUint(bookmark.ResourceVersion, 10, 63)
		}
	default:
		err = errGone
	}
	return event, err
}
