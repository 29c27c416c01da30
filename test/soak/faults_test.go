package soak

import (
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/test/testbed"
)

// fault does some harm and undoes it. Dead replicas are left for the run to start again.
type fault struct {
	name string
	// weight is its share of the draws.
	weight int
	do     func(r *run, leader, follower *testbed.Replica)
}

var (
	killAll = fault{"all replicas killed", 3, func(r *run, _, _ *testbed.Replica) {
		for _, replica := range r.replicas.Replicas {
			replica.Kill()
		}
	}}
	deleteLease = fault{"Lease deleted", 4, func(r *run, _, _ *testbed.Replica) {
		require.NoError(r.t, r.replicas.Leases().Delete(r.t.Context(), testbed.LeaseName, metav1.DeleteOptions{}))
	}}
	killLeader   = fault{"leader killed", 6, func(_ *run, leader, _ *testbed.Replica) { leader.Kill() }}
	killFollower = fault{"follower killed", 4, func(_ *run, _, follower *testbed.Replica) { follower.Kill() }}
	stopLeader   = fault{"leader terminated", 5, func(r *run, leader, _ *testbed.Replica) {
		require.NoError(r.t, leader.Terminate(r.t.Context()))
	}}
	pauseLeader = fault{"leader paused past its Lease", 5, func(r *run, leader, _ *testbed.Replica) {
		require.NoError(r.t, leader.Pause())
		r.leader()
		require.NoError(r.t, leader.Resume())
	}}
	cutOffFollower = fault{"follower cut off", 4, cutOff}
	lossInOutage   = fault{"all replicas killed during an outage", 2, duringOutage(killAll)}
	replicaFaults  = []fault{deleteLease, killLeader, killFollower, stopLeader, pauseLeader, cutOffFollower}

	allFaults = append([]fault{
		killAll,
		lossInOutage,
		{"remote outage", 1, duringOutage(fault{do: func(*run, *testbed.Replica, *testbed.Replica) {}})},
		{"a fault of a replica during an outage", 2, duringOutage(oneOf(replicaFaults))},
		{"all replicas killed while a unit is rejected", 2, whileRejected(killAll)},
		{"a fault of a replica while a unit is rejected", 2, whileRejected(oneOf(replicaFaults))},
		{"the Lease deleted or a follower killed, and the leader lost", 3, func(r *run, leader, follower *testbed.Replica) {
			oneOf([]fault{deleteLease, killFollower}).do(r, leader, follower)
			oneOf([]fault{killLeader, stopLeader}).do(r, leader, follower)
		}},
		{"host's API server restarted", 1, func(r *run, _, _ *testbed.Replica) {
			r.host.KillAPIServer()
			require.NoError(r.t, r.host.StartAPIServer(r.t.Context()))
		}},
	}, replicaFaults...)
)

func oneOf(faults []fault) fault {
	return fault{do: func(r *run, leader, follower *testbed.Replica) {
		faults[r.random.IntN(len(faults))].do(r, leader, follower)
	}}
}

// duringOutage keeps the remote down until consumers have seen what the replicas serve after the fault.
func duringOutage(f fault) func(*run, *testbed.Replica, *testbed.Replica) {
	return func(r *run, leader, follower *testbed.Replica) {
		isUnsynced := func(o Object) bool { return o.Name == "named-still" && !o.Synced }
		r.relay.Refuse()
		r.inOutage = true
		// An outage shows after 3 s, by when the roster has every mirror.
		r.awaitSeen("an unsynced mirror", time.Now(), isUnsynced)
		f.do(r, leader, follower)
		require.NoError(r.t, r.replicas.Start(r.t.Context()))
		r.awaitSeen("an unsynced mirror", time.Now(), isUnsynced)
		r.inOutage = false
		require.NoError(r.t, r.relay.Pass())
		r.awaitSeen("the end of the outage", time.Now(), func(o Object) bool { return o.Name == "named-still" && o.Synced })
	}
}

func whileRejected(f fault) func(*run, *testbed.Replica, *testbed.Replica) {
	return func(r *run, leader, follower *testbed.Replica) {
		r.applyUnit("team", "mirors: []")
		f.do(r, leader, follower)
		require.NoError(r.t, r.replicas.Start(r.t.Context()))
		r.awaitEdits(1)
		r.applyUnit("team", teamUnit)
		r.awaitSeen("the unit's mirror with data", time.Now(),
			func(o Object) bool { return o.Name == "team-still" && o.Synced })
	}
}

// cutOff lets a follower's copy go stale, and half of the time makes it a candidate in that state.
func cutOff(r *run, leader, follower *testbed.Replica) {
	const missedEdits = 10
	require.NoError(r.t, follower.CutOff())
	if !r.inOutage {
		r.awaitEdits(missedEdits)
	}
	if r.random.IntN(2) == 0 {
		leader.Kill()
		r.leader()
	}
	require.NoError(r.t, follower.Heal())
}

// drawFaults has each kind once, in a random order, and then draws by weight.
func drawFaults(random *rand.Rand, count int) []fault {
	var drawn, urn []fault
	for _, i := range random.Perm(len(allFaults)) {
		drawn = append(drawn, allFaults[i])
		for range allFaults[i].weight {
			urn = append(urn, allFaults[i])
		}
	}
	for len(drawn) < count {
		drawn = append(drawn, urn[random.IntN(len(urn))])
	}
	return drawn[:count]
}
