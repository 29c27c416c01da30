package remote

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func awaitLive(t *testing.T, c *Cluster, queries []Query) {
	t.Helper()
	c.SetQueries(slices.Values(queries))
	eventually(t, func(t *assert.CollectT) {
		for _, query := range queries {
			observation := c.Observe(query, inApps(query.Name))
			assert.True(t, observation.Live() && observation.Source != nil, "%s: %+v", query.Name, observation.State)
		}
	})
}

func TestManyNamesShareAWatchAndPartAgainUnnoticed(t *testing.T) {
	remote := &fakeRemote{}
	c := remote.connect(t, DefaultOptions)
	few, many, oneMore := named(maxNameFeeds), named(maxNameFeeds+1), named(maxNameFeeds+2)

	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)
	awaitLive(t, c, many)
	remote.awaitWatches(t, everyConfigMap)
	awaitLive(t, c, oneMore)
	remote.awaitWatches(t, everyConfigMap, oneMore[len(many)])
	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)

	c.SetQueries(slices.Values(named(0)))
	remote.awaitWatches(t)
	assert.Zero(t, c.Usage().CachedBytes)
	remote.mu.Lock()
	defer remote.mu.Unlock()
	for _, query := range few {
		assert.Equal(t, 1, remote.stateChanges[query], "%s should only have turned live", query.Name)
	}
}

func TestOnACrowdedClusterEvenAFewNamesShareAWatch(t *testing.T) {
	const namespaces = crowdedAbove/maxNameFeeds + 1
	var queries []Query
	for namespace := range namespaces {
		for _, query := range named(maxNameFeeds) {
			query.Namespace = "apps" + strings.Repeat("s", namespace)
			queries = append(queries, query)
		}
	}
	remote := &fakeRemote{}
	c := remote.connect(t, DefaultOptions)
	few := queries[:2]

	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)
	c.SetQueries(slices.Values(queries))
	remote.awaitWatches(t, slices.Repeat([]Query{everyConfigMap}, namespaces)...)
	awaitLive(t, c, few)
	remote.awaitWatches(t, few...)

	remote.mu.Lock()
	defer remote.mu.Unlock()
	assert.Equal(t, 1, remote.stateChanges[few[0]], "it should only have turned live")
}

func TestManyNamesGetAWatchEachWhileTheNamespaceIsDenied(t *testing.T) {
	options := DefaultOptions
	options.WatchTimeout = time.Second
	remote, many := &fakeRemote{}, named(maxNameFeeds+1)
	remote.namesOnly.Store(true)
	awaitLive(t, remote.connect(t, options), many)
	remote.awaitWatches(t, many...)
	remote.namesOnly.Store(false)
	remote.awaitWatches(t, everyConfigMap)
}

func TestObjectsThatWereNotAskedForAreDropped(t *testing.T) {
	c, query := new(fakeRemote).connect(t, DefaultOptions), named(1)[0]
	assert.True(t, firstState(t, c, query).Live())
	objects, _ := c.List(query)
	assert.Len(t, objects, 1)
}
