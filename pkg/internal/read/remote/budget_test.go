package remote

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
)

func serving(count, size int) *fakeRemote {
	items := make([]string, count)
	for i := range items {
		items[i] = configMap(fmt.Sprint("o", i), strings.Repeat("x", size))
	}
	return &fakeRemote{list: answer(listOf(items...))}
}

// withData counts the objects that are live and have their views.
func withData(c *Cluster, who source.Subscriber) (count int) {
	objects, _ := c.List(everyConfigMap, who.ID)
	for _, object := range objects {
		if object.Live() && !object.View.Data.IsZero() {
			count++
		}
	}
	return count
}

func awaitData(t *testing.T, c *Cluster, who source.Subscriber, want int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, withData(c, who)) })
}

func TestOnlyWhatIsShownIsHeldAndANewViewListsAgain(t *testing.T) {
	c, narrow := serving(10, 100_000).connect(t, DefaultOptions), showing("/metadata/name")
	set := func(who ...source.Subscriber) []source.Query {
		return c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: who})
	}
	set(narrow)
	awaitData(t, c, narrow, 10)
	small := c.Usage().CachedBytes
	assert.Less(t, small, int64(10_000))

	twin := source.Subscriber{ID: "twin", Viewer: narrow.Viewer}
	assert.Empty(t, set(narrow, twin), "a view that is held needs no list")
	assert.Equal(t, 10, withData(c, twin))
	assert.Len(t, set(narrow, whole), 1)
	assert.Equal(t, 10, withData(c, narrow), "the others go on meanwhile")
	awaitData(t, c, whole, 10)
	assert.Greater(t, c.Usage().CachedBytes, int64(1_000_000))

	set(narrow)
	assert.Equal(t, small, c.Usage().CachedBytes)
	c.SetQueries(nil)
	assert.Zero(t, c.budget.Usage().Memory)
}

func TestTheLargestConsumerLosesItsDataAndGetsItBack(t *testing.T) {
	t.Parallel()
	const objectBytes, limit = 10_000, 100 * 12_000
	budget := NewBudget(share.NewLedger(limit), nil)
	go budget.Run(t.Context())
	start := func(objects int) *Cluster {
		c := serving(objects, objectBytes).connectWithin(t, DefaultOptions, budget)
		require.True(t, firstState(t, c, everyConfigMap).Live())
		assert.LessOrEqual(t, budget.Usage().Memory, int64(limit))
		return c
	}
	large := start(70)
	awaitData(t, large, whole, 70)
	huge := start(200)
	assert.Len(t, huge.Names(everyConfigMap, whole.ID), 200, "its objects are all listed")
	assert.Equal(t, 2, withData(start(2), whole), "a small consumer does not wait")
	budget.balance()
	assert.Equal(t, 70, withData(large, whole), "a larger newcomer displaces nobody")

	medium := start(40)
	awaitData(t, medium, whole, 40)
	assert.Less(t, withData(large, whole), 70)
	assert.Contains(t, huge.Observe(everyConfigMap, whole.ID, inApps("o199")).Fault.Cause, "--memory-budget")

	medium.SetQueries(nil)
	awaitData(t, large, whole, 70)
}

func TestMirrorsCountAgainstTheBudgetEvenWithoutData(t *testing.T) {
	t.Parallel()
	budget := NewBudget(share.NewLedger(1<<20), nil)
	go budget.Run(t.Context())
	c := serving(100, 1).connectWithin(t, DefaultOptions, budget)
	first, second := whole, whole
	first.MirrorBytes = 6000
	second.ID, second.MirrorBytes = "second", 6000
	c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {first}})
	awaitData(t, c, first, 100)

	c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {first, second}})
	assert.Equal(t, v1alpha1.ReasonLimitExceeded, c.Observe(everyConfigMap, second.ID, inApps("o1")).Fault.Reason)
	assert.Empty(t, c.Names(everyConfigMap, second.ID))
	assert.Equal(t, 100, withData(c, first))

	tooMany := serving(10_000, 1).connectWithin(t, DefaultOptions, budget)
	assert.Contains(t, firstState(t, tooMany, everyConfigMap).Fault.Cause, "--memory-budget")
	tooMany.SetQueries(nil)
	c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {second}})
	awaitData(t, c, second, 100)
}

func TestAllotmentsStayWithinTheBudgetAndSettle(t *testing.T) {
	for seed := range uint64(500) {
		random, budget := rand.New(rand.NewPCG(seed, 0)), NewBudget(share.NewLedger(100_000), nil)
		claims := make([]claim, 1+random.IntN(8))
		for i := range claims {
			wanted := random.Int64N(1 << random.IntN(18))
			held := random.Int64N(wanted + 1)
			claims[i] = claim{usage: usage{data: held, missing: wanted - held}, withoutData: random.Int64N(1000)}
		}
		var totals []int64
		for range 4 {
			budget.allot(claims)
			var total int64
			for i := range claims {
				c := &claims[i]
				wanted := c.data + c.missing
				c.data = min(wanted, c.allowance)
				c.missing = wanted - c.data
				total += c.data + c.withoutData
				require.True(t, c.missing == 0 || wanted > 500, "seed %d: a tiny consumer goes without", seed)
			}
			require.LessOrEqual(t, total, budget.SoftLimit(), "seed %d", seed)
			totals = append(totals, total)
		}
		require.Equal(t, totals[2], totals[3], "seed %d: consumers take turns", seed)
	}
}

func TestAListGivesUpItsDataToListEveryObject(t *testing.T) {
	c, who := serving(500, 2000).connectWithin(t, DefaultOptions, NewBudget(share.NewLedger(1<<20), nil)), whole
	who.MirrorBytes = 1000
	c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {who}})
	eventually(t, func(t *assert.CollectT) { assert.Len(t, c.Names(everyConfigMap, who.ID), 500) })
	assert.LessOrEqual(t, c.budget.Usage().Memory, int64(1<<20))
}

func TestANarrowerViewCuresAConsumerThatIsOverTheBudget(t *testing.T) {
	t.Parallel()
	budget, narrow := NewBudget(share.NewLedger(1<<20), nil), showing("/metadata/name")
	go budget.Run(t.Context())
	c := serving(50, 100_000).connectWithin(t, DefaultOptions, budget)
	for _, before := range [][]source.Subscriber{{whole}, {whole, narrow}} {
		c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: before})
		eventually(t, func(t *assert.CollectT) { assert.Len(t, c.Names(everyConfigMap, whole.ID), 50) })
		budget.balance()
		c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {narrow}})
		awaitData(t, c, narrow, 50)
	}
}

func TestLastKnownDataStaysChargedWhileItsViewCannotBeReplaced(t *testing.T) {
	remote := serving(10, 100_000)
	c := remote.connect(t, DefaultOptions)
	subscribe(c, everyConfigMap)
	awaitData(t, c, whole, 10)
	charged := c.budget.inSubscriptions.Load()
	remote.denies.Store(everything)
	c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {showing("/data")}})
	assert.GreaterOrEqual(t, c.budget.Usage().Memory, charged)
}

func TestASubscriberGrowsOnlyIfItsMirrorsFit(t *testing.T) {
	budget := NewBudget(share.NewLedger(1<<20), nil)
	c, who := serving(100, 1).connectWithin(t, DefaultOptions, budget), whole
	growTo := func(bytes int64) {
		who.MirrorBytes = bytes
		c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {who}})
	}
	growTo(1000)
	awaitData(t, c, who, 100)
	growTo(6000)
	assert.Equal(t, 100, withData(c, who))

	growTo(600_000)
	assert.Equal(t, v1alpha1.ReasonLimitExceeded, c.Observe(everyConfigMap, who.ID, inApps("o1")).Fault.Reason)
	assert.Empty(t, c.Names(everyConfigMap, who.ID))
	assert.InDelta(t, 100*6000, budget.Usage().Memory, 100*1000, "the mirrors that it has stay charged")

	growTo(2000)
	awaitData(t, c, who, 100)
}
