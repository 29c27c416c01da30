package remote

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

// This file tests what coming, going and falling behind do to the others on a feed.

// proxy stands before a remote, and is the Listener of the Cluster that reads through it.
type proxy struct {
	roundTrip func(*http.Request) (*http.Response, error)
	onChange  func(query source.Query)
}

func (p *proxy) RoundTrip(in *http.Request) (*http.Response, error) { return p.roundTrip(in) }
func (*proxy) HealthChanged()                                       {}

func (p *proxy) QueryChanged(query source.Query, _ []types.NamespacedName, _ bool) {
	if p.onChange != nil {
		p.onChange(query)
	}
}

func (p *proxy) connect(t *testing.T) *Cluster {
	budget := NewBudget(share.NewLedger(math.MaxInt64), share.NewProcessor())
	return NewCluster(t.Context(), cluster.ThroughClient("http://cluster", p), DefaultOptions, budget, p)
}

func TestOneReloadAfterAnotherKeepsNothingLiveWithoutAWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, listsHang := newMemoryRemote(10), atomic.Bool{}
		c := (&proxy{roundTrip: func(in *http.Request) (*http.Response, error) {
			if listsHang.Load() && in.URL.Query().Has("limit") {
				<-in.Context().Done()
				return nil, in.Context().Err()
			}
			return remote.RoundTrip(in)
		}}).connect(t)
		subscribe(c, everyConfigMap)
		time.Sleep(time.Second)
		listsHang.Store(true)
		for i := range 3 {
			assert.True(t, stateOf(c, everyConfigMap).Live())
			c.SetQueries(map[source.Query][]source.Subscriber{everyConfigMap: {whole, showing(fmt.Sprint("/data/k", i))}})
			time.Sleep(maxUnwatched/3 + time.Millisecond)
		}
		assert.Equal(t, errSlowList, stateOf(c, everyConfigMap).Fault)
	})
}

func TestANewcomerDoesNotMakeOthersReportAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, isDown := newMemoryRemote(10), atomic.Bool{}
		before := &proxy{roundTrip: func(in *http.Request) (*http.Response, error) {
			if isDown.Load() && in.URL.Path != "/api/v1" {
				return nil, errors.New("connection refused")
			}
			return remote.RoundTrip(in)
		}}
		c := before.connect(t)
		before.onChange = func(source.Query) { assert.True(t, stateOf(c, everyConfigMap).Live()) }
		parties{everyConfigMap: 0}.subscribe(t, c)
		time.Sleep(5 * time.Second)
		isDown.Store(true)
		remote.cutWatches()
		time.Sleep(100 * time.Millisecond)
		parties{everyConfigMap: 0, ofTenant(everyConfigMap, 1): 0}.subscribe(t, c)
		time.Sleep(time.Second)
		isDown.Store(false)
		time.Sleep(20 * time.Second)
		assert.EqualValues(t, 1, c.Usage().Watches)
	})
}

// lateBody gives each part of a watch a while after it was sent.
type lateBody struct {
	io.ReadCloser
	delay time.Duration
}

func (b lateBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if err == nil {
		time.Sleep(b.delay)
	}
	return n, err
}

func TestJoiningAFeedThatLagsReplaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, tenant := newMemoryRemote(3), ofTenant(everyConfigMap, 1)
		var watches atomic.Int32
		var isDeleted atomic.Bool
		before := &proxy{roundTrip: func(in *http.Request) (*http.Response, error) {
			response, err := remote.RoundTrip(in)
			if in.URL.Query().Has("watch") && watches.Add(1) == 1 {
				response.Body = lateBody{response.Body, 5 * time.Second}
			}
			return response, err
		}}
		c := before.connect(t)
		before.onChange = func(query source.Query) {
			if versions, _ := held(c, query); query == tenant && isDeleted.Load() {
				assert.NotContains(t, versions, "lock")
			}
		}
		parties{everyConfigMap: 0}.subscribe(t, c)
		time.Sleep(time.Second)
		remote.edit("lock")
		parties{everyConfigMap: 0, tenant: 0}.subscribe(t, c)
		time.Sleep(time.Second)
		isDeleted.Store(true)
		remote.remove("lock") // Both feeds now have the same objects.
		time.Sleep(20 * time.Second)
		remote.requireMirrored(t, c, everyConfigMap, tenant)
		assert.EqualValues(t, 1, c.Usage().Watches)
	})
}

func TestTenantsThatFallBehindTogetherListTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const objects = 500
		remote, all := newMemoryRemote(objects), parties{everyConfigMap: 0}
		remote.padding = 20_000
		for i := range 20 {
			all[ofTenant(everyConfigMap, i)] = 100 * time.Microsecond
		}
		c := remote.connect(t)
		all.subscribe(t, c)
		time.Sleep(10 * time.Second)
		for i := range objects {
			remote.edit(nameOf(i))
		}
		time.Sleep(20 * time.Second)
		lists, _ := remote.counts()
		assert.LessOrEqual(t, lists, 6, "each could have listed twice")
		remote.requireMirrored(t, c, everyConfigMap, ofTenant(everyConfigMap, 7))
	})
}

func TestTenantsQueuesMakeNoEntryListAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := newMemoryRemote(10)
		remote.padding = 30_000
		c, entry := remote.connect(t), withExpression(everyConfigMap, 1)
		c.budget.queued.Add(2 * maxQueuedBytes)
		c.budget.Account("other").Add(share.Usage{Queued: 2 * maxQueuedBytes})
		parties{entry: 10 * time.Millisecond}.subscribe(t, c)
		time.Sleep(time.Second)
		for i := range 5 {
			remote.edit(nameOf(i))
		}
		time.Sleep(5 * time.Second)
		remote.requireMirrored(t, c, entry)
		assert.Zero(t, c.Usage().Relists)
		lists, _ := remote.counts()
		assert.Equal(t, 1, lists)
	})
}

func TestTheLightestTenantPaysForASharedFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := ofTenant(everyConfigMap, 1), ofTenant(everyConfigMap, 2)
		c, all := newMemoryRemote(3).connect(t), parties{first: 0, second: 0}
		all.subscribe(t, c)
		time.Sleep(time.Second)
		for round, busier := range []source.Query{first, second} {
			for i := range 5 * (1 + round) {
				busier.NameSuffix = strings.Repeat("z", 1+i)
				all[busier] = 0
			}
			all.subscribe(t, c)
			c.locked(func() { assert.NotEqual(t, busier.Party(), c.feeds[everyConfigMap][0].Party()) })
		}
	})
}
