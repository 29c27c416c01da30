package share

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// load is parties that always have more work, and a count of what runs.
type load struct {
	*Scheduler
	workers sync.WaitGroup

	mu               sync.Mutex
	running, mostOf  map[Party]int
	used             map[Party]time.Duration
	turns, all, most int
}

func newLoad(limits Limits) *load {
	return &load{
		Scheduler: NewScheduler(limits),
		running:   map[Party]int{}, mostOf: map[Party]int{}, used: map[Party]time.Duration{},
	}
}

func (l *load) count(party Party, change int, took time.Duration) (turns int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running[party], l.all, l.used[party] = l.running[party]+change, l.all+change, l.used[party]+took
	l.mostOf[party], l.most, l.turns = max(l.mostOf[party], l.running[party]), max(l.most, l.all), l.turns+max(change, 0)
	return l.turns
}

func (l *load) add(ctx context.Context, party Party, workers int, each time.Duration) {
	for range workers {
		l.workers.Go(func() {
			for ctx.Err() == nil {
				_ = l.Do(ctx, party, func() error {
					l.count(party, 1, 0)
					time.Sleep(each)
					l.count(party, -1, each)
					return nil
				})
			}
		})
	}
}

func TestAQuietPartyWaitsForOneTurnOfEachOtherAtMost(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			limits, busy := Limits{Slots: 1 + random.IntN(4), PerParty: 1 + random.IntN(3)}, 1+random.IntN(6)
			l := newLoad(limits)
			ctx, stop := context.WithCancel(t.Context())
			for i := range busy {
				l.add(ctx, Party(fmt.Sprint(i)), 1+random.IntN(50), time.Duration(1+random.IntN(100))*time.Millisecond)
			}
			for range 20 {
				time.Sleep(time.Duration(random.IntN(300))*time.Millisecond + time.Microsecond)
				synctest.Wait()
				before := l.count("", 0, 0)
				require.NoError(t, l.Do(ctx, "quiet", func() error {
					assert.LessOrEqual(t, l.count("", 0, 0)-before, busy+limits.Slots, "seed %d", seed)
					return nil
				}))
			}
			stop()
			l.workers.Wait()
			assert.LessOrEqual(t, l.most, limits.Slots, "seed %d", seed)
			for _, most := range l.mostOf {
				assert.LessOrEqual(t, most, limits.PerParty, "seed %d", seed)
			}
			assert.Empty(t, l.queues, "seed %d", seed)
		})
	}
}

func TestPartiesGetEqualTimeWhateverTheirTurnsAndWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLoad(Limits{Slots: 1, PerParty: 1})
		ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
		defer stop()
		l.add(ctx, "long", 1, 500*time.Millisecond)
		l.add(ctx, "many", 100, 10*time.Millisecond)
		l.add(ctx, "short", 2, time.Millisecond)
		l.workers.Wait()
		for party, used := range l.used {
			assert.InDelta(t, 10, used.Seconds(), 1, party)
		}
	})
}

func TestThePlatformWaitsOnlyForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewScheduler(Limits{Slots: 1, PerParty: 1, Platform: 2})
		assert.Equal(t, []bool{true, false, true, true, false}, []bool{
			s.Turn("a").Try(), s.Turn("b").Try(), s.Turn(Platform).Try(), s.Turn(Platform).Try(), s.Turn(Platform).Try(),
		})
	})
}

func TestATurnThatOutlastsItsSliceHoldsUpOnlyItsOwnParty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := NewScheduler(Limits{Slots: 1, PerParty: 1, Slice: time.Second}), time.Now()
		stuck := s.Turn("a")
		require.True(t, stuck.Try())
		require.NoError(t, s.Do(t.Context(), "b", func() error { return nil }))
		assert.Equal(t, time.Second, time.Since(began))
		assert.False(t, s.Turn("a").Try())
		stuck.End()
		assert.True(t, s.Turn("a").Try())
	})
}

func TestLongJobsLetAShortOneThroughAndStopWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProcessor()
		ctx, stop := context.WithCancel(t.Context())
		var long sync.WaitGroup
		const tenants = 256
		for i := range tenants {
			long.Go(func() {
				job := p.Start(ctx, Party(fmt.Sprint(i)))
				defer job.End()
				for job.Yield(0) {
					time.Sleep(time.Millisecond)
				}
				assert.ErrorIs(t, job.Err(), context.Canceled)
			})
		}
		time.Sleep(2 * time.Second)
		began := time.Now()
		p.Start(t.Context(), "short").End()
		assert.LessOrEqual(t, time.Since(began), tenants*quantum/2)
		stop()
		long.Wait()
		used := p.Used(func(tenant string) bool { return tenant == "7" })
		assert.Len(t, used, 1)
		assert.Positive(t, used["7"])
	})
}

func TestOnlyAFewJobsHoldMuchMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProcessor()
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		for i := range largeJobs + 1 {
			assert.Equal(t, i < largeJobs, p.Start(ctx, Party(fmt.Sprint(i))).Yield(2*largeJobBytes))
		}
	})
}

func TestJobsThatGrowInAnyOrderAllEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProcessor()
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		var jobs sync.WaitGroup
		for i := range 4 * runtime.GOMAXPROCS(0) {
			jobs.Go(func() {
				job := p.NewJob(ctx, Platform)
				defer job.End()
				if i < runtime.GOMAXPROCS(0) {
					job.Yield(0)
					time.Sleep(time.Second)
				}
				assert.True(t, job.Yield(2*largeJobBytes))
			})
			synctest.Wait()
		}
		jobs.Wait()
	})
}

func TestServiceAccountsOfANamespaceAreOneReaderAndNoTenant(t *testing.T) {
	assert.Equal(t, Reader("system:serviceaccount:team:a"), Reader("system:serviceaccount:team:b"))
	assert.NotEqual(t, Reader("system:serviceaccount:team:a"), Reader("team"))
	assert.Equal(t, []string{"", "", "", "team"},
		[]string{Reader("team").Tenant(), Reader("").Tenant(), Platform.Lane("x").Tenant(), Party("team").Lane("x").Tenant()})
}

func TestAChargeCountsForItsPartyAndTheBudget(t *testing.T) {
	l := NewLedger(1000)
	l.Account("a").SetQuota(Quota{Mirrors: 2, Bytes: 100})
	first, second := Charge{Account: l.Account("a")}, Charge{Account: l.Account("a")}
	first.Set(Usage{Memory: 800, Mirrors: 2, Data: 60})
	assert.NoError(t, first.Check(Usage{Mirrors: 2, Data: 100}), "what it replaces does not count")
	assert.ErrorIs(t, second.Check(Usage{Data: 41}), ErrData)
	assert.ErrorIs(t, second.Check(Usage{Mirrors: 1}), ErrMirrors)
	assert.Equal(t, []bool{true, false}, []bool{l.Fits(200, 1), l.Fits(200, 800)}, "only what is small gets the last part")
	assert.True(t, l.Account("a").SetQuota(Quota{Mirrors: 2, Bytes: 59}))
	l.Close("a")
	first.Set(Usage{})
	assert.Zero(t, l.Usage())
}
