package feed

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// maxFailedWatches is how many watches in a row may end at once before an open one stops counting as healthy.
const maxFailedWatches = 3

var errFrozen = source.Unreachable("the watch is frozen: it delivers nothing, not even its end")

// feed lists and watches one Query. Its fields belong to its goroutine, but for versions.
type feed struct {
	client  *Client
	query   source.Query
	handler Handler

	versions versions
	// beforeList has the versions as of resourceVersion, from the start of a new list until one has ended.
	beforeList map[nameHash]version
	// takeover is the last that they have been compared for.
	takeover *cluster.Takeover
	// resourceVersion is how far the feed has read. It is empty if the API has no versions.
	resourceVersion string
	listDuration    time.Duration
	// live is the State that the last list gave.
	live source.State
	// resumeOn is where the last attempt read from, if the next may go on without a list.
	resumeOn      listwatch.Endpoint
	failedWatches int
	refusal       refusal
	schedule      watchSchedule
	// event is reused, since a list may have a million.
	event Event
}

// refusal is the last 403 that a feed got.
type refusal struct {
	verb  listwatch.ForbiddenVerb
	at    time.Time
	fault source.Fault
}

func (f *feed) emit(ctx context.Context, event Event) error {
	f.event = event
	f.event.State, f.event.Contents, f.event.Position = f.live, f.versions.contents(), Position(f.resourceVersion)
	err := f.handler.Handle(ctx, &f.event)
	f.event.Object = nil // Or each idle feed would keep the buffers of its last object.
	return err
}

// emitObject takes nil for an object that has left the query.
func (f *feed) emitObject(
	ctx context.Context, eventType EventType, r *listwatch.Reader, name types.NamespacedName, object *payload.Object,
) error {
	mayNotMatch := object != nil && !r.Matches(object)
	return f.emit(ctx, Event{Type: eventType, Name: name, Object: object, MayNotMatch: mayNotMatch})
}

// emitEnd is for the events that can neither block nor fail. It needs no particular goroutine.
func (f *feed) emitEnd(eventType EventType, fault source.Fault) {
	_ = f.handler.Handle(context.Background(), &Event{Type: eventType, State: source.State{Fault: fault}})
}

func (f *feed) report(fault source.Fault) { f.emitEnd(Failed, fault) }

func (f *feed) attempt(ctx context.Context, s *listwatch.Session, succeeded func()) (err error) {
	defer func() { f.emitEnd(AttemptEnded, cluster.Classify(err)) }()
	resumeOn := f.resumeOn
	f.resumeOn = listwatch.Endpoint{}
	r, err := f.newReader(ctx, s)
	if err != nil {
		return err
	}
	realReadInterval := f.client.connection.WatchTimeout / 6
	if time.Since(f.refusal.at) < realReadInterval && r.ReviewDenies(ctx, string(f.refusal.verb)) {
		return f.refusal.fault
	}

	err = f.read(ctx, r, resumeOn == r.Endpoint(), succeeded)
	for errors.Is(err, errListAgain) { // This list is routine, so it is no fault.
		err = f.read(ctx, r, false, succeeded)
	}
	verb, refused := errors.AsType[listwatch.ForbiddenVerb](err)
	if !refused {
		return err
	}
	if verb != f.refusal.verb {
		f.refusal = refusal{verb: verb, fault: r.ExplainRefusal(ctx, verb)}
	}
	f.refusal.at = time.Now()
	return f.refusal.fault
}

// read lists, unless it can resume, and then watches until that fails.
func (f *feed) read(ctx context.Context, r *listwatch.Reader, resume bool, succeeded func()) error {
	defer f.emitEnd(Interrupted, source.Fault{})
	if !resume {
		if err := f.list(ctx, r); err != nil {
			return err
		}
	}

	var liveSince time.Time
	verified, err := f.follow(ctx, r, resume, func() {
		liveSince, f.refusal = time.Now(), refusal{}
		succeeded()
		_ = f.emit(ctx, Event{Type: Watching}) // The watch is open whatever the handler makes of it.
		if f.client.Health().Fault != (source.Fault{}) {
			f.client.checkHealth.Send()
		}
	})
	if verified && r.Session().Lifetime().Err() != nil && f.resourceVersion != "" && !liveSince.IsZero() {
		f.resumeOn = r.Endpoint() // Only the credential has changed.
	}
	switch {
	case ctx.Err() != nil, errors.Is(err, errListAgain):
		return err
	case errors.Is(err, errFrozen):
		f.failedWatches = maxFailedWatches
	case liveSince.IsZero() || time.Since(liveSince) < time.Second:
		f.failedWatches++
	default:
		f.failedWatches = 0
	}
	f.client.checkHealth.Send()
	return err
}

// list reports every object, and sets the version to watch from.
func (f *feed) list(ctx context.Context, r *listwatch.Reader) error {
	if err := f.emit(ctx, Event{Type: ListPlanned}); err != nil {
		return err
	}
	// A list is costly, and takes the objects from the feeds that keep them live. So first see that a watch can follow.
	if f.failedWatches >= maxFailedWatches || f.refusal.verb == listwatch.VerbWatch || f.handler.Urgency() >= Replacing {
		if err := f.proveWatch(ctx, r); err != nil {
			return err
		}
		f.failedWatches = 0
	}
	err := f.client.inTurn(ctx, f.handler.Party(), func() error {
		started := time.Now()
		r.WasWarned = false
		if held := f.versions.reset(); f.beforeList == nil && f.live.EverListed() {
			f.beforeList = held
		}
		if err := f.emit(ctx, Event{Type: ListBegan}); err != nil {
			return err
		}
		resourceVersion, err := r.List(ctx, func(object *payload.Object) error {
			f.client.lastProgress.Touch()
			if !r.Selects(object) {
				return nil
			}
			f.versions.add(object)
			return f.emitObject(ctx, Listed, r, object.NamespacedName, object)
		})
		if err != nil {
			return err
		}
		if f.live.EverListed() {
			f.client.relists.Add(1)
		}
		f.resourceVersion, f.listDuration, f.beforeList = resourceVersion, time.Since(started), nil
		f.live = source.State{APIVersion: r.Resource.GroupVersion().String(), MayLackObjects: r.WasWarned}
		return nil
	})
	if err != nil {
		return err
	}
	return f.emit(ctx, Event{Type: ListEnded})
}

func (f *feed) awaitRetryTurn(ctx context.Context) {
	party := f.handler.Party()
	switch f.handler.Urgency() {
	case Normal:
	case Optional:
		sleep(ctx, f.client.connection.WatchTimeout)
		return
	default:
		party = party.Lane("urgent")
	}
	// It fails only if ctx ends. Holding the one slot for a while is what limits the rate.
	_ = f.client.deniedRetries.Do(ctx, party, func() error {
		sleep(ctx, deniedRetryTime)
		return nil
	})
}

// proveWatch shows with a short watch that watches are allowed, stay open and are not frozen.
func (f *feed) proveWatch(ctx context.Context, r *listwatch.Reader) error {
	isEmpty := true
	probe := listwatch.WatchRequest{
		Duration: time.Second, AfterList: true,
		Opened: func() {}, OnEvent: func(watch.EventType, *payload.Object) error { return nil },
	}
	err := f.client.inTurn(ctx, f.handler.Party(), func() error {
		page, err := r.MetadataOnly().First(ctx, func(*payload.Object) error {
			isEmpty = false
			return nil
		})
		probe.From = page.ResourceVersion
		return err
	})
	if err != nil {
		return err
	}
	end, err := r.Watch(ctx, probe)
	switch {
	case errors.Is(err, listwatch.ErrCrowded): // So it delivers.
		return nil
	case err != nil:
		return err
	case end == listwatch.EndedEarly:
		return cluster.NoAnswer
	case end != listwatch.NeverEnded || isEmpty:
		return nil
	}

	// The server may just ignore timeouts. If so, a watch from version 0 delivers the objects that exist.
	delivered := source.Unreachable("an event was delivered")
	probe.From, probe.OnEvent = "0", func(watch.EventType, *payload.Object) error { return delivered }
	_, err = r.Watch(ctx, probe)
	switch {
	case errors.Is(err, delivered), errors.Is(err, listwatch.ErrCrowded):
		return nil
	case err == nil:
		return errFrozen
	default:
		return err
	}
}
