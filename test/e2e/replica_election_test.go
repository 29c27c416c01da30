package e2e

import (
	"net/http"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestTheElectionSurvivesFaults(t *testing.T) {
	s, east := newEnv(t).startSteadyAndBusy(true, shortLease...)
	steady := s.snapshot("steady")
	for _, fault := range []struct {
		name string
		play func(s *replicas, east *remote)
	}{
		{"a leader paused past its Lease", pauseTheLeader},
		{"the Lease deleted", deleteTheLease},
		{"a follower cut off", cutOffAFollower},
		{"an empty replica racing one with a copy", raceAnEmptyReplica},
	} {
		s.step(fault.name, func(s *replicas) {
			east := east.reportingTo(s.t)
			informer := s.watchForChanges(steady)
			fault.play(s, east)
			require.NoError(s.t, s.set.Start(s.t.Context()))
			east.setValue("busy", fault.name)
			s.awaitValue("busy", fault.name)
			s.requireUnchanged(steady)
			s.requireSameBytes(request{path: s.mirrorsPath()})
			s.requireConverged(informer)
		})
	}
	s.step("all cold at once", restartAllAtOnce)
}

func pauseTheLeader(s *replicas, east *remote) {
	old, _ := s.roles()
	client, term := s.mirrorsAt(old), s.term()
	w := openWatch(s.t, client, metav1.ListOptions{ResourceVersion: s.list(metav1.ListOptions{}).ResourceVersion})
	require.NoError(s.t, old.Pause())
	s.settle()
	require.Greater(s.t, s.term(), term)
	east.setValue("busy", "missed")
	fresh := s.awaitValue("busy", "missed")

	// This request is waiting in its socket when it wakes, so it races the timers that would tell it the truth.
	var answer *unstructured.Unstructured
	sent, answered := make(chan struct{}), make(chan error, 1)
	trace := &httptrace.ClientTrace{WroteHeaders: sync.OnceFunc(func() { close(sent) })}
	go func() {
		var err error
		answer, err = client.Get(httptrace.WithClientTrace(s.t.Context(), trace), "busy", metav1.GetOptions{})
		answered <- err
	}()
	select {
	case <-sent:
	case err := <-answered:
		require.FailNow(s.t, "the request was not sent", "%v", err)
	}
	require.NoError(s.t, old.Resume())
	require.NoError(s.t, <-answered)
	require.Equal(s.t, fresh, typed[v1alpha1.InputMirror](s.t, answer))
	// Its remote watch has the edit too, but it must not give that a version.
	w.expectEnd()
	s.settle()
	require.True(s.t, old.Follows(s.t.Context()))
}

func deleteTheLease(s *replicas, _ *remote) {
	before := s.lease(s.t)
	require.NoError(s.t, s.set.Leases().Delete(s.t.Context(), testbed.LeaseName, metav1.DeleteOptions{}))
	eventually(s.t, func(c *assert.CollectT) { assert.NotEqual(c, before.UID, s.lease(c).UID) })
	after := s.lease(s.t)
	assert.Equal(s.t, before.Spec.HolderIdentity, after.Spec.HolderIdentity)
	for _, annotation := range []string{v1alpha1.GroupName + "/address", v1alpha1.GroupName + "/term"} {
		assert.Equal(s.t, before.Annotations[annotation], after.Annotations[annotation])
	}
}

func cutOffAFollower(s *replicas, east *remote) {
	leader, followers := s.roles()
	cut, term := followers[0], s.term()
	require.NoError(s.t, cut.CutOff())
	east.setValue("busy", "missed")
	eventually(s.t, func(c *assert.CollectT) {
		object, err := s.mirrorsAt(followers[1]).Get(s.t.Context(), "busy", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, "missed", valueOf(c, typed[v1alpha1.InputMirror](c, object)))
	})

	refusal := send(s.t, cut.Direct(s.host.Admin),
		request{path: s.mirrorsPath() + "/busy"}).require(s.t, http.StatusTooManyRequests)
	assert.NotEmpty(s.t, refusal.header.Get("Retry-After"))
	eventually(s.t, func(c *assert.CollectT) { assert.False(c, cut.Follows(s.t.Context())) })
	assert.True(s.t, leader.Leads(s.t.Context()))
	assert.Equal(s.t, term, s.term())
	require.NoError(s.t, cut.Heal())
}

func raceAnEmptyReplica(s *replicas, _ *remote) {
	leader, followers := s.roles()
	empty, prepared := followers[0], followers[1]
	empty.Kill()
	require.NoError(s.t, empty.CutOff())
	require.NoError(s.t, empty.Launch())
	eventually(s.t, func(c *assert.CollectT) { assert.True(c, empty.IsLive(s.t.Context())) })

	// The pause gives the empty replica a head start of one whole try at the vacant Lease.
	const longestRetry = 1100 * time.Millisecond
	require.NoError(s.t, prepared.Pause())
	exited := make(chan error, 1)
	go func() { exited <- leader.Terminate(s.t.Context()) }()
	held := func() bool { return ptr.Deref(s.lease(s.t).Spec.HolderIdentity, "") != "" }
	eventually(s.t, func(c *assert.CollectT) { assert.False(c, held()) })
	require.Never(s.t, held, longestRetry, pollInterval)
	require.NoError(s.t, prepared.Resume())

	winner, _ := s.roles()
	require.Equal(s.t, prepared.Name, winner.Name)
	require.NoError(s.t, <-exited)
	require.NoError(s.t, empty.Heal())
}

func restartAllAtOnce(s *replicas) {
	before, last := s.get("steady"), s.list(metav1.ListOptions{}).ResourceVersion
	informer := s.watchForChanges(nil)
	for _, r := range s.set.Replicas {
		r.Kill()
	}
	require.NoError(s.t, s.set.Start(s.t.Context()))

	after := s.awaitValue("steady", "initial")
	s.awaitReason("busy", v1alpha1.ReasonSynced)
	assert.Equal(s.t, before.UID, after.UID)
	assert.Greater(s.t, version(s.t, after.ResourceVersion), version(s.t, last))
	requireStatus(s.t, http.StatusGone, s.watch(metav1.ListOptions{ResourceVersion: last}).expectError())
	s.requireSameBytes(request{path: s.mirrorsPath()})
	s.requireConverged(informer)
}
