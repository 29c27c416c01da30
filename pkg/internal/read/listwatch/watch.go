package listwatch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// WatchEnd is how a watch ended that had been open.
type WatchEnd int

const (
	// EndedOnTime is the server's own end, at the timeout that it was given.
	EndedOnTime WatchEnd = iota
	// EndedLate is any other end after that timeout, of a stream that was still alive.
	EndedLate
	// EndedEarly is an end before the timeout, as by a proxy or a restart.
	EndedEarly
	// NeverEnded is a silent stream that was closed from this side. It is frozen, or the server ignores timeouts.
	NeverEnded
)

// WatchRequest is one watch of a Reader's query.
type WatchRequest struct {
	// From is the resourceVersion to start after. It is empty for an API that has none.
	From     string
	Duration time.Duration
	// AfterList says that the server has just answered, so that late headers are a proxy's doing and no outage.
	AfterList bool
	// Turn may be a Connection's EventTurn that has begun. The watch ends it after its first event.
	Turn *share.Turn
	// Opened is called once, before any event.
	Opened  func()
	OnEvent func(watch.EventType, *payload.Object) error
}

// Watch runs one watch to its end. It returns an error if it cannot be resumed.
func (r *Reader) Watch(ctx context.Context, w WatchRequest) (WatchEnd, error) {
	seconds := max(int(w.Duration.Seconds()), 1)
	duration := time.Duration(seconds) * time.Second
	grace := max(4*time.Second, r.session.owner.WatchTimeout/6)
	outgoing := request{timeout: RequestTimeout, query: url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(seconds)},
	}}
	if w.From != "" {
		outgoing.query.Set("resourceVersion", w.From)
	}
	var isOpen bool
	markOpen := sync.OnceFunc(func() {
		isOpen = true
		r.session.owner.openWatches.Add(1)
		w.Opened()
	})
	defer func() {
		if isOpen {
			r.session.owner.openWatches.Add(-1)
		}
	}()
	if w.AfterList || r.session.owner.holdsHeaders.Load() {
		outgoing.timeout = duration + grace
		outgoing.onSlowHeaders = func() {
			r.session.owner.holdsHeaders.Store(true)
			markOpen()
		}
	}

	started := time.Now()
	clock := watchClock{due: started.Add(duration), grace: grace, deadline: started.Add(outgoing.timeout)}
	body, err := r.open(ctx, VerbWatch, outgoing)
	if err != nil {
		if isOpen && (isCut(err) || statusOf(err) > http.StatusInternalServerError) {
			return clock.judge(err), ctx.Err() // A proxy gave up before the first event.
		}
		return EndedEarly, err
	}
	defer body.close()
	body.longEvent = w.Turn
	if !isOpen {
		clock.deadline = time.Now().Add(duration + grace)
	}
	body.watchdog.Reset(time.Until(clock.deadline))
	markOpen()

	err = relayEvents(body, w.OnEvent, &clock.lastEvent)
	if !isCut(err) {
		return EndedEarly, r.explain(err)
	}
	return clock.judge(err), ctx.Err()
}

// ErrWatchFailed is an ERROR event. The commonest says that the version is too old, so the cure is a new list.
var ErrWatchFailed = source.Unreachable("the server ended the watch with an error")

func relayEvents(body *stream, onEvent func(watch.EventType, *payload.Object) error, lastEvent *time.Time) error {
	for {
		err := body.readEvent(func(eventType watch.EventType, object *payload.Object) error {
			if eventType == watch.Error {
				return ErrWatchFailed
			}
			return onEvent(eventType, object)
		})
		if err != nil {
			return err
		}
		*lastEvent = time.Now()
	}
}

// isCut reports whether the stream merely stopped, with nothing wrong in what it held.
func isCut(err error) bool {
	_, refused := errors.AsType[ForbiddenVerb](err)
	return !refused && !errors.Is(err, errValueTooLarge) && !errors.Is(err, ErrCrowded) &&
		cluster.Classify(err) == cluster.NoAnswer
}

// watchClock holds the times by which the end of a watch is judged.
type watchClock struct {
	// The server should end the watch when it is due. This side ends it at the deadline, a grace later.
	due, deadline time.Time
	grace         time.Duration
	lastEvent     time.Time
}

func (c watchClock) judge(end error) WatchEnd {
	const clockError, latency = 100 * time.Millisecond, 2 * time.Second
	switch late := time.Since(c.due); {
	case late < -clockError:
		return EndedEarly
	case late < latency && errors.Is(end, io.EOF):
		return EndedOnTime
	case time.Now().Before(c.deadline) || time.Since(c.lastEvent) < c.grace:
		return EndedLate
	default:
		return NeverEnded
	}
}
