package registry

import (
	"context"
	"encoding/json"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

const firstVersion = 1000

// openGate lets every read in, unless it has a refusal.
type openGate struct {
	refusal error
	stopped chan struct{}
	unknown string
}

func (g *openGate) Enter(context.Context) (Writer, error)       { return g, g.refusal }
func (g *openGate) Stopped() <-chan struct{}                    { return g.stopped }
func (g *openGate) Unknown(_, _, _ string) string               { return g.unknown }
func (g *openGate) Unavailable(_, _ string) string              { return "" }
func (g *openGate) Misconfigured(_, _, _ string) string         { return "" }
func (g *openGate) Incomplete(string, store.Selection) []string { return nil }

type fixture struct {
	*REST
	gate *openGate
}

func newFixture(historyBytes int64) fixture {
	objects, gate := store.New(historyBytes), &openGate{stopped: make(chan struct{})}
	objects.Advance(firstVersion)
	return fixture{New(InputMirrors, objects, gate), gate}
}

// put stores a mirror of a source of this kind, and returns the collection's version.
func (f fixture) put(key, sourceKind string, labels map[string]string, data string) string {
	metadata := metav1.ObjectMeta{Labels: labels}
	metadata.Namespace, metadata.Name = naming.SplitKey(key)
	spec := v1alpha1.InputMirrorSpec{SourceResource: v1alpha1.SourceResource{Kind: sourceKind, Name: "source"}}
	f.store.Set(key, store.NewObject(key, &metadata, &spec, &v1alpha1.InputMirrorStatus{}, payload.New([]byte(data))))
	return f.version()
}

func (f fixture) version() string { return strconv.FormatUint(f.store.Version(), 10) }

// asClient decodes a response as a client would get it.
func asClient[T any](t *testing.T, response runtime.Object) *T {
	t.Helper()
	text, err := json.Marshal(response)
	require.NoError(t, err)
	decoded := new(T)
	require.NoError(t, json.Unmarshal(text, decoded))
	return decoded
}

func (f fixture) watch(ctx context.Context, t *testing.T, options internalversion.ListOptions) <-chan watch.Event {
	t.Helper()
	w, err := f.Watch(ctx, &options)
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w.ResultChan()
}
