package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestReplicasAnswerAsOneServer(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	gateway := east.behindGateway()
	names := []string{"a", "b", "c", "d"}
	var mirrors []mirror
	for _, name := range names {
		east.setValue(name, "initial")
		mirrors = append(mirrors, east.configMapMirror(name))
	}
	e.writeConfig(mirrors...)
	e.serverArgs = []string{"--profiling", "--client-stall-timeout=2s"}
	s := e.startReplicas(false, shortLease...)
	for _, name := range names {
		s.awaitValue(name, "initial")
	}

	s.step("a cold start elects one leader, which alone watches the remote", func(s *replicas) {
		leader, followers := s.roles()
		assert.Contains(s.t, leader.Log(), "now leads")
		for _, follower := range followers {
			assert.NotContains(s.t, follower.Log(), "now leads", follower.Name)
		}
		eventually(s.t, func(c *assert.CollectT) {
			assert.Positive(c, gateway.Watches())
			assert.Equal(c, int64(s.metricsOf(leader.MirrorServer)[eastWatches]), gateway.Watches())
		})
	})
	s.step("the same bytes", giveTheSameBytes)
	s.step("the caller's RBAC", enforceTheCallersRBAC)
	s.step("the replicas' headers", believeOnlyReplicas)
	s.step("stalled and dropped watchers", func(s *replicas) { cleanUpWatchers(s, east.reportingTo(s.t)) })
	s.step("paging and resuming", func(s *replicas) { pageAndResume(s, east.reportingTo(s.t), names) })
}

func giveTheSameBytes(s *replicas) {
	for _, r := range []request{
		{path: s.mirrorsPath()},
		{path: s.mirrorsPath() + "?limit=2"},
		{path: s.mirrorsPath() + "/a"},
		{path: s.mirrorsPath() + "/a", header: accept("application/yaml")},
		{path: s.mirrorsPath(), header: accept("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")},
		{path: s.mirrorsPath() + "?watch=true&timeoutSeconds=1&fieldSelector=metadata.name=a"},
		{path: apiPath + "/mirrorclusters"},
	} {
		s.requireSameBytes(r)
	}
	for _, r := range s.set.Replicas {
		assert.Positive(s.t, r.Requests(), "the balancer never picked %s", r.Name)
	}
}

// The replicas' own identity may read everything, so a follower that only forwarded would allow all of these.
func enforceTheCallersRBAC(s *replicas) {
	user, config := s.newUser()
	require.NoError(s.t,
		s.host.Grant(s.t.Context(), user, s.namespace, testbed.ReadRule(v1alpha1.GroupName, "inputmirrors", "a")))
	for _, r := range s.set.Replicas {
		send(s.t, r.Direct(config), request{path: s.mirrorsPath() + "/a"}).require(s.t, http.StatusOK)
		for _, path := range []string{
			s.mirrorsPath() + "/b", s.mirrorsPath(), s.mirrorsPath() + "?watch=true", apiPath + "/mirrorclusters",
		} {
			assert.Contains(s.t,
				string(send(s.t, r.Direct(config), request{path: path}).require(s.t, http.StatusForbidden).body), user)
		}
		send(s.t, r.Direct(s.host.AnonymousConfig()),
			request{path: s.mirrorsPath() + "/a"}).require(s.t, http.StatusForbidden)
	}
}

func believeOnlyReplicas(s *replicas) {
	user, config := s.newUser()
	require.NoError(s.t,
		s.host.Grant(s.t.Context(), user, s.namespace, testbed.ReadRule(v1alpha1.GroupName, "inputmirrors")))
	position := request{path: s.mirrorsPath(), header: http.Header{"Mirror-Peer": {"true"}, "X-Mirror-Position": {"true"}}}
	for _, r := range s.set.Replicas {
		send(s.t, r.Direct(config), position).require(s.t, http.StatusForbidden)
	}
	leader, _ := s.roles()
	assert.Contains(s.t, string(send(s.t, leader.Direct(s.host.Admin), position).body), `"oldest"`,
		"whoever may hold the Lease is a replica, under any name")
}

func pageAndResume(s *replicas, east *remote, names []string) {
	whole := s.list(metav1.ListOptions{})
	first := s.list(metav1.ListOptions{Limit: 1})
	var edits []*v1alpha1.InputMirror
	edit := func(name string) {
		east.setValue(name, "edited")
		edits = append(edits, s.awaitValue(name, "edited"))
	}
	continueThrough := func(through ...*testbed.Replica) {
		s.t.Helper()
		page, items := first, first.Items
		for i := 0; page.Continue != ""; i++ {
			next, err := s.mirrorsAt(through[i%len(through)]).
				List(s.t.Context(), metav1.ListOptions{Limit: 1, Continue: page.Continue})
			require.NoError(s.t, err)
			page = typed[v1alpha1.InputMirrorList](s.t, next)
			require.Equal(s.t, whole.ResourceVersion, page.ResourceVersion)
			items = append(items, page.Items...)
		}
		require.Len(s.t, items, len(names))
		require.Equal(s.t, whole.Items, items)
		for _, r := range through {
			w := openWatch(s.t, s.mirrorsAt(r), metav1.ListOptions{ResourceVersion: whole.ResourceVersion})
			for _, want := range edits {
				require.Equal(s.t, want, w.expect(watch.Modified, want.Name), r.Name)
			}
		}
	}
	edit("c")
	edit("d")
	continueThrough(s.set.Replicas...)

	leader, followers := s.roles()
	require.NoError(s.t, leader.Terminate(s.t.Context()))
	s.settle()
	edit("b")
	continueThrough(followers...)
}
