package e2e

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// enoConsumer treats an input as Eno does: it watches metadata, and builds from a get on each new resourceVersion.
type enoConsumer struct {
	env     *env
	version string

	mu sync.Mutex
	// builds holds the value that each build read, or its error.
	builds []string
}

func (c *enoConsumer) observe(object any) {
	input := object.(*metav1.PartialObjectMetadata)
	if input.ResourceVersion == c.version {
		return
	}
	c.version = input.ResourceVersion
	var value string
	full, err := c.env.mirrors().Get(c.env.t.Context(), input.Name, metav1.GetOptions{})
	if err == nil {
		value, _, err = unstructured.NestedString(full.Object, "status", "data", "data", "value")
	}
	if err != nil {
		value = err.Error()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.builds = append(c.builds, value)
}

func (c *enoConsumer) awaitBuilds(want ...string) {
	c.env.t.Helper()
	eventually(c.env.t, func(t *assert.CollectT) {
		c.mu.Lock()
		defer c.mu.Unlock()
		assert.Equal(t, want, c.builds)
	})
}

// Events are ordered, so a needless build would show before that of the next change.
func TestAnEnoConsumerRebuildsOnceForEachChangeOfData(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	input := east.configMapMirror("input")
	input.DataOnly, input.Projection = true, &projection{Include: []string{"/data/value"}}
	// The witness shows when the server has seen what must not reach the input.
	e.start(input, east.configMapMirror("input").named("witness").inNamespace(e.namespace+"-witness"))
	witness := *e
	witness.namespace += "-witness"
	consumer := &enoConsumer{env: e}
	_, err := e.startInformer(informerKind{name: "metadata", metadataOnly: true, streaming: true}).
		AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    consumer.observe,
			UpdateFunc: func(_, object any) { consumer.observe(object) },
		})
	require.NoError(t, err)

	witness.awaitReason("witness", v1alpha1.ReasonSourceNotFound)
	east.setValue("input", "first")
	consumer.awaitBuilds("first")

	east.kubectl("patch", "configmap", "input", "--patch", `{"metadata":{"labels":{"a":"b"}},"data":{"other":"edit"}}`)
	witness.await("witness", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		require.NotNil(c, m.Status.Data)
		assert.Contains(c, string(m.Status.Data.Raw), `"other"`)
	})
	east.setValue("input", "second")
	consumer.awaitBuilds("first", "second")

	east.relay.Refuse()
	witness.awaitReason("witness", v1alpha1.ReasonClusterUnreachable)
	assert.Equal(t, "second", valueOf(t, e.get("input")))
	require.NoError(t, east.relay.Pass())
	witness.awaitValue("witness", "second")
	east.setValue("input", "third")
	consumer.awaitBuilds("first", "second", "third")
}
