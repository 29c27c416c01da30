package roster

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

// world is a host, and a leader's store and roster.
type world struct {
	*Roster
	t              *testing.T
	writes, errors atomic.Int64
	refuseWrites   atomic.Bool
}

func newWorld(t *testing.T, existing ...runtime.Object) *world {
	w, host := &world{t: t}, fake.NewSimpleClientset(existing...)
	onWrite := func(action clienttesting.Action) (bool, runtime.Object, error) {
		if w.refuseWrites.Load() {
			return true, nil, assert.AnError
		}
		configMap := action.(clienttesting.CreateAction).GetObject().(*corev1.ConfigMap)
		assert.Less(t, len(configMap.BinaryData[contentKey]), corev1.MaxSecretSize)
		configMap.ResourceVersion = fmt.Sprint(w.writes.Add(1))
		return false, nil, nil
	}
	host.PrependReactor("create", "configmaps", onWrite)
	host.PrependReactor("update", "configmaps", onWrite)
	w.Roster = New(Options{
		Client: host.CoreV1().ConfigMaps("mirror-system"), Name: "mirror-apiserver", OnError: func(error) { w.errors.Add(1) },
	}, store.New(0))
	return w
}

func (w *world) run() {
	ctx, stop := context.WithCancel(w.t.Context())
	w.t.Cleanup(stop)
	go w.Run(ctx, func(cluster string) bool { return cluster == "down" }, func(*Contents) {})
}

func (w *world) add(key, cluster string) {
	metadata := metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelDefinition: "d", "copied": "confidential"}}
	metadata.Namespace, metadata.Name = naming.SplitKey(key)
	spec := v1alpha1.InputMirrorSpec{
		SourceResource: v1alpha1.SourceResource{Kind: "ConfigMap", Namespace: "apps", Name: metadata.Name},
		Clusters:       []v1alpha1.ClusterReference{{Name: cluster}},
	}
	data := payload.New([]byte(`"confidential"`))
	w.mirrors.Set(key, store.NewObject(key, &metadata, &spec, &v1alpha1.InputMirrorStatus{}, data))
	w.Changed(key, cluster)
}

// coldStart returns what another process would read now.
func (w *world) coldStart() *Contents {
	contents, err := New(w.options, store.New(0)).Load(w.t.Context())
	require.NoError(w.t, err)
	return contents
}

func (w *world) requireCurrent() {
	var keys []string
	for object := range w.mirrors.Current().Objects(store.Selection{}, "") {
		keys = append(keys, object.Key())
	}
	require.True(w.t, slices.Equal(keys, slices.Sorted(maps.Keys(w.coldStart().Mirrors))))
}

// The fixture was written by the first release with a roster. Never change it.
func TestVersion1OpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/version-1.yaml")
	require.NoError(t, err)
	var configMap corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(text, &configMap))
	w := newWorld(t, &configMap)
	contents, unit := w.coldStart(), "ConfigMap mirror-system/team-a"

	assert.Zero(t, w.errors.Load())
	assert.Equal(t, []plan.InheritedCluster{{
		Name: "east", Unit: unit, Labels: map[string]string{"env": "prod"}, Spec: v1alpha1.MirrorClusterSpec{
			DeclaredBy: v1alpha1.DeclaredByConfiguration, Server: "https://east.example.com",
		},
	}}, contents.Clusters)
	require.ElementsMatch(t, []string{"team-a/allow-list", "team-a/east-db", "team-a/east-web"},
		slices.Collect(maps.Keys(contents.Mirrors)))
	for key, source := range map[string]string{"team-a/allow-list": "addresses", "team-a/east-web": "web"} {
		record := contents.Mirrors[key]
		m := record.Object(types.NamespacedName{}, time.Now())
		assert.Equal(t, unit, contents.Definitions[record.Digest].Unit)
		assert.Equal(t, v1alpha1.SourceResource{APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: source},
			m.Spec.SourceResource)
		assert.Equal(t, []v1alpha1.ClusterReference{{Name: "east"}}, m.Spec.Clusters)
		assert.Equal(t, source == "addresses", m.Spec.DataOnly)
		assert.Equal(t, map[string]string{"team": "a", v1alpha1.LabelDefinition: record.Digest}, m.Labels)
	}
}

func TestTheRosterFollowsTheStoreThroughSplitsAndNeverLosesAMirror(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, w := rand.New(rand.NewPCG(1, 0)), newWorld(t)
		w.run()
		longKey := func(i int) string { // It compresses badly.
			noise := make([]byte, 400)
			_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(noise)
			return fmt.Sprintf("ns/%05d%s", i, base64.URLEncoding.EncodeToString(noise))
		}
		w.add("ns/05000", "east")
		time.Sleep(2 * writeInterval)
		began := time.Now()
		for range 6 {
			for range 1500 {
				w.add(longKey(random.IntN(10000)), "east")
				gone := longKey(random.IntN(10000))
				w.mirrors.Set(gone, nil)
				w.Changed(gone, "east")
			}
			for range 2 {
				time.Sleep(writeInterval)
				require.Contains(t, slices.Collect(maps.Keys(w.coldStart().Mirrors)), "ns/05000")
			}
		}
		assert.LessOrEqual(t, w.writes.Load(), int64(time.Since(began)/writeInterval)+3)
		time.Sleep(10 * writeInterval)
		w.requireCurrent()
		shards, err := w.options.Client.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Greater(t, len(shards.Items), 2)

		writes := w.writes.Load()
		time.Sleep(2 * reloadInterval)
		assert.Equal(t, writes, w.writes.Load(), "nothing has changed")

		w.add("a/first", "east")
		synctest.Wait()
		w.add("a/second", "east")
		time.Sleep(writeInterval / 2)
		w.add("z/last", "down")
		time.Sleep(writeInterval)
		recorded := slices.Collect(maps.Keys(w.coldStart().Mirrors))
		assert.True(t, slices.Contains(recorded, "z/last") && !slices.Contains(recorded, "a/second"),
			"a cluster that is down goes first")
		assert.Zero(t, w.errors.Load())
	})
}

func TestAShardHoldsManyMirrorsOfEachOfManyClusters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		for i := range 60000 {
			cluster := fmt.Sprint("cluster-", i%1000)
			w.add(fmt.Sprintf("team-%d/%s.%d-with-a-long-name", i/1000%30, cluster, i), cluster)
		}
		w.run()
		time.Sleep(10 * writeInterval)
		w.requireCurrent()
		assert.EqualValues(t, 2, w.writes.Load())
	})
}

func TestARosterThatCannotBeReadOrWrittenIsReportedAndReplaced(t *testing.T) {
	for _, version := range []string{formatVersion, "2"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: "mirror-system", Name: "mirror-apiserver-roster-0", ResourceVersion: "1",
					Labels: map[string]string{Label: "mirror-apiserver"},
				},
				Data: map[string]string{versionKey: version}, BinaryData: map[string][]byte{contentKey: []byte("damaged")},
			})
			w.refuseWrites.Store(true)
			w.add("ns/a", "east")
			w.run()
			time.Sleep(3 * retryInterval)
			assert.Greater(t, w.errors.Load(), int64(2))

			w.refuseWrites.Store(false)
			time.Sleep(3 * retryInterval)
			w.errors.Store(0)
			w.requireCurrent()
			assert.Zero(t, w.errors.Load())
			assert.Empty(t, w.coldStart().Mirrors["ns/a"].Labels, "what is copied from a source is data")
		})
	}
}
