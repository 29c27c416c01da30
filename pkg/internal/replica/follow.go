package replica

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/apiservice"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// leaderSearchInterval is the pause between two attempts to find a leader.
	leaderSearchInterval = 200 * time.Millisecond
	// leaderPingInterval finds a leader that is paused or cut off before its Lease has run out.
	leaderPingInterval = 2500 * time.Millisecond
	// lastEventsWait is how long a new leader lets the last one's watch deliver what it still has.
	lastEventsWait = 300 * time.Millisecond
	// firstCopyTimeout is how long a new replica stays unready for a leader that it cannot copy, which may be dead.
	firstCopyTimeout = 3 * time.Second
	// drainTime is how long requests that were forwarded to a former leader may go on.
	drainTime = time.Minute
)

var errNoLeader = errors.New("no other replica holds the Lease")

// leader is the connection to the replica that holds the Lease.
type leader struct {
	access     cluster.Access
	connection *cluster.Connection
	close      context.CancelFunc
}

// follower keeps the stores a copy of the leader's, and the Replica forwarding to it.
type follower struct {
	*Election
	lifetime context.Context
	leader   *leader
}

// follow starts following. When the function that it returns has returned, nothing more is written.
func (e *Election) follow(lifetime context.Context) (stop func()) {
	searching, stopSearching := context.WithCancel(lifetime)
	copying, stopCopying := context.WithCancel(lifetime)
	f, stopped := &follower{Election: e, lifetime: lifetime}, make(chan struct{})
	go func() {
		defer close(stopped)
		defer f.forwardTo(nil)
		for searching.Err() == nil {
			err := f.findLeader(searching)
			if err == nil {
				err = f.copyLeader(copying)
			}
			if !errors.Is(err, errNoLeader) && !errors.Is(err, errWatchEnded) {
				e.errorLog.record("follow the leader", err)
			}
			if errors.Is(err, errNoLeader) || time.Since(e.started) > firstCopyTimeout {
				e.ready.Store(true)
			}
			select {
			case <-searching.Done():
			case <-time.After(leaderSearchInterval):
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
	case err != nil,
		ptr.Deref(current.Spec.HolderIdentity, "") == "",
		current.Annotations[addressAnnotation] == f.options.Address:
		f.forwardTo(nil)
		return errNoLeader
	}
	access, err := f.accessTo(ctx, current.Annotations[addressAnnotation])
	if err != nil || f.leader != nil && f.leader.access.Equal(&access) {
		return err
	}
	next := &leader{access: access}
	var open context.Context
	open, next.close = context.WithCancel(f.lifetime)
	next.connection, err = cluster.Connect(open, &next.access, cluster.SocketOptions{PingInterval: leaderPingInterval})
	if err != nil {
		next.close()
		return err
	}
	f.forwardTo(next)
	return nil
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
	stores := map[string]*store.Store{
		v1alpha1.ResourceInputMirrors:   f.replica.stores.Mirrors,
		v1alpha1.ResourceMirrorClusters: f.replica.stores.Clusters,
	}
	var caughtUp atomic.Int32
	var group errgroup.Group
	for resource, objects := range stores {
		group.Go(func() error {
			defer func() { time.AfterFunc(lastEventsWait, cancel) }()
			return copyStore(ctx, f.leader.connection, resource, objects, renewal, func() {
				if int(caughtUp.Add(1)) == len(stores) {
					f.copyCurrentAt.Store(new(time.Now()))
					f.following.Store(true)
					f.ready.Store(true)
					f.errorLog.record("follow the leader", nil)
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
	}
	return err
}
