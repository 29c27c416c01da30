package replica

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/leader/term"
)

// ElectionOptions say how replicas find each other.
type ElectionOptions struct {
	componentconfig.LeaderElectionConfiguration
	// Address is the host and port at which the other replicas reach this one.
	Address string
	// SharesPort is set if another process may be listening at the Address too.
	SharesPort bool
	Host       kubernetes.Interface
	// Identity returns this replica's credential on the host, which is also what it shows the leader.
	Identity func() cluster.Access
}

// Election makes a Replica lead or follow.
type Election struct {
	replica  *Replica
	options  ElectionOptions
	lease    *lease
	hostname string
	// hadLeader is set if a roster showed at the start that some replica has led before.
	hadLeader bool
	// restartElector makes the elector try at once.
	restartElector atomic.Pointer[context.CancelFunc]

	// copyCurrentAt is when the stores were last known to be the leader's, or nil if they never were.
	copyCurrentAt atomic.Pointer[time.Time]
	// following is set while a watch keeps them equal to the leader's.
	following atomic.Bool
	// ready is the last result of CheckReady.
	ready atomic.Bool

	errorLog errorLog
}

// NewElection returns an Election that has not started.
func NewElection(replica *Replica, options ElectionOptions) (*Election, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	e := &Election{replica: replica, options: options, hostname: hostname}
	e.lease = &lease{election: e, identity: hostname + "_" + string(uuid.NewUUID()), lastActivity: time.Now()}
	_, err = e.newElector(func(context.Context) {})
	return e, err
}

func (e *Election) newElector(elected func(context.Context)) (*leaderelection.LeaderElector, error) {
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          e.lease,
		Name:          e.options.ResourceName,
		LeaseDuration: e.options.LeaseDuration.Duration,
		RenewDeadline: e.options.RenewDeadline.Duration,
		RetryPeriod:   e.options.RetryPeriod.Duration,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: elected, OnStoppedLeading: func() {}},
	})
}

// Campaign leads whenever it is elected and follows otherwise, until ctx ends. It returns once it has handed
// the Lease over, and goes on following until lifetime ends.
func (e *Election) Campaign(ctx, lifetime context.Context) {
	e.hadLeader = e.replica.ownLeader.HadPredecessor(ctx)
	for {
		stopFollowing := e.follow(lifetime)
		if ctx.Err() != nil {
			return
		}
		// The elector would log each time that this replica delays a takeover as an error.
		electing, stopElecting := context.WithCancel(klog.NewContext(ctx, logr.Discard()))
		elected, finished := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(finished)
			defer stopElecting()
			e.runElector(electing, sync.OnceFunc(func() { close(elected) }))
		}()
		select {
		case <-elected:
			held := e.lease.currentLeadership()
			stopFollowing()
			e.lead(electing, held)
		case <-finished:
			stopFollowing()
		}
		stopElecting()
		<-finished
		e.errorLog.record("release the Lease", e.lease.resign(lifetime))
	}
}

// runElector returns when ctx ends or the Lease is lost.
func (e *Election) runElector(ctx context.Context, elected func()) {
	for restarted := true; restarted && ctx.Err() == nil; {
		running, restart := context.WithCancel(ctx)
		e.restartElector.Store(&restart)
		elector, _ := e.newElector(func(context.Context) { elected() }) // NewElection has checked the options.
		elector.Run(running)
		restarted = running.Err() != nil
		restart()
	}
}

// isPredecessor reports whether the holder of a Lease with this replica's address is an earlier process of the
// same Pod. That one is dead, or this one could not have its port.
func (e *Election) isPredecessor(holder string) bool {
	return !e.options.SharesPort && holder != e.lease.identity && strings.HasPrefix(holder, e.hostname+"_")
}

func (e *Election) lead(ctx context.Context, held *leadership) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(held.ctx, cancel)()

	next := term.Term{FirstVersion: held.term, CopyIsBehind: held.copyIsBehind}
	if e.hadCopyWithin(2 * e.options.LeaseDuration.Duration) {
		next.Copy = term.RecentCopy
		if held.copyIsFinal {
			next.Copy = term.FinalCopy
		}
	}
	if held.copyIsBehind {
		for _, objects := range e.replica.byResource {
			objects.Renumber(held.term)
			next.FirstVersion = max(next.FirstVersion, objects.Version()+1)
		}
	}
	klog.InfoS("This replica now leads", "term", held.term, "inheritedMirrors", e.replica.stores.Mirrors.Len())
	// Check the clock too: after a pause, the process may get a request before its timers have fired.
	next.HoldsLease = func() bool { return time.Since(*held.renewed.Load()) < e.options.RenewDeadline.Duration }
	served := e.replica.lead(ctx, next)
	held.ranToEnd = served && next.HoldsLease()
	klog.InfoS("This replica no longer leads", "term", held.term)
	if served {
		e.copyCurrentAt.Store(held.renewed.Load())
	}
}

func (e *Election) hadCopyWithin(period time.Duration) bool {
	at := e.copyCurrentAt.Load()
	return at != nil && time.Since(*at) < period
}

// takeoverDelay is how long this replica waits before it takes a vacant Lease, given when the Lease was last written.
func (e *Election) takeoverDelay(lastActivity time.Time, isBehind bool) (wait time.Duration, eligible bool) {
	eligible = e.replica.ownLeader.CanLead()
	duration := e.options.LeaseDuration.Duration
	switch at := e.copyCurrentAt.Load(); {
	case at == nil:
		return duration, eligible
	case !isBehind && (e.following.Load() || lastActivity.Sub(*at) < duration/2):
		return 0, eligible
	default:
		return duration / 2, eligible // The leader went on without it.
	}
}

func (e *Election) leases() typedcoordinationv1.LeaseInterface {
	return e.options.Host.CoordinationV1().Leases(e.options.ResourceNamespace)
}

func (e *Election) readLease(ctx context.Context) (*coordinationv1.Lease, error) {
	current, err := e.leases().Get(ctx, e.options.ResourceName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		e.errorLog.record("read the Lease", err)
	}
	return current, err
}

// Following reports whether this replica has a complete copy, which it is keeping current.
func (e *Election) Following() bool { return e.following.Load() }

// CheckReady fails while another replica leads and this one has no copy of its stores. So requests go elsewhere,
// and a rollout does not stop the only replica that has the data. With no leader all are ready, for the host's sake.
func (e *Election) CheckReady(*http.Request) error {
	duration := e.options.LeaseDuration.Duration
	// By then a leader would have renewed the Lease, and any replica with a copy would have taken a vacant one.
	patience := duration/2 + e.options.RetryPeriod.Duration
	idleFor, unreadFor := e.lease.idleFor()
	switch {
	case e.following.Load() || e.hadCopyWithin(duration) || e.lease.currentLeadership() != nil || idleFor > patience:
		e.ready.Store(true)
	case unreadFor < patience: // Otherwise it is as it was, so an outage of the host changes nothing.
		e.ready.Store(false)
	}
	if e.ready.Load() {
		return nil
	}
	return errors.New("this replica has no current copy of the leader's mirrors")
}

// errorLog logs the errors of each action, and skips one that repeats the last.
type errorLog struct{ last sync.Map }

func (l *errorLog) record(action string, err error) {
	if err == nil {
		l.last.Delete(action)
		return
	}
	previous, _ := l.last.Swap(action, err.Error())
	if previous != err.Error() && !errors.Is(err, context.Canceled) {
		klog.ErrorS(err, "Cannot "+action)
	}
}
