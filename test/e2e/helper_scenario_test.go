package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// faultPatience is longer than the longest bound in the contract.
const faultPatience = 3 * time.Minute

// faultScenario is one cluster of a server that several scenarios share, with a ConfigMap and a mirror
// of the same name.
type faultScenario struct {
	*remote

	env     *env
	watcher *watcher
}

// scenarioSet runs its scenarios at once, since they mostly wait.
type scenarioSet struct {
	env     *env
	mirrors []mirror
	runs    []func(*testing.T)
}

// add mirrors a new ConfigMap from the remote, beside any more mirrors, for a scenario that plays later.
func (set *scenarioSet) add(r *remote, play func(*faultScenario), more ...mirror) {
	r.setValue(r.name, "initial")
	set.mirrors = append(append(set.mirrors, r.configMapMirror(r.name)), more...)
	set.runs = append(set.runs, func(t *testing.T) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s := &faultScenario{remote: r.reportingTo(t), env: set.env.in(t)}
			s.watcher = s.watchFrom(s.env.awaitValue(r.name, "initial"))
			play(s)
		})
	})
}

// play returns when every scenario has ended.
func (set *scenarioSet) play() {
	set.env.t.Run("cluster", func(t *testing.T) {
		for _, run := range set.runs {
			run(t)
		}
	})
}

// watchFrom watches one mirror's later changes.
func (s *faultScenario) watchFrom(m *v1alpha1.InputMirror) *watcher {
	s.t.Helper()
	return s.env.watch(metav1.ListOptions{FieldSelector: "metadata.name=" + m.Name, ResourceVersion: m.ResourceVersion})
}

// nextChange requires that the watch stays open and the mirror keeps existing.
func (s *faultScenario) nextChange() *v1alpha1.InputMirror {
	s.t.Helper()
	select {
	case event, open := <-s.watcher.events:
		require.True(s.t, open, "the watch ended")
		require.Equal(s.t, watch.Modified, event.Type, "%v", event.Object)
		return typed[v1alpha1.InputMirror](s.t, event.Object)
	case <-time.After(faultPatience):
		require.FailNow(s.t, "the watch sent no event")
		return nil
	}
}

// requireNext requires the very next event to show this reason and value.
func (s *faultScenario) requireNext(reason, value string) *v1alpha1.InputMirror {
	s.t.Helper()
	m := s.nextChange()
	require.Equal(s.t, reason, synced(m).Reason, synced(m).Message)
	require.Equal(s.t, value, valueOf(s.t, m))
	return m
}

// requireRecovery reads up to the next synced state. An outage may change its cause on the way, but not its data.
func (s *faultScenario) requireRecovery(stale, fresh string) {
	s.t.Helper()
	m := s.nextChange()
	for ; synced(m).Reason != v1alpha1.ReasonSynced; m = s.nextChange() {
		require.Equal(s.t, stale, valueOf(s.t, m), synced(m).Message)
	}
	require.Equal(s.t, fresh, valueOf(s.t, m))
}

// requireQuiet shows that no event has been sent, by making an edit and finding it next.
func (s *faultScenario) requireQuiet(value string) {
	s.t.Helper()
	s.setValue(s.name, value)
	s.requireNext(v1alpha1.ReasonSynced, value)
}
