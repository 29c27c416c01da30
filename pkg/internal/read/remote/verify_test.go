package remote

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// clusterContent is what a fake cluster holds: the version of each object, and its own.
type clusterContent struct {
	uid     string
	version int
	objects map[string]int
}

func (c *clusterContent) serveList(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	var items []string
	var next string
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		if name < query.Get("continue") {
			continue
		}
		if limit > 0 && len(items) == limit {
			next = name
			break
		}
		items = append(items, fmt.Sprintf(`{"metadata":{"name":%q,"namespace":"apps","uid":%q,"resourceVersion":"%d"}}`,
			name, c.uid, c.objects[name]))
	}
	fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d","continue":%q},"items":[%s]}`,
		c.version, next, strings.Join(items, ","))
}

func (c *clusterContent) assertHeldBy(t *assert.CollectT, cluster *Cluster) {
	require.True(t, stateOf(cluster, everyConfigMap).Live())
	require.Len(t, cluster.Names(everyConfigMap, whole.ID), len(c.objects))
	for name, version := range c.objects {
		held := cluster.Observe(everyConfigMap, whole.ID, inApps(name)).Source
		require.NotNil(t, held)
		require.Equal(t, c.uid+strconv.Itoa(version), string(held.UID)+held.ResourceVersion)
	}
}

// The fake's watches accept any version and deliver nothing, as a real one does with a version of another history.
func TestAClusterThatDiffersBehindItsAddressIsListedAgain(t *testing.T) {
	const newest, beyondFirstPage = "o-0700", "o-0800"
	for name, change := range map[string]func(*clusterContent){
		"replaced, with higher versions": func(c *clusterContent) { c.uid = "other" },
		"restored, and still behind":     func(c *clusterContent) { c.version, c.objects[beyondFirstPage] = 150, 20 },
		"restored without an edit":       func(c *clusterContent) { c.objects[newest] = 20 },
		"restored without an object":     func(c *clusterContent) { delete(c.objects, newest) },
		"cloned and then edited":         func(c *clusterContent) { c.objects[beyondFirstPage] = 50 },
		"cloned and then added to":       func(c *clusterContent) { c.objects["z"] = 50 },
		"emptied":                        func(c *clusterContent) { clear(c.objects) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before := &clusterContent{uid: "first", version: 200, objects: map[string]int{}}
			for i := range 2 * firstPageItems {
				before.objects[fmt.Sprintf("o-%04d", i)] = 10
			}
			before.objects[newest] = 100
			after := &clusterContent{uid: before.uid, version: 300, objects: maps.Clone(before.objects)}
			change(after)

			var behind atomic.Pointer[clusterContent]
			var verifications atomic.Int64
			behind.Store(before)
			options := DefaultOptions
			options.WatchTimeout = time.Second
			c := (&fakeRemote{list: func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("resourceVersion") {
					verifications.Add(1)
				}
				behind.Load().serveList(w, r)
			}}).connect(t, options)
			c.fullCheckInterval = 0
			require.True(t, firstState(t, c, everyConfigMap).Live())
			eventually(t, func(t *assert.CollectT) { assert.Greater(t, verifications.Load(), int64(1)) })
			require.Zero(t, c.Usage().Relists, "an unchanged cluster was listed again")

			behind.Store(after)
			eventually(t, func(t *assert.CollectT) { after.assertHeldBy(t, c) })
		})
	}
}
