package remote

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

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

var errFrozen = source.Unreachable("the watch is frozen: it delivers nothing, not even its end")

// watchEnd is how a watch ended that had been open.
type watchEnd int

const (
	// endedOnTime is the server's own end, at the timeout that it was given.
	endedOnTime watchEnd = iota
	// endedLate is any other end after that timeout, of a stream that was still alive.
	endedLate
	// endedEarly is an end before the timeout, as by a proxy or a restart.
	endedEarly
	// neverEnded is a silent stream that was closed from this side. It is frozen, or the server ignores timeouts.
	neverEnded
)

// watchRequest is one watch of a reader's query.
type watchRequest struct {
	// from is the resourceVersion to start after. It is empty for an API that has none.
	from     string
	duration time.Duration
	// afterList says that the server has just answered, so that late headers are a proxy's doing and no outage.
	afterList bool
	// opened is called once, before any event.
	opened  func()
	onEvent func(watch.EventType, *payload.Object) error
}

// watch runs one watch to its end. It returns an error if it cannot be resumed.
func (r *reader) watch(ctx context.Context, w watchRequest) (watchEnd, error) {
	seconds := max(int(w.duration.Seconds()), 1)
	duration := time.Duration(seconds) * time.Second
	grace := max(4*time.Second, r.cluster.options.WatchTimeout/6)
	outgoing := request{timeout: requestTimeout, query: url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(seconds)},
	}}
	if w.from != "" {
		outgoing.query.Set("resourceVersion", w.from)
	}
	var isOpen bool
	markOpen := sync.OnceFunc(func() {
		isOpen = true
		r.cluster.openWatches.Add(1)
		w.opened()
	})
	defer func() {
		if isOpen {
			r.cluster.openWatches.Add(-1)
		}
	}()
	if w.afterList || r.cluster.holdsHeaders.Load() {
		outgoing.timeout = duration + grace
		outgoing.onSlowHeaders = func() {
			r.cluster.holdsHeaders.Store(true)
			markOpen()
		}
	}

	started := time.Now()
	clock := watchClock{due: started.Add(duration), grace: grace, deadline: started.Add(outgoing.timeout)}
	body, err := r.open(ctx, verbWatch, outgoing)
	if err != nil {
		if isOpen && (isCut(err) || statusOf(err) > http.StatusInternalServerError) {
			return clock.judge(err), ctx.Err() // A proxy gave up before the first event.
		}
		return endedEarly, err
	}
	defer body.close()
	if !isOpen {
		clock.deadline = time.Now().Add(duration + grace)
	}
	body.watchdog.Reset(time.Until(clock.deadline))
	markOpen()

	err = relayEvents(body, w.onEvent, &clock.lastEvent)
	if !isCut(err) {
		return endedEarly, r.explain(err)
	}
	return clock.judge(err), ctx.Err()
}

// errWatchFailed is an ERROR event. The commonest says that the version is too old, so the cure is a new list.
var errWatchFailed = source.Unreachable("the server ended the watch with an error")

func relayEvents(body *stream, onEvent func(watch.EventType, *payload.Object) error, lastEvent *time.Time) error {
	for {
		err := body.readEvent(func(eventType watch.EventType, object *payload.Object) error {
			if eventType == watch.Error {
				return errWatchFailed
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
	_, refused := errors.AsType[forbiddenVerb](err)
	return !refused && !errors.Is(err, errValueTooLarge) && cluster.Classify(err) == cluster.NoAnswer
}

// watchClock holds the times by which the end of a watch is judged.
type watchClock struct {
	// The server should end the watch when it is due. This side ends it at the deadline, a grace later.
	due, deadline time.Time
	grace         time.Duration
	lastEvent     time.Time
}

func (c watchClock) judge(end error) watchEnd {
	const clockError, latency = 100 * time.Millisecond, 2 * time.Second
	switch late := time.Since(c.due); {
	case late < -clockError:
		return endedEarly
	case late < latency && errors.Is(end, io.EOF):
		return endedOnTime
	case time.Now().Before(c.deadline) || time.Since(c.lastEvent) < c.grace:
		return endedLate
	default:
		return neverEnded
	}
}

// proveWatch shows with a short watch that watches are allowed, stay open and are not frozen.
func (r *reader) proveWatch(ctx context.Context) error {
	isEmpty := true
	probe := watchRequest{
		duration: time.Second, afterList: true,
		opened: func() {}, onEvent: func(watch.EventType, *payload.Object) error { return nil },
	}
	err := r.cluster.inTurn(ctx, func() error {
		page, err := r.metadataOnly().listPage(ctx, pageOf(1, ""), func(*payload.Object) error {
			isEmpty = false
			return nil
		})
		probe.from = page.ResourceVersion
		return err
	})
	if err != nil {
		return err
	}
	end, err := r.watch(ctx, probe)
	switch {
	case err != nil:
		return err
	case end == endedEarly:
		return cluster.NoAnswer
	case end != neverEnded || isEmpty:
		return nil
	}

	// The server may just ignore timeouts. If so, a watch from version 0 delivers the objects that exist.
	delivered := source.Unreachable("an event was delivered")
	probe.from, probe.onEvent = "0", func(watch.EventType, *payload.Object) error { return delivered }
	_, err = r.watch(ctx, probe)
	switch {
	case errors.Is(err, delivered):
		return nil
	case err == nil:
		return errFrozen
	default:
		return err
	}
}
