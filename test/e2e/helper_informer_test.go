package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/transport"
)

// informerKind is one way in which client-go can cache mirrors.
type informerKind struct {
	name         string
	metadataOnly bool
	streaming    bool
}

var informerKinds = []informerKind{
	{name: "dynamic with streaming lists", streaming: true},
	{name: "dynamic with plain lists"},
	{name: "metadata with streaming lists", metadataOnly: true, streaming: true},
	{name: "metadata with plain lists", metadataOnly: true},
}

// informer is a stock informer on the test's namespace.
type informer struct {
	cache.SharedIndexInformer

	kind informerKind
	// plainLists exposes a streaming list that failed, after which client-go quietly falls back.
	plainLists atomic.Int32
}

// startInformer runs an informer through the aggregator until the test ends, and waits for its first sync.
func (e *env) startInformer(kind informerKind) *informer {
	e.t.Helper()
	i := &informer{kind: kind}
	config := rest.CopyConfig(e.host.Admin)
	config.Wrap(i.countPlainLists())
	choice := streamingChoice(kind.streaming)
	if kind.metadataOnly {
		client := metadataClient{metadata.NewForConfigOrDie(config), choice}
		i.SharedIndexInformer = metadatainformer.NewFilteredMetadataInformer(client, inputMirrors, e.namespace, 0, nil, nil).
			Informer()
	} else {
		client := dynamicClient{dynamic.NewForConfigOrDie(config), choice}
		i.SharedIndexInformer = dynamicinformer.NewFilteredDynamicInformer(client, inputMirrors, e.namespace, 0, nil, nil).
			Informer()
	}
	go i.RunWithContext(e.t.Context())
	require.Eventually(e.t, i.HasSynced, patience, pollInterval, "%s never synced", kind.name)
	return i
}

// awaitVersions waits until the cache holds exactly these names, at these resourceVersions.
func (i *informer) awaitVersions(t *testing.T, want map[string]string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		got := map[string]string{}
		for _, item := range i.GetStore().List() {
			object, err := meta.Accessor(item)
			require.NoError(c, err)
			got[object.GetName()] = object.GetResourceVersion()
		}
		assert.Equal(c, want, got, i.kind.name)
	})
}

func (i *informer) countPlainLists() transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			if !req.URL.Query().Has("watch") {
				i.plainLists.Add(1)
			}
			return next.RoundTrip(req)
		})
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// streamingChoice turns streaming lists off for one client, where the feature gate would for the whole process.
type streamingChoice bool

func (s streamingChoice) IsWatchListSemanticsUnSupported() bool { return !bool(s) }

type dynamicClient struct {
	dynamic.Interface
	streamingChoice
}

type metadataClient struct {
	metadata.Interface
	streamingChoice
}
