package replica

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	addressAnnotation = v1alpha1.GroupName + "/address"
	// termAnnotation lets a leader whose clock is behind still open a later term.
	termAnnotation = v1alpha1.GroupName + "/term"
	// versionAnnotation is that of the mirrors at the last renewal. A copy that is older has missed changes.
	versionAnnotation = v1alpha1.GroupName + "/version"
	// finalAnnotation is the last version of a leader that has resigned. A copy at that version lacks nothing.
	finalAnnotation = v1alpha1.GroupName + "/final-version"
)

var errTakeoverDelayed = errors.New("a replica that is better prepared may want the Lease")

// lease is the lock of client-go's elector, which decides when the Lease is vacant. It adds what a stock
// LeaseLock cannot: the leader's address and term, a head start for well-prepared replicas, and an end
// to leadership that does not wait for the elector to notice.
type lease struct {
	election *Election
	identity string

	// mu guards the fields below.
	mu sync.Mutex
	// observed is nil until the Lease has been seen to exist.
	observed                    *coordinationv1.Lease
	lastActivity                time.Time // when observed last changed
	lastRead                    time.Time // when the host last answered for the Lease
	vacantSince                 time.Time
	highestTerm, highestVersion uint64
	// leadership is set from a successful acquisition until resign.
	leadership *leadership
}

// leadership is one period as the leader. It ends a renew deadline after the last successful renewal was sent.
type leadership struct {
	term uint64
	// At the start, the copy is known to have missed changes, or known to have them all, or neither.
	copyIsBehind, copyIsFinal bool
	// ranToEnd is set if the stores were being served, and live, when the leadership was given up.
	ranToEnd bool
	expiry   *time.Timer
	ctx      context.Context
	end      context.CancelFunc
	renewed  atomic.Pointer[time.Time]
}

var _ resourcelock.Interface = (*lease)(nil)

func (l *lease) Identity() string { return l.identity }
func (l *lease) Describe() string {
	return l.election.options.ResourceNamespace + "/" + l.election.options.ResourceName
}
func (l *lease) RecordEvent(string) {}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	current, err := l.election.readLease(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if apierrors.IsNotFound(err) {
		l.lastRead = time.Now()
	}
	if err != nil {
		return nil, nil, err
	}
	l.observe(current)
	if l.leadership != nil && holderOf(current) != l.identity {
		l.leadership.end()
	}
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&current.Spec)
	return record, []byte(string(current.UID) + current.ResourceVersion), nil
}

func holderOf(current *coordinationv1.Lease) string {
	return ptr.Deref(current.Spec.HolderIdentity, "")
}

// idleFor is how long the Lease has been seen to stay as it is, and unreadFor the time since the last look.
func (l *lease) idleFor() (idleFor, unreadFor time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastRead.Sub(l.lastActivity), time.Since(l.lastRead)
}

func (l *lease) observe(current *coordinationv1.Lease) {
	l.lastRead = time.Now()
	if l.observed == nil || l.observed.ResourceVersion != current.ResourceVersion {
		l.lastActivity, l.vacantSince = time.Now(), time.Time{}
	}
	term, _ := strconv.ParseUint(current.Annotations[termAnnotation], 10, 62)
	version, _ := strconv.ParseUint(current.Annotations[versionAnnotation], 10, 62)
	l.observed, l.highestTerm, l.highestVersion = current, max(l.highestTerm, term), max(l.highestVersion, version)
}

func (l *lease) ownVersion() uint64 { return l.election.replica.stores.Mirrors.Version() }

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, true)
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, false)
}

func (l *lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, missing bool) error {
	next, term, err := l.prepare(record, missing)
	if err != nil {
		return err
	}
	sent, leases := time.Now(), l.election.leases()
	if missing {
		next, err = leases.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next, err = leases.Update(ctx, next, metav1.UpdateOptions{})
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		l.election.errorLog.record("write the Lease", err)
	}
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.observed
	l.observe(next)
	left := l.election.options.RenewDeadline.Duration - time.Since(sent)
	if l.leadership == nil {
		l.leadership = &leadership{
			term: term, copyIsBehind: l.ownVersion() < l.highestVersion,
			copyIsFinal: !missing && before.Annotations[finalAnnotation] == strconv.FormatUint(l.ownVersion(), 10),
		}
		l.leadership.ctx, l.leadership.end = context.WithCancel(context.Background())
		l.leadership.expiry = time.AfterFunc(left, l.leadership.end)
	}
	l.leadership.renewed.Store(&sent)
	l.leadership.expiry.Reset(left)
	return nil
}

func (l *lease) prepare(
	record resourcelock.LeaderElectionRecord, missing bool,
) (next *coordinationv1.Lease, term uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leadership != nil {
		term, err = l.leadership.term, l.leadership.ctx.Err()
	} else {
		stores := l.election.replica.stores
		term = store.NextTerm(max(l.highestTerm, stores.Mirrors.Version(), stores.Clusters.Version()), time.Now())
		err = l.checkTakeover(missing)
	}
	next = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.election.options.ResourceName}}
	if !missing {
		next = l.observed.DeepCopy()
	}
	next.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, addressAnnotation, l.election.options.Address)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, termAnnotation, strconv.FormatUint(term, 10))
	next.Annotations[versionAnnotation] = strconv.FormatUint(max(l.highestVersion, l.ownVersion()), 10)
	delete(next.Annotations, finalAnnotation)
	return next, term, err
}

// checkTakeover returns errTakeoverDelayed until the Lease has been vacant for long enough. A replica with an older
// copy waits longer, so that the one with the best copy takes over. The caller holds mu.
func (l *lease) checkTakeover(missing bool) error {
	if l.vacantSince.IsZero() {
		l.vacantSince = time.Now()
	}
	options := l.election.options
	wait, eligible := l.election.takeoverDelay(l.lastActivity, l.ownVersion() < l.highestVersion)
	switch {
	case missing && l.observed == nil && !l.election.hadLeader:
		// It may have been deleted just now, and then its holder makes it again at the next renewal.
		wait = 5 * options.RetryPeriod.Duration / 2
	case missing:
		wait += options.LeaseDuration.Duration // Its holder may serve for that long.
	}
	if !eligible || time.Since(l.vacantSince) < wait {
		return errTakeoverDelayed
	}
	return nil
}

func (l *lease) currentLeadership() *leadership {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leadership
}

// resign releases the Lease if it is still ours. Call it after the elector and the writer have stopped.
func (l *lease) resign(ctx context.Context) error {
	l.mu.Lock()
	held := l.leadership
	l.leadership = nil
	l.mu.Unlock()
	if held == nil {
		return nil
	}
	held.expiry.Stop()
	held.end()
	// A renewal that was cancelled on its way may have changed the Lease.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := l.election.readLease(ctx)
		if err == nil && holderOf(current) == l.identity {
			current.Spec.HolderIdentity = nil
			if held.ranToEnd {
				final := strconv.FormatUint(l.ownVersion(), 10)
				metav1.SetMetaDataAnnotation(&current.ObjectMeta, versionAnnotation, final)
				metav1.SetMetaDataAnnotation(&current.ObjectMeta, finalAnnotation, final)
			}
			_, err = l.election.leases().Update(ctx, current, metav1.UpdateOptions{})
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
