package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"example.io/inputmirror/test/testbed"
)

// startSteadyAndBusy starts replicas with two mirrors: one that never changes, and one to edit.
func (e *env) startSteadyAndBusy(partitionable bool, args ...string) (*replicas, *remote) {
	e.t.Helper()
	east := e.remote("east")
	east.setValue("steady", "initial")
	east.setValue("busy", "initial")
	e.writeConfig(east.configMapMirror("steady"), east.configMapMirror("busy"))
	s := e.startReplicas(partitionable, args...)
	s.awaitValue("steady", "initial")
	s.awaitValue("busy", "initial")
	return s, east
}

func TestReadsWorkWithin15SecondsOfKillingTheLeader(t *testing.T) {
	s, east := newEnv(t).startSteadyAndBusy(false)
	steady := s.snapshot("steady")
	informer := s.watchForChanges(steady)
	requireStayedAvailable := s.watchAvailability()
	leader, _ := s.roles()

	killed := time.Now()
	leader.Kill()
	east.setValue("busy", "edited without a leader")
	refusals := 0
	eventually(t, func(c *assert.CollectT) {
		assert.NoError(t, s.host.ProbeAPIService(t.Context()))
		got := send(t, s.host.Admin, request{path: s.mirrorsPath()})
		if got.code == http.StatusTooManyRequests {
			refusals++
			assert.NotEmpty(t, got.header.Get("Retry-After"))
		}
		assert.Equal(c, http.StatusOK, got.code)
	})
	outage := time.Since(killed)
	t.Logf("reads worked again after %s", outage.Round(time.Millisecond))
	assert.Less(t, outage, 15*time.Second)
	assert.Positive(t, refusals)

	s.awaitValue("busy", "edited without a leader")
	s.requireUnchanged(steady)
	s.requireConverged(informer)
	requireStayedAvailable()
}

// watchAvailability records every state of the APIService, however brief.
func (s *replicas) watchAvailability() (requireStayedAvailable func()) {
	type apiService struct {
		Metadata metav1.ObjectMeta
		Status   struct{ Conditions []metav1.Condition }
	}
	client := dynamic.NewForConfigOrDie(s.host.Admin).
		Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"})
	current := func() string {
		object, err := client.Get(s.t.Context(), testbed.APIServiceName, metav1.GetOptions{})
		require.NoError(s.t, err)
		return object.GetResourceVersion()
	}
	w := openWatch(s.t, client,
		metav1.ListOptions{FieldSelector: "metadata.name=" + testbed.APIServiceName, ResourceVersion: current()})
	return func() {
		for seen, last := "", current(); seen != last; {
			state := typed[apiService](s.t, w.next(watch.Modified).Object)
			require.Equal(s.t, metav1.ConditionTrue, condition(state.Status.Conditions, "Available").Status, "%+v", state.Status)
			seen = state.Metadata.ResourceVersion
		}
	}
}

func TestReplicasOutliveARestartOfTheHost(t *testing.T) {
	t.Parallel()
	e := &env{t: t, dir: t.TempDir(), namespace: "test-" + rand.String(8), host: clusters.privateHost(t)}
	s, east := e.startSteadyAndBusy(false, shortLease...)
	steady, term := s.snapshot("steady"), s.term()
	informer := s.watchForChanges(steady)
	leader, _ := s.roles()

	s.host.KillAPIServer()
	eventually(t, func(c *assert.CollectT) {
		// It cannot know that it still holds the Lease.
		assert.Equal(c, http.StatusTooManyRequests, send(t, leader.Direct(s.host.Admin), request{path: s.mirrorsPath()}).code)
	})
	east.setValue("busy", "edited without a host")
	require.NoError(t, s.host.StartAPIServer(t.Context()))
	s.settle()

	for _, r := range s.set.Replicas {
		require.True(t, r.Running(), "%s exited", r.Name)
	}
	assert.Greater(t, s.term(), term)
	s.awaitValue("busy", "edited without a host")
	s.requireUnchanged(steady)
	s.requireSameBytes(request{path: s.mirrorsPath()})
	s.requireConverged(informer)
}
