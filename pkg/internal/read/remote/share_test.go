package remote

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// slowViewer stands for an expression.
type slowViewer struct {
	source.Viewer
	test context.Context
	each time.Duration
}

func (v slowViewer) View(object *payload.Object, job *share.Job) source.View {
	select {
	case <-time.After(v.each):
	case <-v.test.Done():
	}
	return v.Viewer.View(object, job)
}

// parties are queries that differ in who asks, with the time that each takes for an object.
type parties map[source.Query]time.Duration

func (p parties) subscribe(t *testing.T, c *Cluster) {
	queries := map[source.Query][]source.Subscriber{}
	for query, each := range p {
		queries[query] = []source.Subscriber{{ID: whole.ID, Viewer: slowViewer{whole.Viewer, t.Context(), each}}}
	}
	c.SetQueries(queries)
}

func (p parties) queries() []source.Query { return slices.Collect(maps.Keys(p)) }

func ofTenant(query source.Query, number int) source.Query {
	query.Tenant = fmt.Sprint("team-", number)
	return query
}

func withExpression(query source.Query, number int) source.Query {
	query.Expressions = source.ViewID(payload.New(fmt.Append(nil, number)))
	return query
}

func TestEntriesWithDifferentExpressionsShareTheListAndTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, entries := newMemoryRemote(3000), parties{}
		remote.padding = 5000
		c := remote.connect(t)
		for i := range 5 {
			entries[withExpression(everyConfigMap, i)] = time.Duration(100+i) * time.Microsecond
		}
		entries.subscribe(t, c)
		for wantLists := 1; wantLists <= 2; wantLists++ {
			time.Sleep(5 * time.Second)
			remote.edit(nameOf(1))
			time.Sleep(time.Millisecond)
			remote.requireMirrored(t, c, entries.queries()...)
			lists, _ := remote.counts()
			assert.Equal(t, wantLists, lists)
			assert.EqualValues(t, 1, c.Usage().Watches)
			remote.locked(func() { remote.uid = "other" })
			remote.cutWatches()
			time.Sleep(5 * time.Second)
		}
	})
}

func TestTenantsThatComeOneByOneShareAWatch(t *testing.T) {
	one := everyConfigMap
	one.Name = nameOf(1)
	for _, query := range []source.Query{one, everyConfigMap} {
		synctest.Test(t, func(t *testing.T) {
			remote, tenants := newMemoryRemote(10), parties{}
			c := remote.connect(t)
			for i := range 40 {
				tenants[ofTenant(query, i)] = 0
				tenants.subscribe(t, c)
				remote.edit(one.Name)
				synctest.Wait()
				remote.requireMirrored(t, c, tenants.queries()...)
				require.EqualValues(t, 1, c.Usage().Watches)
			}
			delete(tenants, ofTenant(query, 0))
			tenants.subscribe(t, c)
			remote.remove(one.Name)
			synctest.Wait()
			remote.requireMirrored(t, c, tenants.queries()...)
		})
	}
}

func TestATenantIsGivenOnlyItsOwnNamesOfASharedWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, all := newMemoryRemote(100), parties{everyConfigMap: 0}
		c := remote.connect(t)
		for i := range maxNameWatches + 1 {
			query := ofTenant(everyConfigMap, 1)
			query.Name = nameOf(i)
			all[query] = time.Second
		}
		all.subscribe(t, c)
		time.Sleep(time.Minute)
		require.EqualValues(t, 1, c.Usage().Watches)
		remote.edit(nameOf(50))
		synctest.Wait()
		assert.Zero(t, c.budget.Usage().Queued)
		remote.requireMirrored(t, c, all.queries()...)
	})
}

func TestASlowPartyDelaysNoOtherAndIsNotLiveWhileItIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const objects = 3000
		remote := newMemoryRemote(objects)
		remote.padding = 2 * maxQueueBytes / objects
		c, slow, quick := remote.connect(t), ofTenant(everyConfigMap, 1), withExpression(everyConfigMap, 1)
		parties{everyConfigMap: 0, quick: 0, slow: 50 * time.Millisecond}.subscribe(t, c)
		synctest.Wait()
		assert.Less(t, c.budget.Usage().Queued, int64(maxQueueBytes))
		time.Sleep(time.Second)
		remote.requireMirrored(t, c, everyConfigMap, quick)
		time.Sleep(3 * time.Minute)
		remote.requireMirrored(t, c, slow)
		require.EqualValues(t, 1, c.Usage().Watches, "it has listed by itself, and has come back")

		for range 1000 {
			remote.edit(nameOf(0))
		}
		time.Sleep(time.Second)
		remote.requireMirrored(t, c, everyConfigMap, quick, slow) // Only the newest change of an object waits.

		for i := range 400 {
			remote.edit(nameOf(i))
		}
		synctest.Wait()
		remote.requireMirrored(t, c, everyConfigMap, quick)
		time.Sleep(source.MaxLag + time.Millisecond)
		assert.Equal(t, source.Behind, stateOf(c, slow).Fault)
		time.Sleep(source.MaxLag)
		remote.requireMirrored(t, c, slow)
	})
}

func TestATenantOverItsQuotaFailsAloneAndDoesNotFloodTheRemote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newMemoryRemote(10)
		c, first, second := remote.connect(t), ofTenant(everyConfigMap, 1), ofTenant(everyConfigMap, 2)
		setQuota := func(bytes int64) {
			c.budget.Account(first.Party()).SetQuota(share.Quota{Bytes: bytes})
			c.budget.Account(second.Party()).SetQuota(share.Quota{Bytes: bytes})
		}
		setQuota(500)
		parties{everyConfigMap: 0, first: 0, second: 0}.subscribe(t, c)
		time.Sleep(10 * time.Minute)
		remote.requireMirrored(t, c, everyConfigMap)
		assert.Equal(t, source.TooManyBytes, stateOf(c, first).Fault)
		lists, _ := remote.counts()
		assert.Less(t, lists, 2*120)

		setQuota(1 << 20)
		time.Sleep(10 * time.Second)
		remote.requireMirrored(t, c, first, second)
		assert.EqualValues(t, 1, c.Usage().Watches)
	})
}

// sharingRun is a random history of parties that come and go beside edits and broken watches.
type sharingRun struct {
	*testing.T
	random  *rand.Rand
	remote  *memoryRemote
	cluster *Cluster
	parties parties
	// seen has the highest version that each party has shown of each object.
	seen map[source.Query]map[string]int
}

const runObjects = 24

func (r *sharingRun) step() {
	switch name := nameOf(r.random.IntN(runObjects)); r.random.IntN(12) {
	case 0, 1, 2:
		r.toggleParty()
	case 3:
		r.remote.cutWatches()
	case 4:
		r.remote.remove(name)
	case 5:
		for i := range runObjects {
			r.remote.edit(nameOf(i))
		}
	case 6, 7:
		time.Sleep(time.Duration(r.random.Int64N(1 << r.random.IntN(35))))
	default:
		r.remote.edit(name)
	}
}

func (r *sharingRun) toggleParty() {
	number := r.random.IntN(4)
	query, each := everyConfigMap, []time.Duration{0, 0, time.Millisecond, time.Second}[number]
	if number > 0 {
		query = ofTenant(query, number)
	}
	names := []string{""}
	if count := r.random.IntN(3); count > 0 {
		names = slices.Sorted(maps.Keys(newMemoryRemote(1 + (count-1)*maxNameWatches).objects))
	}
	for _, query.Name = range names {
		if _, found := r.parties[query]; found {
			delete(r.parties, query)
			delete(r.seen, query)
		} else {
			r.parties[query], r.seen[query] = each, map[string]int{}
		}
	}
	r.parties.subscribe(r.T, r.cluster)
}

func (r *sharingRun) requireNoStepBack() {
	for query, seen := range r.seen {
		versions, _ := held(r.cluster, query)
		for name, text := range versions {
			version, _ := strconv.Atoi(strings.TrimPrefix(text, "first"))
			require.GreaterOrEqual(r, version, seen[name], "%s of %+v", name, query)
			seen[name] = version
		}
	}
}

func TestPartiesEndUpRightOnOneWatchForEachRequest(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				remote := newMemoryRemote(runObjects)
				remote.padding = []int{0, 20 << 10}[seed%2]
				c := remote.connect(t)
				r := &sharingRun{t, rand.New(rand.NewPCG(seed, 0)), remote, c, parties{}, map[source.Query]map[string]int{}}
				for range 40 {
					r.step()
					r.requireNoStepBack()
				}
				time.Sleep(3 * time.Minute)
				remote.requireMirrored(t, c, r.parties.queries()...)
				c.locked(func() {
					for request, feeds := range c.feeds {
						require.Len(t, feeds, 1, request)
					}
				})
				c.SetQueries(nil)
				assert.Zero(t, c.budget.Usage().Memory)
				assert.Zero(t, c.budget.Usage().Queued)
			})
		})
	}
}
