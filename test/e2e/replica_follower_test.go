package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestFollowersServeFromTheirCopies(t *testing.T) {
	s, east := newEnv(t).startSteadyAndBusy(true, shortLease...)
	s.step("with no step back", func(s *replicas) { readAcrossReplicas(s, east.reportingTo(s.t)) })
	s.step("and hide what the leader hides", func(s *replicas) { narrowADefinition(s, east.reportingTo(s.t)) })
	s.step("and are ready only with one", func(s *replicas) {
		_, followers := s.roles()
		cut, empty := followers[0], followers[1]
		empty.Kill()
		require.NoError(s.t, cut.CutOff())
		require.NoError(s.t, empty.CutOff())
		require.NoError(s.t, empty.Launch())
		eventually(s.t, func(c *assert.CollectT) { assert.False(c, cut.Ready()) })
		// By now the new one has been up for longer than a Lease lasts.
		answer := send(s.t, empty.Direct(s.host.Admin), request{path: "/readyz?verbose"})
		assert.Contains(s.t, string(answer.body), "[-]standby-copy")
		require.NoError(s.t, cut.Heal())
		require.NoError(s.t, empty.Heal())
	})
}

// answered counts the requests for mirrors that a replica has answered from its own store.
func (s *replicas) answered(r *testbed.Replica, verb string) (count int) {
	for sample, value := range s.metricsOf(r.MirrorServer) {
		if strings.HasPrefix(sample, "apiserver_request_total{") && strings.Contains(sample, `resource="inputmirrors"`) &&
			strings.Contains(sample, `verb="`+verb+`"`) {
			count += int(value)
		}
	}
	return count
}

func readAcrossReplicas(s *replicas, east *remote) {
	leader, followers := s.roles()
	const edits = 30
	gets, lists := s.answered(followers[0], "GET"), s.answered(followers[1], "LIST")
	from := metav1.ListOptions{ResourceVersion: s.list(metav1.ListOptions{}).ResourceVersion}
	atLeader, atFollower := openWatch(s.t, s.mirrorsAt(leader), from), openWatch(s.t, s.mirrorsAt(followers[0]), from)
	for i := range edits {
		east.setValue("busy", strconv.Itoa(i))
		seen := atLeader.expect(watch.Modified, "busy")
		got, err := s.mirrorsAt(followers[0]).Get(s.t.Context(), "busy", metav1.GetOptions{})
		require.NoError(s.t, err)
		require.Equal(s.t, seen, typed[v1alpha1.InputMirror](s.t, got))
		list, err := s.mirrorsAt(followers[1]).List(s.t.Context(), metav1.ListOptions{})
		require.NoError(s.t, err)
		require.Equal(s.t, seen.ResourceVersion, list.GetResourceVersion())
		require.Equal(s.t, seen, atFollower.expect(watch.Modified, "busy"))
	}
	// A copy that lags on a busy machine has its read forwarded.
	assert.Greater(s.t, s.answered(followers[0], "GET")-gets, edits/2)
	assert.Greater(s.t, s.answered(followers[1], "LIST")-lists, edits/2)
}

func narrowADefinition(s *replicas, east *remote) {
	before := s.list(metav1.ListOptions{}).ResourceVersion
	east.setValue("busy", confidential)
	shown := s.awaitValue("busy", confidential).ResourceVersion
	var pages []string
	for _, r := range s.set.Replicas {
		page, err := s.mirrorsAt(r).List(s.t.Context(), metav1.ListOptions{Limit: 1})
		require.NoError(s.t, err)
		pages = append(pages, page.GetContinue())
	}
	east.deleteConfigMap("busy")
	s.awaitReason("busy", v1alpha1.ReasonSourceNotFound)
	narrowed := east.configMapMirror("busy")
	narrowed.Projection = &projection{Exclude: []string{"/data"}}
	s.writeConfig(east.configMapMirror("steady"), narrowed)
	s.await("busy", func(c *assert.CollectT, m *v1alpha1.InputMirror) { assert.NotNil(c, m.Spec.Projection) })

	for i, r := range s.set.Replicas {
		config := r.Direct(s.host.Admin)
		send(s.t, config, request{path: s.mirrorsPath() + "?continue=" + pages[i]}).require(s.t, http.StatusOK)
		for _, query := range []string{
			"?continue=" + pages[i],
			"?watch=true&timeoutSeconds=1&resourceVersion=" + before, "?resourceVersionMatch=Exact&resourceVersion=" + shown,
		} {
			assert.NotContains(s.t, string(send(s.t, config, request{path: s.mirrorsPath() + query}).body), confidential)
		}
	}
}

func TestARestartedLeaderFreesItsPredecessorsLease(t *testing.T) {
	// The Lease would outlast the test.
	s, _ := newEnv(t).startSteadyAndBusy(false, "--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=1m")
	steady := s.snapshot("steady")
	leader, _ := s.roles()
	leader.Kill()
	require.NoError(t, s.set.Start(t.Context()))
	next, _ := s.roles()
	assert.NotEqual(t, leader.Name, next.Name, "a replica with a copy goes first")
	s.requireUnchanged(steady)
}

func TestACopyThatIsBehindIsCompletedFromTheRoster(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("old", "initial")
	e.writeEntries("mirrors:\n" + everyConfigMapOf("east", ""))
	// A copy counts as recent for two lease durations.
	s := e.startReplicas(true, "--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=4s")
	s.awaitValue("east.old", "initial")
	leader, followers := s.roles()
	followers[1].Kill()
	require.NoError(t, followers[0].CutOff())
	east.setValue("new", "initial")
	e.server = leader.MirrorServer
	e.awaitRoster("east.new")
	latest, err := s.mirrorsAt(leader).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, latest.GetResourceVersion(), s.lease(c).Annotations[v1alpha1.GroupName+"/version"])
	})

	east.relay.Refuse()
	leader.Kill()
	s.settle()
	assert.Equal(t, []string{"east.new", "east.old"}, namesOf(s.list(metav1.ListOptions{})))
	assert.Equal(t, "initial", valueOf(t, s.get("east.old")))
	assert.Greater(t, version(t, s.get("east.old").ResourceVersion), version(t, latest.GetResourceVersion()))
}
