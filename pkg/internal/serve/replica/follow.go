package replica

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/connect/cluster"
)

const (
	// leaderSearchInterval is the least time between two attempts to find a leader.
	leaderSearchInterval = 200 * time.Millisecond
	// leaderPingInterval finds a leader that is paused or cut off before its Lease has run out.
	leaderPingInterval = 2500 * time.Millisecond
	// lastEventsWait is how long a new leader lets the last one's watch deliver what it still has.
	lastEventsWait = 300 * time.Millisecond
	// staleCopyTimeout is how long watches of the copy stay open while it follows no leader.
	staleCopyTimeout = time.Second
	// streamBufferBytes is what a forwarded response can hold here, if its client has stalled.
	streamBufferBytes = 256 << 10
	// drainTime is how long requests that were forwarded to a former leader may go on.
	drainTime = time.Minute
)

var errNoLeader = errors.New("no other replica holds the Lease")

// leader is the connection to the replica that holds the Lease.
type leader struct {
	access     cluster.Access
	connection *cluster.Connection
	close      context.CancelFunc
	// current ends when another replica, or none, is found to hold the Lease.
	current context.Context
	replace context.CancelFunc
	shared  map[string]*sharedPosition // by resource
}

// follower keeps the stores a copy of the leader's, and the Replica forwarding to it.
type follower struct {
	*Election
	lifetime context.Context
	leader   *leader
	standbys map[string]*standby // by resource
	// endCopy ends the Replica's copyLifetime. copyExpiry calls it, unless following resumes in time.
	endCopy    context.CancelFunc
	copyExpiry *time.Timer
	// lastVacancy is the resourceVersion of the Lease when it was last seen without a holder.
	lastVacancy string
}

// follow starts following. When the function that it returns has returned, nothing more is written.
func (e *Election) follow(lifetime context.Context) (stop func()) {
	searching, stopSearching := context.WithCancel(lifetime)
	copying, stopCopying := context.WithCancel(lifetime)
	f := &follower{Election: e, lifetime: lifetime, standbys: map[string]*standby{}, endCopy: func() {}}
	for resource, objects := range e.replica.byResource {
		f.standbys[resource] = &standby{resource: resource, objects: objects}
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer f.forwardTo(nil)
		defer func() { f.endCopy() }()
		for searching.Err() == nil {
			began := time.Now()
			err := f.findLeader(searching)
			if err == nil {
				err = f.copyLeader(copying)
			}
			if !errors.Is(err, errNoLeader) && !errors.Is(err, errWatchEnded) {
				e.errorLog.record("follow the leader", err)
			}
			select {
			case <-searching.Done():
			case <-time.After(leaderSearchInterval - time.Since(began)):
			}
		}
	}()
	return func() {
		stopSearching()
		defer stopCopying()
		defer time.AfterFunc(lastEventsWait, stopCopying).Stop()
		<-stopped
	}
}

func (f *follower) findLeader(ctx context.Context) error {
	current, err := f.readLease(ctx)
	switch {
	case err != nil && f.leader != nil:
		return nil // The last leader is the best guess, and refuses if it no longer is one.
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case err != nil:
		f.forwardTo(nil)
		return errNoLeader
	case holderOf(current) == "" || current.Annotations[addressAnnotation] == f.options.Address:
		f.forwardTo(nil)
		f.noteVacancy(ctx, current)
		return errNoLeader
	}
	access, err := f.accessTo(ctx, current.Annotations[addressAnnotation])
	if err != nil || f.leader != nil && f.leader.access.Equal(&access) {
		return err
	}
	next := &leader{access: access, shared: map[string]*sharedPosition{}}
	var open context.Context
	open, next.close = context.WithCancel(f.lifetime)
	next.connection, err = cluster.Connect(open, &next.access, cluster.SocketOptions{
		PingInterval: leaderPingInterval, StreamBufferBytes: streamBufferBytes,
	})
	if err != nil {
		next.close()
		return err
	}
	next.current, next.replace = context.WithCancel(open)
	for resource := range f.standbys {
		next.shared[resource] = &sharedPosition{ask: (&positionStream{leader: next, resource: resource}).ask}
	}
	f.forwardTo(next)
	return nil
}

// noteVacancy spares the replicas a wait: for the elector's next try, or for a dead holder's Lease to run out.
func (f *follower) noteVacancy(ctx context.Context, current *coordinationv1.Lease) {
	switch {
	case f.isPredecessor(holderOf(current)):
		current.Spec.HolderIdentity = nil
		_, err := f.leases().Update(ctx, current, metav1.UpdateOptions{})
		f.errorLog.record("release the Lease of this replica's previous process", err)
	case holderOf(current) == "" && current.ResourceVersion != f.lastVacancy:
		f.lastVacancy = current.ResourceVersion
		if restart := f.restartElector.Load(); restart != nil {
			(*restart)()
		}
	}
}

// accessTo verifies a replica as the aggregator does, but never skips that: it is sending a token.
func (f *follower) accessTo(ctx context.Context, address string) (cluster.Access, error) {
	registration, err := apiservice.Get(ctx, f.options.Host)
	if err != nil {
		return cluster.Access{}, fmt.Errorf("reading the APIService, to verify the leader by: %w", err)
	}
	serverName := apiservice.DNSName(registration.Spec.Service)
	return f.options.Identity().ToPeer(address, serverName, registration.Spec.CABundle), nil
}

func (f *follower) forwardTo(next *leader) {
	if f.leader == next {
		return
	}
	if f.leader != nil {
		f.leader.replace()
		time.AfterFunc(drainTime, f.leader.close)
	}
	f.leader = next
	f.replica.setRole(role{leader: next})
}

// copyLeader follows both stores until the watch of either has ended.
func (f *follower) copyLeader(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Ending the watches now and then picks up a rotated credential, which forwarded requests need.
	const renewal = 2 * time.Minute
	var caughtUp atomic.Int32
	var group errgroup.Group
	for _, s := range f.standbys {
		group.Go(func() error {
			defer func() { time.AfterFunc(lastEventsWait, cancel) }()
			return s.copy(ctx, f.leader.connection, renewal, func() {
				if int(caughtUp.Add(1)) == len(f.standbys) {
					f.markCurrent()
				}
			})
		})
	}
	err := group.Wait()
	if f.following.Load() {
		ended := time.Now()
		if errors.Is(err, errLeaderSilent) {
			ended = ended.Add(-2 * leaderPingInterval)
		}
		f.copyCurrentAt.Store(&ended)
		f.following.Store(false)
		f.copyExpiry = time.AfterFunc(staleCopyTimeout-time.Since(ended), f.endCopy)
	}
	return err
}

func (f *follower) markCurrent() {
	if f.copyExpiry == nil || !f.copyExpiry.Stop() {
		var lifetime context.Context
		lifetime, f.endCopy = context.WithCancel(f.lifetime)
		f.replica.copyLifetime.Store(&lifetime)
	}
	f.copyCurrentAt.Store(new(time.Now()))
	f.following.Store(true)
	f.errorLog.record("follow the leader", nil)
}
