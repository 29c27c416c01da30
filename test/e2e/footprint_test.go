package e2e

import (
	"context"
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

func TestUnrelatedObjectsCostNoMemory(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--profiling"}
	east := e.startSynced("a")
	t.Cleanup(func() { // The remote is shared, and would hold 50 MiB for the rest of the run.
		assert.NoError(
			t,
			east.Client.CoreV1().
				ConfigMaps(e.namespace).
				DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}),
		)
	})
	alone := e.footprintOf(e.server)
	for i := range 200 {
		east.setValue("unrelated-"+strconv.Itoa(i), strconv.Itoa(i)+strings.Repeat("x", 256<<10))
	}
	east.setValue("a", "edited")
	e.awaitValue("a", "edited")
	e.awaitFootprint(e.server, alone)

	// So many names share one watch of the namespace, which has to drop the rest.
	mirrors := []mirror{east.configMapMirror("a")}
	for i := range 20 {
		mirrors = append(mirrors, east.configMapMirror("absent-"+strconv.Itoa(i)))
	}
	e.writeConfig(mirrors...)
	e.awaitMetric(`mirror_mirrors{reason="SourceNotFound"}`, 20)
	e.awaitMetric(eastWatches, 1)
	e.awaitFootprint(e.server, alone)
}

func TestMirrorsThatComeAndGoWithNewCredentialsLeaveNothingBehind(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "x")
	e.grantServer(testbed.ReadRule("", "configmaps"))
	e.applyConfigMap("config", configuration{}.text(t))
	e.run("--config-namespace="+e.namespace, "--profiling", "--watch-history-bytes=100000")
	w := e.watchFromNow()
	addAndRemove := func() {
		credentials, err := east.UserConfig(east.user)
		require.NoError(t, err)
		require.NoError(t, testbed.WriteKubeconfig(east.kubeconfig, credentials))
		e.applyConfigMap("config", configuration{
			Clusters: []clusterEntry{{Name: "east", Kubeconfig: east.kubeconfig}}, Mirrors: []mirror{east.configMapMirror("a")},
		}.text(t))
		w.expectSynced("a")
		e.applyConfigMap("config", configuration{}.text(t))
		w.expect(watch.Deleted, "a")
	}
	addAndRemove()
	baseline := e.footprintOf(e.server)
	for range 200 {
		addAndRemove()
	}
	e.awaitFootprint(e.server, baseline)
}

func TestEachSizeLimitIsRefusedByName(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--max-object-bytes=20000", "--max-cluster-cache-bytes=30000"}
	east := e.startSynced("a", "b", "c")
	awaitRefusal := func(name, flag, lastKnown string) {
		t.Helper()
		refused := e.awaitReason(name, v1alpha1.ReasonLimitExceeded)
		assert.Contains(t, synced(refused).Message, flag)
		assert.Equal(t, lastKnown, valueOf(t, refused))
	}
	east.setValue("a", strings.Repeat("a", 20000))
	awaitRefusal("a", "20000 bytes (--max-object-bytes)", "initial")

	fits := strings.Repeat("b", 16000)
	east.setValue("b", fits)
	e.awaitValue("b", fits)
	east.setValue("c", strings.Repeat("c", 16000))
	awaitRefusal("c", "30000 bytes (--max-cluster-cache-bytes)", "initial")
	e.awaitValue("b", fits)

	for _, name := range []string{"a", "c"} {
		east.setValue(name, "small again")
		e.awaitValue(name, "small again")
	}
}
