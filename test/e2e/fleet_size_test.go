package e2e

import (
	"flag"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/test/testbed"
)

var fullFleet = flag.Bool("full-fleet", false,
	"give the fleet test 30,000 distinct sources, and report its time and memory")

const (
	fleetClusters = 300
	fleetHanging  = fleetClusters / 10
	fleetHealthy  = fleetClusters - fleetHanging
	syncedMirrors = `mirror_mirrors{reason="Synced"}`
)

// fleet is clusters that are separate identities on two real servers. Those of one shard read one namespace.
type fleet struct {
	*env
	healthy, hanging *remote
	shards, objects  int
}

func (f *fleet) shard(number int) string { return fmt.Sprintf("%s-%d", f.namespace, number) }

func (f *fleet) createSources() {
	var group errgroup.Group
	group.SetLimit(16)
	for shard := range f.shards {
		require.NoError(f.t, f.healthy.EnsureNamespace(f.t.Context(), f.shard(shard)))
		for i := range f.objects {
			group.Go(func() error {
				_, err := f.healthy.Client.CoreV1().ConfigMaps(f.shard(shard)).Create(f.t.Context(), &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{
						Name: fmt.Sprint("o", i),
					},
					Data: map[string]string{"value": strings.Repeat("x", 2<<10)},
				}, metav1.CreateOptions{})
				return err
			})
		}
	}
	require.NoError(f.t, group.Wait())
}

func (f *fleet) declareClusters() {
	for i := range fleetClusters {
		behind := f.healthy
		if i >= fleetHealthy {
			behind = f.hanging
		}
		identity, err := behind.UserConfig(fmt.Sprint("fleet-", i), "system:masters")
		require.NoError(f.t, err)
		identity.Host = "https://" + behind.relay.Address()
		require.NoError(f.t, testbed.WriteKubeconfig(behind.kubeconfig, identity))
		f.applySecret(f.namespace, fmt.Sprint("c", i), fmt.Sprint("fleet=true,shard=", i%f.shards),
			map[string]string{"kubeconfig": f.discoverable(behind)})
	}
}

// entries gives the first shard's entry these labels.
func (f *fleet) entries(labels string) string {
	text := `clusterDiscovery: [{format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: "true"}}}]` +
		"\nmirrors:\n"
	for shard := range f.shards {
		text += fmt.Sprintf(
			`- {name: s%d.$(cluster).$(name), namespace: NAMESPACE, labels: {%s}, `+
				`clusterSelector: {matchLabels: {shard: "%[1]d"}},
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: %[3]s, selector: {}}}`+"\n",
			shard,
			labels,
			f.shard(shard),
		)
		labels = ""
	}
	return text
}

func TestALargeFleetWithHangingClusters(t *testing.T) {
	e := newEnv(t)
	f := &fleet{env: e, healthy: e.remote("east"), hanging: e.remote("west"), shards: 90, objects: 2}
	if *fullFleet {
		f.shards, f.objects = fleetHealthy, 112
	}
	f.createSources()
	f.declareClusters()
	require.NoError(t, f.hanging.relay.Hang())
	e.grantServer(testbed.ReadRule("", "secrets"))
	total, perShard := fleetHealthy*f.objects, fleetHealthy/f.shards
	timed := func(what string, work func()) {
		started := time.Now()
		work()
		t.Logf("%s: %v, resident %d MiB", what, time.Since(started).Round(time.Millisecond),
			int(e.metricsOf(e.server)["process_resident_memory_bytes"])>>20)
	}

	timed(fmt.Sprintf("start to %d mirrors synced", total), func() {
		e.startEntries(f.entries(""))
		e.awaitMetric(syncedMirrors, total)
	})
	assert.Contains(t, e.listWarnings(), "c299."+e.namespace)
	w := e.watch(metav1.ListOptions{ResourceVersion: e.list(metav1.ListOptions{Limit: 1}).ResourceVersion})
	expectOnly := func(count int, prefix string) {
		for range count {
			require.Regexp(t, "^"+prefix, w.next(watch.Modified).Object.(metav1.Object).GetName())
		}
	}
	edit := func(value string) {
		source := *f.healthy
		source.namespace = f.shard(1)
		source.kubectl("patch", "configmap", "o0", `--patch={"data":{"value":"`+value+`"}}`)
		expectOnly(perShard, `s1\.c\d+\.o0$`)
	}
	edit("live")
	timed("reload of one entry", func() {
		e.writeEntries(f.entries(`reloaded: "true"`))
		expectOnly(perShard*f.objects, `s0\.`)
	})
	edit("nothing else was touched")

	timed("outage of every cluster", func() {
		f.healthy.relay.Refuse()
		e.awaitMetric(syncedMirrors, 0)
	})
	// In lockstep, all would come in the same instant.
	busiest := busiestInterval(t, f.healthy.relay.Address(), 4*fleetHealthy, 50*time.Millisecond)
	t.Logf("at most %d connections in 50 ms", busiest)
	assert.Less(t, busiest, fleetHealthy)
	timed("recovery of every cluster", func() {
		require.NoError(t, f.healthy.relay.Pass())
		e.awaitMetric(syncedMirrors, total)
	})
}

// busiestInterval takes so many connections at address, closes each, and returns the most
// that came within one interval.
func busiestInterval(t *testing.T, address string, connections int, interval time.Duration) (busiest int) {
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	defer listener.Close()
	require.NoError(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	var recent []time.Time
	for range connections {
		connection, err := listener.Accept()
		require.NoError(t, err)
		connection.Close()
		recent = slices.DeleteFunc(append(recent, time.Now()), func(at time.Time) bool { return time.Since(at) > interval })
		busiest = max(busiest, len(recent))
	}
	return busiest
}
