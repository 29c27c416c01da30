package e2e

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

var defaultIntervals = flag.Bool("default-intervals", false,
	"Run TestTimeToNotice with the server's default intervals, and check the documented bounds.")

const shortDenialGrace = 3 * time.Second

func TestTimeToNotice(t *testing.T) {
	e := newEnv(t)
	if !*defaultIntervals {
		e.serverArgs = []string{
			"--remote-watch-timeout=4s", "--remote-ping-interval=3s", "--denial-grace-period=" + shortDenialGrace.String(),
		}
	}
	set := &scenarioSet{env: e}
	set.add(e.privateRemote("killed"), killRestartAndRestore)
	set.add(e.eastAs("blip").allowAll(), surviveABlip)
	set.add(e.eastAs("dropped").allowAll(), dropPackets)
	set.add(e.eastAs("revoked").allowAll(), revokeAccess)

	refused := e.eastAs("refused").allowAll()
	dataOnly := refused.configMapMirror("refused")
	dataOnly.Name, dataOnly.DataOnly = "data-only", true
	set.add(refused, refuseConnections, dataOnly)

	frozen := e.eastAs("frozen")
	gateway := frozen.behindGateway()
	set.add(frozen, func(s *faultScenario) { freezeWatches(s, gateway) })

	// One of the two clusters has the higher versions, so these go both ways.
	for name, pair := range map[string][2]string{"swapped": {"east", "west"}, "swapped-back": {"west", "east"}} {
		old := e.attach(name, clusters.sharedRemote(t, pair[0]))
		replacement := e.attach(name+"-for", clusters.sharedRemote(t, pair[1]))
		address := old.behindGateway()
		replacement.setValue(name, "replaced")
		set.add(old, func(s *faultScenario) { swapCluster(s, address, replacement) })
	}
	moved, successor := e.eastAs("moved"), e.attach("moved-to", clusters.sharedRemote(t, "west"))
	successor.setValue("moved", "replaced")
	set.add(moved, moved.behindBalancer(successor))
	set.addBehind("slow-relist", nil, relistSlowly)

	retired := e.eastAs("retired")
	account, token := retired.readerToken()
	retired.presentAs(clientcmdapi.AuthInfo{Token: token})
	set.add(retired, func(s *faultScenario) { retireToken(s, account) })

	crd := e.eastAs("crd").allowAll()
	installGizmos(crd)
	createGizmo(crd, "initial")
	set.add(crd, deleteCRD, crd.mirrorOf(gizmoGroup(crd)+"/v1", "Gizmo", "gizmo"))

	bystander := e.remote("east")
	bystander.setValue("bystander", "initial")
	e.start(append(set.mirrors, bystander.configMapMirror("bystander"))...)
	w := e.watch(
		metav1.ListOptions{
			FieldSelector:   "metadata.name=bystander",
			ResourceVersion: e.awaitValue("bystander", "initial").ResourceVersion,
		},
	)

	set.play()

	bystander.setValue("bystander", "edited")
	assert.Equal(t, "edited", valueOf(t, w.expect(watch.Modified, "bystander")), "another cluster's fault sent an event")
}

// timed starts a clock. The function that it returns logs the time, and with the default intervals checks it.
func (s *faultScenario) timed(event string, bound time.Duration) (shown func()) {
	start := time.Now()
	return func() {
		s.t.Helper()
		took := time.Since(start)
		s.t.Logf("%s: shown after %v (bound %v)", event, took.Round(time.Millisecond), bound)
		if *defaultIntervals {
			assert.LessOrEqual(s.t, took, bound, event)
		}
	}
}

func killRestartAndRestore(s *faultScenario) {
	shown := s.timed("killed", 5*time.Second)
	s.KillAPIServer()
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")
	shown()

	require.NoError(s.t, s.BackUp(s.t.Context()))
	s.restartAndRecover("restarted", "initial")

	// These put the mirror's version well beyond any that the restored cluster reaches.
	for i := range 50 {
		s.setValue("filler", fmt.Sprint(i))
	}
	s.requireQuiet("lost")
	s.KillAPIServer()
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "lost")
	require.NoError(s.t, s.Restore(s.t.Context()))
	s.restartAndRecover("etcd restored", "lost")
	s.requireQuiet("after the restore")
}

// restartAndRecover allows for data that goes, since a starting API server may deny access
// for longer than a short grace.
func (s *faultScenario) restartAndRecover(event, stale string) {
	require.NoError(s.t, s.StartAPIServer(s.t.Context()))
	defer s.timed(event, 20*time.Second)()
	m := s.nextChange()
	for ; synced(m).Reason != v1alpha1.ReasonSynced; m = s.nextChange() {
		if *defaultIntervals || m.Status.Data != nil {
			require.Equal(s.t, stale, valueOf(s.t, m), synced(m).Message)
		}
	}
	require.Equal(s.t, "initial", valueOf(s.t, m))
}

func surviveABlip(s *faultScenario) {
	s.relay.Refuse()
	time.Sleep(2 * time.Second) // the length of the blip
	require.NoError(s.t, s.relay.Pass())
	s.requireQuiet("after the blip")

	shown := s.timed("edited", time.Second)
	s.requireQuiet("edited")
	shown()
	shown = s.timed("deleted", time.Second)
	s.deleteConfigMap(s.name)
	s.requireNext(v1alpha1.ReasonSourceNotFound, "")
	shown()
}

func refuseConnections(s *faultScenario) {
	dataOnly := s.watchFrom(s.env.await("data-only", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Equal(c, "initial", valueOf(c, m))
	}))
	shown := s.timed("connection refused", 5*time.Second)
	s.relay.Refuse()
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")
	shown()

	shown = s.timed("connection accepted again", 20*time.Second)
	require.NoError(s.t, s.relay.Pass())
	s.requireNext(v1alpha1.ReasonSynced, "initial")
	shown()
	s.requireQuiet("edited")
	assert.Equal(s.t, "edited", valueOf(s.t, dataOnly.expect(watch.Modified, "data-only")), "the outage sent an event")
}

func dropPackets(s *faultScenario) {
	shown := s.timed("packets dropped", 45*time.Second)
	require.NoError(s.t, s.relay.Hang())
	s.setValue(s.name, "meanwhile")
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")
	shown()

	defer s.timed("packets delivered again", 20*time.Second)()
	require.NoError(s.t, s.relay.Pass())
	s.requireRecovery("initial", "meanwhile")
}

func freezeWatches(s *faultScenario, gateway *testbed.Gateway) {
	shown := s.timed("watch frozen", 90*time.Second)
	thaw := gateway.FreezeWatches()
	s.setValue(s.name, "meanwhile")
	m, stale := s.nextChange(), "initial"
	if synced(m).Reason == v1alpha1.ReasonSynced { // The check of a renewal has come upon the edit, and a list followed.
		require.Equal(s.t, "meanwhile", valueOf(s.t, m))
		m, stale = s.nextChange(), "meanwhile"
	}
	require.Equal(s.t, v1alpha1.ReasonClusterUnreachable, synced(m).Reason)
	require.Equal(s.t, stale, valueOf(s.t, m))
	assert.Contains(s.t, synced(m).Message, "frozen")
	shown()

	// Lists answer all along. By the second new watch, the first has failed in the same way.
	before := gateway.Watches()
	eventually(s.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, gateway.Watches(), before+2) })
	require.Equal(s.t, metav1.ConditionFalse, synced(s.env.get(s.name)).Status, "synced while watches are frozen")

	shown = s.timed("watch thawed", 20*time.Second)
	thaw()
	s.requireNext(v1alpha1.ReasonSynced, "meanwhile")
	shown()
	s.requireQuiet("edited")
}

func revokeAccess(s *faultScenario) {
	grace := shortDenialGrace
	if *defaultIntervals {
		grace = 30 * time.Second
	}
	revoked, shown := time.Now(), s.timed("access revoked", 90*time.Second)
	require.NoError(s.t, s.Revoke(s.t.Context(), s.user))
	assert.Contains(s.t, synced(s.requireNext(v1alpha1.ReasonForbidden, "initial")).Message, "watch configmaps")
	shown()

	shown = s.timed("data gone, from Forbidden", grace+time.Second)
	m := s.nextChange()
	for m.Status.Data != nil { // The message may gain a verb.
		m = s.nextChange()
	}
	shown()
	assert.Equal(s.t, v1alpha1.ReasonForbidden, synced(m).Reason)
	assert.GreaterOrEqual(s.t, time.Since(revoked), grace)

	defer s.timed("access granted", 20*time.Second)()
	s.allowAll()
	s.requireRecovery("", "initial")
}

func retireToken(s *faultScenario, account string) {
	shown := s.timed("token retired", 90*time.Second)
	require.NoError(s.t,
		s.Client.CoreV1().ServiceAccounts(s.namespace).Delete(s.t.Context(), account, metav1.DeleteOptions{}))
	s.requireNext(v1alpha1.ReasonUnauthorized, "initial")
	shown()

	_, token := s.readerToken()
	defer s.timed("kubeconfig changed", 5*time.Second)()
	s.presentAs(clientcmdapi.AuthInfo{Token: token})
	s.requireNext(v1alpha1.ReasonSynced, "initial")
}

func swapCluster(s *faultScenario, address *testbed.Gateway, replacement *remote) {
	defer s.timed("cluster swapped", 90*time.Second)()
	address.SetFilter(replacement.reportingTo(s.t).takeOverAddress())
	s.requireRecovery("initial", "replaced")
}

// relistSlowly has a watch expire, and the next list go on for as long as the mirror says Synced.
func relistSlowly(s *faultScenario, gateway *testbed.Gateway) {
	expired, finish := make(chan struct{}), make(chan struct{})
	var hasExpired atomic.Bool
	gateway.SetFilter(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case isWatch(r) && hasExpired.CompareAndSwap(false, true):
			_, _ = io.WriteString(w, `{"type":"ERROR","object":{"code":410}}`)
			close(expired)
		case isFullList(r) && hasExpired.Load():
			trickleList(w, r, finish)
		default:
			next.ServeHTTP(w, r)
		}
	})
	<-expired
	shown := s.timed("slow relist", 15*time.Second)
	s.setValue(s.name, "meanwhile")
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")
	shown()

	defer s.timed("relist finished", 20*time.Second)()
	gateway.SetFilter(nil)
	close(finish)
	s.requireRecovery("initial", "meanwhile")
}

// trickleList sends objects that nobody wants, and breaks off when it is told to.
func trickleList(w http.ResponseWriter, r *http.Request, finish <-chan struct{}) {
	for text := `{"items":[`; ; text = "," {
		_, _ = io.WriteString(w, text+`{"metadata":{"name":"other"}}`)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-time.After(200 * time.Millisecond):
		case <-finish:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// behindBalancer returns a scenario in which new connections go to the successor, and open ones stay as they are.
func (r *remote) behindBalancer(successor *remote) func(*faultScenario) {
	gateway := r.behindGateway()
	var mu sync.Mutex
	moved, old := false, map[string]bool{}
	takeOver := successor.takeOverAddress()
	gateway.SetFilter(when(func(request *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		old[request.RemoteAddr] = old[request.RemoteAddr] || !moved
		return !old[request.RemoteAddr]
	}, takeOver))
	return func(s *faultScenario) {
		defer s.timed("cluster swapped for new connections", 90*time.Second)()
		mu.Lock()
		moved = true
		mu.Unlock()
		s.requireRecovery("initial", "replaced")
	}
}
