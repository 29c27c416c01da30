package remote

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

var (
	errVersionChanged = source.Unreachable("the kind has moved to another version")
	errListAgain      = source.Unreachable("the next watch needs a new list")
)

// follow renews the watch until one fails, and has each renewal verified. It calls live once the first is open.
func (f *feed) follow(ctx context.Context, r *reader, resumed bool, live func()) error {
	ctx, fail := context.WithCancelCause(ctx)
	v := &verifier{feed: f, reader: r.metadataOnly(), fail: fail, lastFullCheck: time.Now()}
	if resumed {
		v.require(true, errDiverged) // Another credential may see other objects.
	}
	err := f.renew(ctx, r, v, watchRequest{afterList: !resumed, opened: sync.OnceFunc(live)})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fail(nil)
	verified := v.wait()
	if verified && r.session.lifetime.Err() != nil && f.resourceVersion != "" && f.isWatching() {
		f.resumeOn = r.endpoint() // Only the credential has changed.
	}
	return err
}

func (f *feed) renew(ctx context.Context, r *reader, v *verifier, next watchRequest) error {
	live := next.opened
	next.opened = func() {
		live()
		v.startIfRequired(ctx)
	}
	next.onEvent = func(eventType watch.EventType, object *payload.Object) error {
		return f.onEvent(r, eventType, object)
	}
	for ; ; next.afterList = false {
		next.from, next.duration = f.resourceVersion, f.schedule.next(f.cluster.options.WatchTimeout)
		if f.mayLackObjects {
			next.duration = min(next.duration, incompleteWatchDuration)
		}
		started := time.Now()
		r.wasWarned = false
		end, err := r.watch(ctx, next)
		if err != nil {
			return err
		}
		if f.mayLackObjects && !r.wasWarned {
			return errListAgain
		}
		if err := f.afterWatch(end, time.Since(started), v); err != nil {
			return err
		}
		if r.resource.GroupVersion().String() != f.query.Kind.APIVersions()[0] {
			if best, err := r.session.findResource(ctx, f.query.Kind); err == nil && best != r.resource {
				return errVersionChanged
			}
		}
	}
}

// afterWatch returns an error if only a list can follow. Otherwise it says how much to verify.
func (f *feed) afterWatch(end watchEnd, lasted time.Duration, v *verifier) error {
	endedOnTimeBefore := f.schedule.endsOnTime
	if f.resourceVersion != "" { // Otherwise shorter watches would only mean more lists.
		f.schedule.record(end, lasted)
	}
	switch {
	case end == endedEarly && lasted < time.Second:
		return cluster.NoAnswer
	case end == neverEnded && endedOnTimeBefore:
		return errFrozen
	case f.resourceVersion == "":
		return errListAgain
	case end == neverEnded:
		v.require(true, errFrozen)
	case end == endedEarly:
		v.require(true, errDiverged)
	default:
		v.require(false, errDiverged)
	}
	return nil
}

func (f *feed) onEvent(r *reader, eventType watch.EventType, object *payload.Object) error {
	if f.resourceVersion != "" {
		if object.ResourceVersion == "" {
			return errNotKubernetes
		}
		// It never steps back, so that a cluster with lower versions cannot pass for the same one.
		if !isOlder(object.ResourceVersion, f.resourceVersion) {
			f.resourceVersion = object.ResourceVersion
		}
	}
	if eventType == watch.Bookmark || !r.query.Covers(object.NamespacedName) {
		return nil
	}
	if eventType == watch.Deleted || !r.selects(object) {
		return f.apply(object, nil)
	}
	return f.apply(object, f.take(r, object))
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

func (s *watchSchedule) record(end watchEnd, lasted time.Duration) {
	previousCut := s.lastCut
	s.lastCut = 0
	switch {
	case end == endedOnTime, end == neverEnded:
		s.endsOnTime = end == endedOnTime
	case end == endedEarly && lasted >= time.Second:
		s.lastCut = lasted
		if previousCut > 0 { // One cut alone is more likely a restart.
			s.limit = max(max(previousCut, lasted)*3/4, minWatchDuration)
			s.limitedUntil = time.Now().Add(shortWatchesFor)
		}
	}
}
