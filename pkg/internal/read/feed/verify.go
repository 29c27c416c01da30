package feed

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// An API server resumes a watch from any version in silence, even one of another cluster or of a history that a
// restore has undone. So each renewal is verified, beside the new watch. A few small requests look for doubt: another
// cluster differs in its first object, and an earlier state of this one in what has changed last. With any doubt, and
// from time to time without, the metadata of every object is compared with what the feed has reported.

const (
	// comparisonBytesPerMinute is what comparisons without doubt may cost the remote, before compression.
	comparisonBytesPerMinute = 8 << 10
	// The interval between them stays within these bounds. With the wait for a renewal, the upper is under an hour.
	minComparisonInterval, maxComparisonInterval = 30 * time.Second, 55 * time.Minute
	// verifyTimeout is how much longer than the feed's last list a verification may take.
	verifyTimeout       = 15 * time.Second
	verifyRetryInterval = 2 * time.Second
)

var errDiverged = source.Unreachable("its objects are not those that were watched, as after a restore; listing again")

// verifier runs the verifications of one attempt, one at a time. Its methods are for the feed's goroutine.
type verifier struct {
	feed   *feed
	reader *listwatch.Reader
	// fail ends the attempt.
	fail context.CancelCauseFunc

	// onMismatch is set while a verification is due, and isInDoubt if that must compare every object.
	onMismatch source.Fault
	isInDoubt  bool
	// unverified is set from the start of a verification until it has passed.
	unverified atomic.Bool
	running    sync.WaitGroup

	// These belong to the verification that runs. objectBytes is the mean size of an object's metadata, or 0.
	lastComparison time.Time
	objectBytes    int
}

func (v *verifier) require(isInDoubt bool, onMismatch source.Fault) {
	v.isInDoubt, v.onMismatch = v.isInDoubt || isInDoubt, onMismatch
}

// startIfRequired is called when a watch has opened, before its first event.
func (v *verifier) startIfRequired(ctx context.Context) {
	if v.onMismatch == (source.Fault{}) || v.unverified.Load() {
		return
	}
	held := &v.feed.versions
	run := &verification{verifier: v, held: held, resumedFrom: v.feed.resourceVersion, objects: held.contents().Objects}
	if !v.isInDoubt {
		run.sample = held.sample()
	}
	onMismatch, timeout := v.onMismatch, verifyTimeout+2*v.feed.listDuration
	v.isInDoubt, v.onMismatch = false, source.Fault{}
	v.unverified.Store(true)
	held.trackChanges(sets.New[nameHash]())
	v.running.Go(func() {
		err := run.verify(ctx, timeout)
		held.trackChanges(nil)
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

// verification is that of one renewal.
type verification struct {
	*verifier
	held *versions
	// These are as of the renewal. sample is nil if there is doubt already.
	resumedFrom string
	sample      map[types.NamespacedName]version
	objects     int

	// differing has the objects that the cluster does not have as they are held.
	differing sets.Set[nameHash]
}

// verify returns errDiverged if the cluster does not have what the feed has reported.
func (v *verification) verify(ctx context.Context, timeout time.Duration) error {
	if err := v.fetchWithRetries(ctx, timeout); err != nil {
		return err
	}
	// The list may be ahead of the watch, so a difference counts only if no event comes to explain it.
	const looks = 10
	lag := max(time.Second, v.feed.client.connection.WatchTimeout/12)
	for range looks {
		if v.held.haveChanged(v.differing) {
			return nil
		}
		if !sleep(ctx, lag/looks) {
			return ctx.Err()
		}
	}
	return errDiverged
}

func (v *verification) fetchWithRetries(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := v.feed.client.verifications.Do(ctx, v.reader.Party(), func() error { return v.fetch(ctx) })
		_, refused := errors.AsType[listwatch.ForbiddenVerb](err)
		if err == nil || refused || errors.Is(err, errDiverged) ||
			cluster.Classify(err).Reason != v1alpha1.ReasonClusterUnreachable || !sleep(ctx, verifyRetryInterval) {
			return err
		}
	}
}

// fetch fills in differing.
func (v *verification) fetch(ctx context.Context) error {
	first := v.newComparison()
	page, err := v.reader.First(ctx, first.add)
	switch {
	case err != nil:
		return err
	case isOlder(page.ResourceVersion, v.resumedFrom):
		return errDiverged
	case page.Continue == "":
		v.finish(first)
		return nil
	}
	// An API server gives the count only for a list without a selector.
	isMiscounted := page.RemainingItemCount != nil && v.feed.query.NameSuffix == "" &&
		int(*page.RemainingItemCount)+first.objects != v.objects
	if v.sample != nil && first.differing.Len() == 0 && !isMiscounted && !v.isComparisonDue(first.bytes) {
		if isSame, err := v.sampleIsSame(ctx); isSame || err != nil {
			return err
		}
	}
	all := v.newComparison()
	if err := v.reader.ListSince(ctx, page.ResourceVersion, all.add); err != nil {
		return err
	}
	v.finish(all)
	return nil
}

func (v *verification) isComparisonDue(firstObjectBytes int) bool {
	minutes := float64(v.objects*cmp.Or(v.objectBytes, firstObjectBytes)) / comparisonBytesPerMinute
	const earlyRenewal = 0.75 // A watch may be this much shorter than its timeout.
	elapsed := time.Since(v.lastComparison)
	return elapsed >= minComparisonInterval && elapsed.Minutes() >= minutes*earlyRenewal ||
		elapsed >= maxComparisonInterval
}

// sampleIsSame takes any difference for doubt, even one that the new watch explains: a copy may have made its own.
func (v *verification) sampleIsSame(ctx context.Context) (bool, error) {
	for name, held := range v.sample {
		var listed version
		byName, ignoresName := v.reader.Only(name), false
		_, err := byName.First(ctx, func(object *payload.Object) error {
			if byName.Selects(object) {
				listed = versionOf(object)
			}
			ignoresName = ignoresName || object.NamespacedName != name
			return nil
		})
		if _, refused := errors.AsType[listwatch.ForbiddenVerb](err); refused {
			return false, nil // An authorizer may allow only the query's own selectors.
		}
		if err != nil || ignoresName || listed != held {
			return false, err
		}
	}
	return true, nil
}

// comparison holds one list against the versions.
type comparison struct {
	*verification
	same, differing sets.Set[nameHash]
	objects, bytes  int
	newest          types.NamespacedName
	newestVersion   string
}

func (v *verification) newComparison() *comparison {
	return &comparison{verification: v, same: sets.New[nameHash](), differing: sets.New[nameHash]()}
}

func (c *comparison) add(object *payload.Object) error {
	c.bytes += object.Bytes
	if !c.reader.Selects(object) {
		return nil
	}
	key := hashOf(object.NamespacedName)
	if c.objects++; c.objects == 1 || isOlder(c.newestVersion, object.ResourceVersion) {
		c.newest, c.newestVersion = object.NamespacedName, object.ResourceVersion
	}
	if c.held.get(key) == versionOf(object) {
		c.same.Insert(key)
	} else {
		c.differing.Insert(key)
	}
	return nil
}

// finish takes a comparison of every object.
func (v *verification) finish(c *comparison) {
	// An object that has come since the list has had an event, which explains it.
	v.differing = c.differing.Union(v.held.keys().Difference(c.same))
	v.lastComparison, v.objectBytes = time.Now(), c.bytes/max(c.objects, 1)
	v.held.offerNewest(c.newest)
}
