package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// patience exceeds an informer's longest back-off, which is a minute.
const patience = 150 * time.Second

// run is a host, a remote and three replicas, with sources that change and consumers that record.
type run struct {
	t            *testing.T
	random       *rand.Rand
	host, remote *testbed.Cluster
	relay        *testbed.Relay
	replicas     *testbed.ReplicaSet
	recorder     *recorder
	targets      *targetChecker
	stopEditing  func()
	inOutage     bool
}

func startRun(t *testing.T, server string) *run {
	r := &run{
		t: t, random: rand.New(rand.NewPCG(*seed, 0)),
		recorder: &recorder{history: History{Named: namedMirrors, Items: 2, Streams: map[string][]Observation{}}},
	}
	dir := t.ArtifactDir() // -artifacts keeps the logs.
	r.startClusters(dir)
	r.startEditing()
	r.startTargetChecker()
	r.startReplicas(server, dir)
	r.startConsumers()
	r.awaitEdits(1)
	r.awaitRoster()
	return r
}

func (r *run) startClusters(dir string) {
	binaries, err := testbed.LocateBinaries(r.t.Context())
	require.NoError(r.t, err)
	var starting errgroup.Group
	for name, cluster := range map[string]**testbed.Cluster{"host": &r.host, "east": &r.remote} {
		starting.Go(func() (err error) {
			if *cluster, err = testbed.StartCluster(r.t.Context(), binaries, filepath.Join(dir, name)); err == nil {
				r.t.Cleanup((*cluster).Stop)
			}
			return err
		})
	}
	require.NoError(r.t, starting.Wait())
	r.relay, err = testbed.StartRelay(r.remote.Address())
	require.NoError(r.t, err)
	r.t.Cleanup(r.relay.Stop)
}

func (r *run) startEditing() {
	ctx := context.WithoutCancel(r.t.Context())
	require.NoError(r.t, r.remote.EnsureNamespace(ctx, namespace))
	e := &editor{r.remote.Client.CoreV1().ConfigMaps(namespace), r.recorder, map[string]bool{}}
	for _, name := range sourceNames {
		require.NoError(r.t, e.edit(ctx, name, false))
	}
	var editing sync.WaitGroup
	stop := make(chan struct{})
	editing.Go(func() { assert.NoError(r.t, e.run(ctx, stop, rand.New(rand.NewPCG(*seed, 1)))) })
	r.stopEditing = sync.OnceFunc(func() {
		close(stop)
		editing.Wait()
	})
	r.t.Cleanup(r.stopEditing)
}

func (r *run) startReplicas(server, dir string) {
	viaRelay := rest.CopyConfig(r.remote.Admin)
	viaRelay.Host = "https://" + r.relay.Address()
	kubeconfig := filepath.Join(dir, "east.kubeconfig")
	require.NoError(r.t, testbed.WriteKubeconfig(kubeconfig, viaRelay))
	require.NoError(r.t, r.host.EnsureNamespace(r.t.Context(), namespace))
	require.NoError(r.t, r.host.Grant(r.t.Context(), testbed.ServerUser, namespace, testbed.ReadRule("", "configmaps")))
	r.applyUnit("main", fmt.Sprintf(mainUnit, kubeconfig, r.remote.Kubeconfig))
	r.applyUnit("team", teamUnit)

	var err error
	r.replicas, err = testbed.NewReplicaSet(r.t.Context(), testbed.ReplicaSetOptions{
		Replicas: 3, Partitionable: true,
		MirrorServerOptions: testbed.MirrorServerOptions{Binary: server, Dir: dir, Host: r.host, Args: []string{
			"--config-namespace=" + namespace,
			"--leader-elect-lease-duration=2s", "--leader-elect-renew-deadline=1500ms", "--leader-elect-retry-period=250ms",
		}},
	})
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		r.replicas.Stop()
		for _, replica := range r.replicas.Replicas {
			if replica.Process == nil {
				continue
			}
			for _, crash := range []string{"DATA RACE", "Observed a panic", "\npanic: ", "\nfatal error: "} {
				_, report, found := strings.Cut(replica.Log(), crash)
				assert.False(r.t, found, "%s: %s%.4000s", replica.Name, crash, report)
			}
		}
	})
	require.NoError(r.t, r.replicas.Start(r.t.Context()))
}

func (r *run) applyUnit(name, text string) {
	unit := corev1apply.ConfigMap(name, namespace).WithLabels(map[string]string{v1alpha1.LabelConfig: "true"}).
		WithData(map[string]string{"mirrors.yaml": unitHeader + text})
	_, err := r.host.Client.CoreV1().ConfigMaps(namespace).
		Apply(r.t.Context(), unit, metav1.ApplyOptions{FieldManager: "soak"})
	require.NoError(r.t, err)
}

func (r *run) startConsumers() {
	client, err := dynamic.NewForConfig(r.host.Admin)
	require.NoError(r.t, err)
	mirrors := client.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceInputMirrors)).
		Namespace(namespace)
	ctx := r.t.Context()
	consumers := map[string]func(consumer){
		"lister":             func(c consumer) { c.runLister(ctx) },
		"restless watcher":   func(c consumer) { c.runWatcher(ctx, 1) },
		"watcher 1":          func(c consumer) { c.runWatcher(ctx, 5) },
		"watcher 2":          func(c consumer) { c.runWatcher(ctx, 60) },
		"listing informer":   func(c consumer) { c.runInformer(ctx, false) },
		"streaming informer": func(c consumer) { c.runInformer(ctx, true) },
	}
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	r.recorder.mu.Lock()
	defer r.recorder.mu.Unlock()
	for name, consume := range consumers {
		r.recorder.history.Streams[name] = nil // One that never sees anything must fail to converge.
		running.Go(func() { consume(consumer{r.t, name, mirrors, r.recorder}) })
	}
}

// inject returns once all three replicas are well again, and new edits get through.
func (r *run) inject(f fault) {
	leader := r.leader()
	f.do(r, leader, r.replicas.Others(leader)[r.random.IntN(2)])
	require.NoError(r.t, r.replicas.Start(r.t.Context()), "after: %s", f.name)
	r.awaitEdits(1)
}

// awaitRoster waits for the first write. What is younger than the roster may be lost, by contract.
func (r *run) awaitRoster() {
	configMaps := r.host.Client.CoreV1().ConfigMaps(r.replicas.Replicas[0].Namespace)
	require.Eventually(r.t, func() bool {
		_, err := configMaps.Get(r.t.Context(), testbed.LeaseName+"-roster-0", metav1.GetOptions{})
		return err == nil
	}, patience, editInterval, "no roster was written")
}

func (r *run) leader() *testbed.Replica {
	leader, err := r.replicas.Leader(r.t.Context())
	require.NoError(r.t, err)
	return leader
}

// awaitEdits waits until some consumer has seen the sources as they are after this many more edits.
func (r *run) awaitEdits(count int) {
	serial := len(r.recorder.snapshot().Edits) + count
	r.awaitSeen("a new edit", time.Now(), func(o Object) bool { return o.Serial >= serial })
}

func (r *run) awaitSeen(what string, since time.Time, matches func(Object) bool) {
	require.Eventually(r.t, func() bool {
		for _, stream := range r.recorder.snapshot().Streams {
			for i := len(stream) - 1; i >= 0 && stream[i].Received.After(since); i-- {
				if slices.ContainsFunc(stream[i].present(), matches) {
					return true
				}
			}
		}
		return false
	}, patience, editInterval, "no consumer saw %s", what)
}
