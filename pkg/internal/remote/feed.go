package remote

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
)

// distrustAfter is how many watches in a row may end at once before an open watch stops counting as a healthy one.
const distrustAfter = 3

var errVersionChanged = cluster.Unreachable("the kind has moved to another version")

// feed lists and watches one Query for its subscriptions.
type feed struct {
	cluster *Cluster
	query   Query
	// shared is set if the query is a whole namespace, read for some named objects in it.
	shared bool
	stop   context.CancelFunc
	// subscriptions is by Query.Name, and guarded by the Cluster's lock.
	subscriptions map[string]*subscription

	doubtfulWatches int
}

func (f *feed) attempt(ctx context.Context, s *session, succeeded func()) error {
	resource, err := s.findResource(ctx, f.query.Kind)
	if err == nil {
		err = resource.CheckScope(f.query)
	}
	if err != nil {
		return err
	}
	apiVersion := resource.GroupVersion().String()
	r := &reader{cluster: f.cluster, session: s, resource: resource, query: f.query, scanner: &payload.Scanner{
		APIVersion: apiVersion, Kind: f.query.Kind.Kind, MaxBytes: f.cluster.options.MaxObjectBytes, Wanted: f.wants,
	}}
	if err := f.cluster.inTurn(ctx, func() error { return s.review(ctx, resource, f.query) }); err != nil {
		return err
	}
	if f.doubtfulWatches >= distrustAfter || !f.ownsAll() {
		if err := r.proveWatch(ctx); err != nil {
			return err
		}
		f.doubtfulWatches = 0
	}

	defer f.dropStaged()
	var resourceVersion string
	if err := f.cluster.inTurn(ctx, func() (err error) {
		f.takeAll(ctx) // Until its turn, other feeds keep the objects current.
		resourceVersion, err = r.list(ctx, f.stage)
		return err
	}); err != nil {
		return err
	}

	var liveSince time.Time
	err = f.follow(ctx, r, resourceVersion, func() {
		liveSince = time.Now()
		succeeded()
		f.commit(apiVersion)
	})
	switch {
	case ctx.Err() != nil:
		return err
	case errors.Is(err, errFrozen), liveSince.IsZero() && cluster.Classify(err) == cluster.NoAnswer:
		f.doubtfulWatches = distrustAfter
	case time.Since(liveSince) < time.Second:
		f.doubtfulWatches++
	default:
		f.doubtfulWatches = 0
	}
	f.cluster.askForHealthCheck()
	return err
}

// follow renews the watch for as long as each ends when it is due. It calls live once the first is open.
func (f *feed) follow(ctx context.Context, r *reader, resourceVersion string, live func()) error {
	for opened := live; ; opened = func() {} {
		longest := f.cluster.options.WatchTimeout
		duration := longest - rand.N(longest/4)
		err := r.watch(ctx, resourceVersion, duration, opened, func(eventType watch.EventType, object payload.Object) error {
			resourceVersion = object.ResourceVersion
			return f.apply(eventType, object)
		})
		if err != nil {
			return err
		}
		if r.resource.GroupVersion().String() != f.query.Kind.APIVersions()[0] {
			if best, err := r.session.findResource(ctx, f.query.Kind); err == nil && best != r.resource {
				return errVersionChanged
			}
		}
	}
}

// denialPause gives shared feeds a queue of their own, since one of them can bring many mirrors back.
func (f *feed) denialPause() time.Duration {
	switch {
	case !f.shared:
		return f.cluster.deniedRetries.Reserve().Delay()
	case f.isCovered():
		return f.cluster.options.WatchTimeout
	default:
		return f.cluster.deniedSharedRetries.Reserve().Delay()
	}
}

// inTurn runs work once a slot is free. Waiting behind requests that get nowhere counts as getting no answer.
func (c *Cluster) inTurn(ctx context.Context, work func() error) error {
	for {
		select {
		case c.listSlots <- struct{}{}:
			err := work()
			if <-c.listSlots; err == nil {
				c.lastProgress.touch()
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(requestTimeout):
			if time.Since(c.lastContact.get()) > requestTimeout/2 {
				return cluster.NoAnswer
			}
		}
	}
}
