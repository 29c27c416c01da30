package remote

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// maxFailedWatches is how many watches in a row may end at once before an open one stops counting as healthy.
	maxFailedWatches = 3
	// maxUnwatched is the longest that objects count as live without a watch, however well a list is going.
	maxUnwatched = 12 * time.Second
)

var errSlowList = source.Unreachable("there is no watch while a slow list runs")

// feed lists and watches one Query for its subscriptions.
type feed struct {
	cluster *Cluster
	query   source.Query
	// shared is set if the query is a whole namespace, read for some named objects in it.
	shared bool
	stop   context.CancelFunc

	// The Cluster's lock guards these.
	subscriptions map[string]*subscription // by Query.Name
	// unwatched runs while the feed has no watch, and is nil otherwise.
	unwatched *time.Timer
	// changed collects the objects that have had an event since the current verification began. It is nil between them.
	changed sets.Set[types.NamespacedName]

	// The rest belongs to the feed's goroutine.
	// resourceVersion is how far the feed has read. It is empty if the API has no versions.
	resourceVersion string
	listDuration    time.Duration
	// mayLackObjects is set if the last list said that it may be incomplete.
	mayLackObjects bool
	// resumeOn is where the last attempt read from, if the next may go on without a list.
	resumeOn      endpoint
	everListed    bool
	failedWatches int
	refusal       refusal
	schedule      watchSchedule
}

type endpoint struct {
	server   string
	resource Resource
}

func (f *feed) attempt(ctx context.Context, s *session, succeeded func()) (err error) {
	defer func() { f.noteAttempt(cluster.Classify(err)) }()
	resumeOn := f.resumeOn
	f.resumeOn = endpoint{}
	r, err := f.newReader(ctx, s)
	if err != nil {
		return err
	}
	realReadInterval := f.cluster.options.WatchTimeout / 6
	if time.Since(f.refusal.at) < realReadInterval && r.reviewDenies(ctx, string(f.refusal.verb)) {
		return f.refusal.fault
	}

	err = f.read(ctx, r, resumeOn == r.endpoint(), succeeded)
	for errors.Is(err, errListAgain) { // This list is routine, so it is no fault.
		err = f.read(ctx, r, false, succeeded)
	}
	verb, refused := errors.AsType[forbiddenVerb](err)
	if !refused {
		return err
	}
	if verb != f.refusal.verb {
		f.refusal = refusal{verb: verb, fault: r.explainRefusal(ctx, verb)}
	}
	f.refusal.at = time.Now()
	return f.refusal.fault
}

func (f *feed) newReader(ctx context.Context, s *session) (*reader, error) {
	resource, err := s.findResource(ctx, f.query.Kind)
	if err != nil {
		return nil, err
	}
	if err := resource.CheckScope(f.query); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(f.query.LabelSelector)
	if err != nil {
		return nil, err
	}
	scanner := payload.Scanner{
		APIVersion: resource.GroupVersion().String(), Kind: f.query.Kind.Kind, MaxBytes: f.cluster.options.MaxObjectBytes,
	}
	return &reader{
		cluster: f.cluster, session: s, resource: resource, query: f.query, selector: selector, scanner: scanner,
	}, nil
}

func (r *reader) endpoint() endpoint { return endpoint{r.session.access.Server(), r.resource} }

// read lists, unless it can resume, and then watches until that fails.
func (f *feed) read(ctx context.Context, r *reader, resume bool, succeeded func()) error {
	defer f.dropStaged()
	if resume {
		f.stageHeld()
	} else if err := f.list(ctx, r); err != nil {
		return err
	}

	var liveSince time.Time
	err := f.follow(ctx, r, resume, func() {
		liveSince, f.refusal = time.Now(), refusal{}
		succeeded()
		f.commit(r.scanner.APIVersion)
	})
	f.noteUnwatched()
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
	f.cluster.askForHealthCheck()
	return err
}

// list stages every object, and sets the version to watch from.
func (f *feed) list(ctx context.Context, r *reader) error {
	// A list is costly, and takes the objects from the feeds that keep them live. So first see that a watch can follow.
	if f.failedWatches >= maxFailedWatches || f.refusal.verb == verbWatch || !f.ownsAll() {
		if err := r.proveWatch(ctx); err != nil {
			return err
		}
		f.failedWatches = 0
	}
	return f.cluster.inTurn(ctx, func() error {
		f.takeAll(ctx) // Until its turn, other feeds keep the objects current.
		started := time.Now()
		r.wasWarned = false
		resourceVersion, err := r.list(ctx, pageOf(firstPageItems, ""), func(object *payload.Object) error {
			f.cluster.lastProgress.touch()
			if !r.selects(object) {
				return nil
			}
			return f.stage(r, object)
		})
		if err != nil {
			return err
		}
		if f.everListed {
			f.cluster.relists.Add(1)
		}
		f.resourceVersion, f.listDuration, f.everListed = resourceVersion, time.Since(started), true
		f.mayLackObjects = r.wasWarned
		return nil
	})
}

// selects holds a remote to the name, namespace and labels that it was asked for.
func (r *reader) selects(object *payload.Object) bool {
	return r.query.Covers(object.NamespacedName) && (r.selector.Empty() || r.selector.Matches(object.Labels()) ||
		source.MayMatch(r.selector, object.Labels(), object.Annotation(v1alpha1.AnnotationUnknownLabels)))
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
			<-c.listSlots
			if err == nil {
				c.lastProgress.touch()
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(requestTimeout):
			if time.Since(c.lastContact.get()) > requestTimeout/2 && c.Health().Fault != (source.Fault{}) {
				return cluster.NoAnswer
			}
		}
	}
}
