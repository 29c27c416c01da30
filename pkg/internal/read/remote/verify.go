package remote

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// An API server resumes a watch from any version in silence, even one of another cluster or of a history that a
// restore has undone. So each renewal is verified: beside the new watch, a list of metadata is compared with
// what is held. No sample would do, since a restored cluster may differ in any one object.

const (
	// fullCheckInterval is the least time between two routine comparisons of every object. Between them only the
	// first is compared, so that short watches cost little.
	fullCheckInterval = 30 * time.Second
	// verifyTimeout is how much longer than the feed's last list a verification may take.
	verifyTimeout       = 15 * time.Second
	verifyRetryInterval = 2 * time.Second
)

var errDiverged = source.Unreachable("its objects are not those that were watched, as after a restore; listing again")

// objectVersion identifies one state of one object. The zero value stands for its absence.
type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(held *object) objectVersion {
	if held == nil {
		return objectVersion{}
	}
	return objectVersion{held.UID, held.ResourceVersion}
}

// isOlder is false unless both versions are numbers.
func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// verifier runs the verifications of one attempt, one at a time. Its methods are for the feed's goroutine.
type verifier struct {
	feed   *feed
	reader *reader
	// fail ends the attempt.
	fail context.CancelCauseFunc

	// onMismatch is set while a verification is due, and full if that must be of every object.
	onMismatch    source.Fault
	full          bool
	lastFullCheck time.Time
	// unverified is set from the start of a verification until it has passed.
	unverified atomic.Bool
	running    sync.WaitGroup
}

func (v *verifier) require(full bool, onMismatch source.Fault) {
	v.full, v.onMismatch = v.full || full, onMismatch
}

// startIfRequired is called when a watch has opened, before its first event.
func (v *verifier) startIfRequired(ctx context.Context) {
	if v.onMismatch == (source.Fault{}) || v.unverified.Load() {
		return
	}
	c := &comparison{feed: v.feed, reader: v.reader, resumedFrom: v.feed.resourceVersion}
	if v.full || time.Since(v.lastFullCheck) >= v.feed.cluster.fullCheckInterval {
		c.full, v.lastFullCheck = true, time.Now()
	}
	onMismatch, timeout := v.onMismatch, verifyTimeout+2*v.feed.listDuration
	v.full, v.onMismatch = false, source.Fault{}
	v.unverified.Store(true)
	v.feed.trackChanges(sets.New[types.NamespacedName]())
	v.running.Go(func() {
		err := c.run(ctx, timeout)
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
	f.cluster.locked(func() { f.changed = into })
}

// comparison is one verification.
type comparison struct {
	feed        *feed
	reader      *reader
	resumedFrom string
	full        bool

	// unlisted starts as the held objects. differing has the listed ones that are not held as they were listed.
	unlisted  sets.Set[types.NamespacedName]
	differing sets.Set[types.NamespacedName]
}

// run returns errDiverged if the cluster does not have what the feed holds.
func (c *comparison) run(ctx context.Context, timeout time.Duration) error {
	if err := c.fetchWithRetries(ctx, timeout); err != nil {
		return err
	}
	// The list may be ahead of the watch, so a difference counts only if no event comes to explain it.
	const looks = 10
	lag := max(time.Second, c.feed.cluster.options.WatchTimeout/12)
	for range looks {
		if c.isExplained() {
			return nil
		}
		if !sleep(ctx, lag/looks) {
			return ctx.Err()
		}
	}
	return errDiverged
}

func (c *comparison) fetchWithRetries(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := c.fetch(ctx)
		_, refused := errors.AsType[forbiddenVerb](err)
		if err == nil || refused || errors.Is(err, errDiverged) ||
			cluster.Classify(err).Reason != v1alpha1.ReasonClusterUnreachable || !sleep(ctx, verifyRetryInterval) {
			return err
		}
	}
}

func (c *comparison) fetch(ctx context.Context) error {
	slots := c.feed.cluster.verifySlots
	if err := acquire(ctx, slots); err != nil {
		return err
	}
	defer func() { <-slots }()

	c.unlisted, c.differing = c.feed.heldNames(), sets.New[types.NamespacedName]()
	first, err := c.reader.listPage(ctx, pageOf(1, ""), c.compare)
	switch {
	case err != nil:
		return err
	case isOlder(first.ResourceVersion, c.resumedFrom):
		return errDiverged
	case first.Continue == "":
		return nil
	case c.full:
		// With a version and no limit, the API server answers from its watch cache and leaves etcd alone.
		_, err = c.reader.list(ctx, url.Values{"resourceVersion": {first.ResourceVersion}}, c.compare)
		return err
	default:
		c.unlisted = nil
		return nil
	}
}

func (c *comparison) compare(listed *payload.Object) error {
	if !c.reader.selects(listed) {
		return nil
	}
	name := listed.NamespacedName
	c.unlisted.Delete(name)
	c.feed.cluster.locked(func() {
		sub := c.feed.subscriptionFor(name)
		if sub != nil && versionOf(sub.objects[keyOf(name)]) != (objectVersion{listed.UID, listed.ResourceVersion}) {
			c.differing.Insert(name)
		}
	})
	return nil
}

// isExplained reports whether the new watch has had an event for each difference.
// Those objects are right, whatever came before.
func (c *comparison) isExplained() bool {
	f := c.feed
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for name := range c.differing.Union(c.unlisted) {
		if !f.changed.Has(name) && f.subscriptionFor(name) != nil {
			return false
		}
	}
	return true
}

func (f *feed) heldNames() sets.Set[types.NamespacedName] {
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	names := sets.New[types.NamespacedName]()
	for _, sub := range f.subscriptions {
		for key := range sub.objects {
			names.Insert(key.name())
		}
	}
	return names
}
