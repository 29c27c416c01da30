package remote

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

const (
	balanceInterval = time.Second
	// Large consumers stop at softLimitPercent of the budget. The rest lets edits and small consumers in at once,
	// until the next balancing takes that room back from the largest.
	softLimitPercent = 85
	// A consumer is small if it takes at most this fraction of the budget.
	smallFraction = 32
)

// Budget bounds the memory that the objects of all its Clusters take, with their mirrors.
// Its consumers are the subscriptions. When it is short, the tenants' and then the largest lose their objects' data.
type Budget struct {
	limit int64
	// used includes reserved, and inFeeds: what the feeds keep to verify by.
	used, reserved, inFeeds atomic.Int64
	// queued is what the consumers' queues hold. It has a limit of its own, so that it displaces no data.
	queued atomic.Int64
	// short is set when a consumer goes without something.
	short atomic.Bool
	gates listwatch.Gates

	// mu guards clusters and quotas.
	mu       sync.Mutex
	quotas   map[string]*quota // by tenant
	clusters sets.Set[*Cluster]
}

// NewBudget returns a Budget of this many bytes. It is balanced only while Run runs.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, clusters: sets.New[*Cluster](), gates: listwatch.NewGates()}
}

// Used returns the bytes that are charged.
func (b *Budget) Used() int64 { return b.used.Load() }

// SetReserved charges memory that no subscription holds.
func (b *Budget) SetReserved(bytes int64) { b.used.Add(bytes - b.reserved.Swap(bytes)) }

func (b *Budget) chargeFeeds(bytes int64) {
	b.inFeeds.Add(bytes)
	b.used.Add(bytes)
}

func (b *Budget) softLimit() int64 { return b.limit / 100 * softLimitPercent }

// fits reports whether a consumer of this size may grow.
func (b *Budget) fits(growth, consumerBytes int64) bool {
	limit := b.limit
	if consumerBytes > b.limit/smallFraction {
		limit = b.softLimit()
	}
	return growth <= 0 || b.used.Load()+growth <= limit
}

// fitsListing is fits for the memory that mirrors take without data. That comes before another consumer's data,
// so it may use half of the room above the soft limit.
func (b *Budget) fitsListing(growth, consumerBytes int64) bool {
	return b.fits(growth, consumerBytes) || b.used.Load()+growth <= b.limit-(b.limit-b.softLimit())/2
}

func (b *Budget) join(c *Cluster) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clusters.Insert(c)
	context.AfterFunc(c.lifetime, func() {
		c.SetQueries(nil) // This gives its memory back.
		b.mu.Lock()
		defer b.mu.Unlock()
		b.clusters.Delete(c)
	})
}

// Run balances the budget whenever it is short, until ctx ends.
func (b *Budget) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		if b.short.Swap(false) || b.used.Load() > b.softLimit() {
			b.balance()
		}
	}, balanceInterval)
}

// claim is what one subscription asks of the Budget.
type claim struct {
	cluster *Cluster
	sub     *subscription
	usage
	withoutData, allowance int64
	// tenantBytes is 0 for the platform, and otherwise more than the data that the tenant holds and misses.
	tenantBytes int64
}

// rank orders claims by size. One that has all its data counts as smaller, so that two of a size do not take turns.
func (c claim) rank() int64 {
	size := c.withoutData + c.data + c.missing
	if c.missing == 0 {
		return size - size/5
	}
	return size
}

// allot gives each claim all that it wants, from the smallest up, for as long as there is room.
func (b *Budget) allot(claims []claim) {
	room := b.softLimit() - b.reserved.Load() - b.inFeeds.Load()
	for _, c := range claims {
		room -= c.withoutData // Mirrors stay listed whatever happens.
	}
	room = max(room, 2*b.limit/smallFraction) // Even so, the smallest keep syncing.
	slices.SortStableFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.tenantBytes, b.tenantBytes), cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.data, a.data))
	})
	for i := range claims {
		c := &claims[i]
		wanted := c.data + c.missing
		if wanted <= room {
			c.allowance, room = noAllowance, room-wanted
		} else {
			c.allowance = max(min(c.data, room), 0)
			room -= c.allowance
		}
	}
}

func (b *Budget) balance() {
	b.mu.Lock()
	clusters := b.clusters.UnsortedList()
	b.mu.Unlock()
	var claims []claim
	for _, c := range clusters {
		c.locked(func() {
			for _, sub := range c.subscriptions {
				claims = append(claims, claim{c, sub, sub.held, sub.bytesWithoutData(sub.held.objects), 0, 0})
			}
		})
	}
	tenants := map[string]int64{}
	for _, c := range claims {
		tenants[c.sub.query.Tenant] += 1 + c.data + c.missing
	}
	tenants[""] = 0
	for i := range claims {
		claims[i].tenantBytes = tenants[claims[i].sub.query.Tenant]
	}
	b.allot(claims)

	// Memory is taken back before any is given out.
	for _, cl := range claims {
		cl.cluster.change(func(out *notices) {
			cl.sub.allowance = cl.allowance
			out.add(cl.cluster.shed(cl.sub))
		})
		if cl.allowance != noAllowance {
			b.short.Store(true) // So that the allowance is lifted when there is room.
		}
	}
	for _, c := range clusters {
		c.announce(c.useFreedMemory())
	}
}

// useFreedMemory admits the subscribers that now fit, and lists again what may now have all its data.
func (c *Cluster) useFreedMemory() (out notices) {
	c.planning.Lock()
	defer c.planning.Unlock()
	touched := sets.New[source.Query]()
	for _, sub := range c.subscriptions {
		c.locked(func() {
			needsList := sub.held.missing > 0 && sub.allowance == noAllowance &&
				sub.state.Live() && sub.consumer.unwatchedSince.IsZero() && c.budget.fits(sub.held.missing, 0)
			if c.admitSubscribers(sub) {
				needsList = c.updateViewers(sub) || needsList
				out.add(notice{sub.query, sub.objects.names(), true})
			}
			if needsList {
				c.listAgain(sub, touched)
			}
		})
	}
	c.rebalanceAll(touched)
	return out
}
