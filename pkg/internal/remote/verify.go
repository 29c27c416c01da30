package remote

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
)

// An API server resumes a watch from any version in silence, even one of another cluster or of a history that a
// restore has undone. So each renewal is verified: beside the new watch, a list of metadata is compared with
// what is held.

const (
	// pageInterval is the least time between two routine comparisons of a whole page. Between them one object is
	// compared, so that short watches cost little.
	pageInterval = 40 * time.Second
	// A comparison whose list fails is tried again this often, and for this long.
	verifyRetryInterval = 2 * time.Second
	verifyRetryTime     = 15 * time.Second
)

var errDiverged = cluster.Unreachable("its objects are not those that were watched, as after a restore; listing again")

// objectVersion identifies one state of one object. The zero value stands for its absence.
type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(source *payload.Source) objectVersion {
	if source == nil {
		return objectVersion{}
	}
	return objectVersion{source.UID, source.ResourceVersion}
}

type objectChange struct {
	name types.NamespacedName
	objectVersion
}

func changeOf(object payload.Object) objectChange {
	return objectChange{object.NamespacedName, objectVersion{object.UID, object.ResourceVersion}}
}

// position is how far a feed has read.
type position struct {
	// resourceVersion is empty if the API has no versions.
	resourceVersion string
	// newest is the latest change that was seen. A cluster that has lost any change has lost this one.
	newest objectChange
}

// advance never steps back, so that a cluster with lower versions cannot pass for the same one.
func (p *position) advance(resourceVersion string) {
	if !isOlder(resourceVersion, p.resourceVersion) {
		p.resourceVersion = resourceVersion
	}
}

// isOlder is false unless both versions are numbers.
func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// depth is how much a verification compares.
type depth int

const (
	noObjects depth = iota
	// someObjects is the collection's version, its first page and its newest change.
	someObjects
	allObjects
)

// verifier runs the verifications of one attempt, one at a time. Its methods are for the feed's goroutine.
type verifier struct {
	feed   *feed
	reader *reader
	// fail ends the attempt.
	fail context.CancelCauseFunc

	required   depth
	onMismatch cluster.Fault
	lastPage   time.Time
	// unverified is set from the start of a verification until it has passed.
	unverified atomic.Bool
	running    sync.WaitGroup
}

func (v *verifier) require(d depth, onMismatch cluster.Fault) {
	if d >= v.required {
		v.required, v.onMismatch = d, onMismatch
	}
}

// startIfRequired is called when a watch has opened, before its first event.
func (v *verifier) startIfRequired(ctx context.Context) {
	if v.lastPage.IsZero() {
		v.lastPage = time.Now()
	}
	if v.required == noObjects || v.unverified.Load() {
		return
	}
	c := &comparison{feed: v.feed, reader: v.reader, before: v.feed.position, depth: v.required, limit: 1}
	if v.required == allObjects || time.Since(v.lastPage) >= v.feed.cluster.pageInterval {
		c.limit, v.lastPage = firstPageItems, time.Now()
	}
	onMismatch := v.onMismatch
	v.required = noObjects
	v.unverified.Store(true)
	v.feed.trackChanges(sets.New[types.NamespacedName]())
	v.running.Go(func() {
		err := c.run(ctx)
		v.feed.trackChanges(nil)
		switch {
		case err == nil:
			v.unverified.Store(false)
		case errors.Is(err, errDiverged):
			v.fail(onMismatch)
		default:
			v.fail(err)
		}
	})
}

// wait reports whether the last verification that was started has passed.
func (v *verifier) wait() bool {
	v.running.Wait()
	return !v.unverified.Load()
}

func (f *feed) trackChanges(into sets.Set[types.NamespacedName]) {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	f.changed = into
}

// comparison is one verification.
type comparison struct {
	feed   *feed
	reader *reader
	// before is the position at which the watch was renewed.
	before position
	depth  depth
	limit  int

	listed map[types.NamespacedName]objectVersion
	// complete is set if listed has every object, so that any other is absent.
	complete bool
}

// run returns errDiverged if the cluster does not have what the feed holds.
func (c *comparison) run(ctx context.Context) error {
	for started := time.Now(); ; {
		err := c.fetch(ctx)
		if err == nil {
			break
		}
		_, refused := errors.AsType[forbiddenVerb](err)
		mayPass := !refused && !errors.Is(err, errDiverged) &&
			cluster.Classify(err).Reason == v1alpha1.ReasonClusterUnreachable
		if !mayPass || time.Since(started) > verifyRetryTime || !sleep(ctx, verifyRetryInterval) {
			return err
		}
	}
	// The list may be ahead of the watch, so a difference counts only if no event comes to explain it.
	const looks = 10
	lag := max(time.Second, c.feed.cluster.options.WatchTimeout/12)
	for range looks {
		if c.agrees() {
			return nil
		}
		if !sleep(ctx, lag/looks) {
			return ctx.Err()
		}
	}
	return errDiverged
}

func (c *comparison) fetch(ctx context.Context) error {
	slots := c.feed.cluster.verifySlots
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return ctx.Err()
	}

	c.listed = map[types.NamespacedName]objectVersion{}
	current, err := c.fetchObjects(ctx)
	if err != nil {
		return err
	}
	if isOlder(current, c.before.resourceVersion) {
		return errDiverged
	}
	newest := c.before.newest.name
	if _, found := c.listed[newest]; found || c.complete || newest.Name == "" {
		return nil
	}
	byName := *c.reader
	byName.query.Namespace, byName.query.Name = newest.Namespace, newest.Name
	page, err := byName.listPage(ctx, 1, "", c.add)
	if _, found := c.listed[newest]; !found && page.Continue == "" {
		c.listed[newest] = objectVersion{}
	}
	return err
}

func (c *comparison) fetchObjects(ctx context.Context) (resourceVersion string, err error) {
	if c.depth == allObjects {
		c.complete = true
		return c.reader.list(ctx, c.add)
	}
	page, err := c.reader.listPage(ctx, c.limit, "", c.add)
	c.complete = page.Continue == ""
	return page.ResourceVersion, err
}

func (c *comparison) add(object payload.Object) error {
	if c.reader.selects(object) {
		c.listed[object.NamespacedName] = changeOf(object).objectVersion
	}
	return nil
}

// agrees leaves out the objects that the new watch has reported, since those are right whatever came before.
func (c *comparison) agrees() bool {
	f := c.feed
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for name, listed := range c.listed {
		held, known := c.expected(name)
		if known && held != listed && !f.changed.Has(name) {
			return false
		}
	}
	return !c.complete || !c.lacksHeldObject()
}

// expected returns what the feed knows of an object. A shared feed does not hold those that nobody wants.
func (c *comparison) expected(name types.NamespacedName) (version objectVersion, known bool) {
	if sub := c.feed.subscriptionFor(name); sub != nil {
		return versionOf(sub.objects[name]), true
	}
	newest := c.before.newest
	return newest.objectVersion, name == newest.name || newest.name.Name == ""
}

func (c *comparison) lacksHeldObject() bool {
	for _, sub := range c.feed.subscriptions {
		if sub.feed != c.feed {
			continue
		}
		for name := range sub.objects {
			if _, found := c.listed[name]; !found && !c.feed.changed.Has(name) {
				return true
			}
		}
	}
	return false
}
