package feed

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

var (
	errVersionChanged = source.Unreachable("the kind has moved to another version")
	errListAgain      = source.Unreachable("the next watch needs a new list")
)

// follow renews the watch until one fails, and has each renewal verified. It calls live once the first is open.
// verified is false if a verification has failed or was cut short.
func (f *feed) follow(ctx context.Context, r *listwatch.Reader, resumed bool, live func()) (verified bool, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	v := &verifier{feed: f, reader: r.MetadataOnly(), fail: fail, lastComparison: time.Now()}
	if resumed {
		v.require(true, errDiverged) // Another credential may see other objects.
	}
	err = f.renew(ctx, r, v, listwatch.WatchRequest{AfterList: !resumed, Opened: sync.OnceFunc(live)})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fail(nil)
	return v.wait(), err
}

func (f *feed) renew(ctx context.Context, r *listwatch.Reader, v *verifier, next listwatch.WatchRequest) error {
	live := next.Opened
	next.Opened = func() {
		live()
		v.startIfRequired(ctx)
	}
	next.OnEvent = func(eventType watch.EventType, object *payload.Object) error {
		return f.onEvent(ctx, r, eventType, object)
	}
	for ; ; next.AfterList = false {
		next.From, next.Duration = f.resourceVersion, f.schedule.next(f.client.connection.WatchTimeout)
		if f.live.MayLackObjects {
			next.Duration = min(next.Duration, incompleteWatchDuration)
		}
		r.WasWarned = false
		end, started, err := f.watchInTurn(ctx, r, next)
		if err != nil {
			return err
		}
		if f.live.MayLackObjects && !r.WasWarned {
			return errListAgain
		}
		if err := f.afterWatch(end, time.Since(started), v); err != nil {
			return err
		}
		if f.live.APIVersion != f.query.Kind.APIVersions()[0] {
			best, err := r.Session().FindResource(ctx, f.query.Kind)
			if err == nil && best != r.Resource {
				return errVersionChanged
			}
		}
	}
}

// watchInTurn resumes a watch that is crowded out, once it has a turn. It returns when the last try started.
func (f *feed) watchInTurn(
	ctx context.Context, r *listwatch.Reader, next listwatch.WatchRequest,
) (listwatch.WatchEnd, time.Time, error) {
	// A watch that lasts for catchUpTime has read all that it had missed.
	const catchUpTime = 2 * time.Second
	var crowdedSince time.Time
	for {
		started := time.Now()
		end, err := r.Watch(ctx, next)
		if next.Turn != nil {
			next.Turn.End()
		}
		if !errors.Is(err, listwatch.ErrCrowded) {
			return end, started, err
		}
		if crowdedSince.IsZero() || time.Since(started) > catchUpTime {
			crowdedSince = time.Now()
		}
		next.From, next.AfterList, next.Turn = f.resourceVersion, false, f.client.connection.EventTurn(r.Party())
		waiting, stop := context.WithDeadline(ctx, crowdedSince.Add(source.MaxLag))
		err = next.Turn.Wait(waiting)
		if stop(); err != nil || next.From == "" {
			next.Turn.End()
			return end, started, source.Behind
		}
		next.Duration -= time.Since(started) // It must still end, and be verified, in time.
	}
}

// afterWatch returns an error if only a list can follow. Otherwise it says how much to verify.
func (f *feed) afterWatch(end listwatch.WatchEnd, lasted time.Duration, v *verifier) error {
	endedOnTimeBefore := f.schedule.endsOnTime
	if f.resourceVersion != "" { // Otherwise shorter watches would only mean more lists.
		f.schedule.record(end, lasted)
	}
	switch {
	case end == listwatch.EndedEarly && lasted < time.Second:
		return cluster.NoAnswer
	case end == listwatch.NeverEnded && endedOnTimeBefore:
		return errFrozen
	case f.resourceVersion == "":
		return errListAgain
	case end == listwatch.NeverEnded:
		v.require(true, errFrozen)
	case end == listwatch.EndedEarly:
		v.require(true, errDiverged)
	default:
		v.require(false, errDiverged)
	}
	return nil
}

func (f *feed) onEvent(
	ctx context.Context, r *listwatch.Reader, eventType watch.EventType, object *payload.Object,
) error {
	if f.resourceVersion != "" {
		if object.ResourceVersion == "" {
			return listwatch.ErrNotKubernetes
		}
		// It never steps back, so that a cluster with lower versions cannot pass for the same one.
		if !isOlder(object.ResourceVersion, f.resourceVersion) {
			f.resourceVersion = object.ResourceVersion
		}
	}
	if eventType == watch.Bookmark || !f.query.Covers(object.NamespacedName) {
		return nil
	}
	isPresent := eventType != watch.Deleted && r.Selects(object)
	if err := f.versions.change(object, isPresent); err != nil {
		return err
	}
	if !isPresent {
		return f.emitObject(ctx, Changed, r, object.NamespacedName, nil)
	}
	return f.emitObject(ctx, Changed, r, object.NamespacedName, object)
}

const (
	minWatchDuration = 2 * time.Second
	// incompleteWatchDuration is short, since only a new request shows that a list is no longer incomplete.
	incompleteWatchDuration = 3 * time.Second
	// shortWatchesFor is how long watches stay short before a full-length one is tried again.
	shortWatchesFor = time.Hour
)

// watchSchedule keeps watches shorter than a proxy lets them be. A watch that the server ends brings a bookmark,
// without which the version to resume from would grow too old.
type watchSchedule struct {
	// lastCut is how long the previous watch lasted, if it ended early.
	lastCut      time.Duration
	limit        time.Duration
	limitedUntil time.Time
	// endsOnTime is set if the server has been seen to obey timeoutSeconds.
	endsOnTime bool
}

func (s *watchSchedule) next(longest time.Duration) time.Duration {
	if time.Now().Before(s.limitedUntil) {
		longest = min(longest, s.limit)
	}
	return longest - rand.N(longest/4)
}

func (s *watchSchedule) record(end listwatch.WatchEnd, lasted time.Duration) {
	previousCut := s.lastCut
	s.lastCut = 0
	switch {
	case end == listwatch.EndedOnTime, end == listwatch.NeverEnded:
		s.endsOnTime = end == listwatch.EndedOnTime
	case end == listwatch.EndedEarly && lasted >= time.Second:
		s.lastCut = lasted
		if previousCut > 0 { // One cut alone is more likely a restart.
			s.limit = max(max(previousCut, lasted)*3/4, minWatchDuration)
			s.limitedUntil = time.Now().Add(shortWatchesFor)
		}
	}
}
