package remote

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/feed"
)

func awaitLive(t *testing.T, c *Cluster, queries []source.Query) {
	t.Helper()
	subscribe(c, queries...)
	eventually(t, func(t *assert.CollectT) {
		for _, query := range queries {
			observation := c.Observe(query, whole.ID, inApps(query.Name))
			assert.True(t, observation.Live() && observation.Source != nil, "%s: %+v", query.Name, observation.State)
		}
	})
}

func TestManyNamesShareAWatchAndPartAgainUnnoticed(t *testing.T) {
	t.Parallel()
	remote := &fakeRemote{}
	c := remote.connect(t, DefaultOptions)
	few, many, oneMore := named(maxNameWatches), named(maxNameWatches+1), named(maxNameWatches+2)

	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)
	awaitLive(t, c, many)
	remote.awaitWatches(t, everyConfigMap)
	awaitLive(t, c, oneMore)
	remote.awaitWatches(t, everyConfigMap, oneMore[len(many)])
	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)

	subscribe(c, named(0)...)
	remote.awaitWatches(t)
	assert.Zero(t, c.Usage().CachedBytes)
	remote.mu.Lock()
	defer remote.mu.Unlock()
	for _, query := range few {
		assert.Equal(t, 1, remote.stateChanges[query], "%s should only have turned live", query.Name)
	}
}

func TestTheNameThatStartsASharedWatchDoesNotWaitForIt(t *testing.T) {
	t.Parallel()
	remote := &fakeRemote{list: func(w http.ResponseWriter, r *http.Request) {
		name, isByName := strings.CutPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
		if !isByName {
			<-r.Context().Done()
		}
		fmt.Fprint(w, listOf(configMap(name, "")))
	}}
	c := remote.connect(t, DefaultOptions)
	awaitLive(t, c, named(maxNameWatches))
	awaitLive(t, c, named(maxNameWatches+1))
}

func TestOnACrowdedClusterEvenAFewNamesShareAWatch(t *testing.T) {
	t.Parallel()
	const namespaces = 4 * feed.ConcurrentLists
	var few, many []source.Query
	for namespace := range namespaces {
		for i, query := range named(maxNameWatches) {
			query.Namespace = "apps" + strings.Repeat("s", namespace)
			many = append(many, query)
			if i < 2 {
				few = append(few, query)
			}
		}
	}
	require.Greater(t, len(many), crowdedAbove)
	var listing atomic.Int64
	var slowLists sync.RWMutex // guards no data: full lists wait while the test holds it
	remote := &fakeRemote{list: func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("limit") != "1" {
			listing.Add(1)
			defer listing.Add(-1)
			slowLists.RLock()
			defer slowLists.RUnlock()
		}
		fmt.Fprint(w, listOf())
	}}
	c := remote.connect(t, DefaultOptions)
	subscribe(c, few...)
	remote.awaitWatches(t, few...)

	func() {
		slowLists.Lock()
		defer slowLists.Unlock()
		subscribe(c, many...)
		eventually(t, func(t *assert.CollectT) {
			assert.EqualValues(t, feed.ConcurrentLists, listing.Load())
			assert.EqualValues(t, len(few)-2*feed.ConcurrentLists, c.Usage().Watches,
				"a namespace that waits its turn keeps its watches")
		})
	}()
	shared := slices.Repeat([]source.Query{everyConfigMap}, namespaces)
	remote.awaitWatches(t, shared...)

	subscribe(c, many[2*maxNameWatches:]...)
	remote.awaitWatches(t, shared[2:]...)
}

func TestANamespaceWhoseNamesAreDeniedTooIsSoonTriedAgain(t *testing.T) {
	t.Parallel()
	options := DefaultOptions
	options.WatchTimeout = time.Hour
	remote, many := &fakeRemote{}, named(maxNameWatches+1)
	remote.denies.Store(everything)
	c := remote.connect(t, options)
	subscribe(c, many...)
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, v1alpha1.ReasonForbidden, stateOf(c, many[0]).Fault.Reason) })
	remote.denies.Store(nothing)
	remote.awaitWatches(t, everyConfigMap)
}

func TestManyNamesGetAWatchEachWhileTheNamespaceIsDenied(t *testing.T) {
	t.Parallel()
	options := DefaultOptions
	options.WatchTimeout = time.Second
	remote, many := &fakeRemote{}, named(maxNameWatches+1)
	remote.denies.Store(wholeNamespaces)
	awaitLive(t, remote.connect(t, options), many)
	remote.awaitWatches(t, many...)
	remote.denies.Store(nothing)
	remote.awaitWatches(t, everyConfigMap)
}

func TestObjectsThatWereNotAskedForAreDropped(t *testing.T) {
	c, query := new(fakeRemote).connect(t, DefaultOptions), named(1)[0]
	assert.True(t, firstState(t, c, query).Live())
	objects, _ := c.List(query, whole.ID)
	assert.Len(t, objects, 1)
}
