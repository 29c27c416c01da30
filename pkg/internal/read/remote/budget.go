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

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

const balanceInterval = time.Second

// Budget shares a Ledger's budget out among the subscriptions of all its Clusters. When that is short, the tenants'
// and then the largest lose their objects' data.
type Budget struct {
	*share.Ledger
	processor  *share.Processor
	schedulers listwatch.Schedulers
	// inSubscriptions is the part of the Ledger's memory that balancing can change.
	inSubscriptions atomic.Int64
	// queued is the Ledger's, with an object that several parties have queued counted once.
	queued atomic.Int64
	// short is set when a subscription goes without something.
	short atomic.Bool

	// mu guards clusters.
	mu       sync.Mutex
	clusters sets.Set[*Cluster]
}

// NewBudget returns one that is balanced only while Run runs. Without a processor, no view waits for a turn.
func NewBudget(ledger *share.Ledger, processor *share.Processor) *Budget {
	return &Budget{
		Ledger: ledger, processor: processor, schedulers: listwatch.NewSchedulers(), clusters: sets.New[*Cluster](),
	}
}

// fitsListing is Fits for the memory that mirrors take without data. That comes before another subscription's data,
// so it may use half of the room above the soft limit.
func (b *Budget) fitsListing(growth, size int64) bool {
	return b.Fits(growth, size) || b.Usage().Memory+growth <= b.Budget()-(b.Budget()-b.SoftLimit())/2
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
		if b.short.Swap(false) || b.Usage().Memory > b.SoftLimit() {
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
	room := b.SoftLimit() - (b.Usage().Memory - b.inSubscriptions.Load())
	for _, c := range claims {
		room -= c.withoutData // Mirrors stay listed whatever happens.
	}
	room = max(room, 2*b.SmallBytes()) // Even so, the smallest keep syncing.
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
				sub.state.Live() && sub.consumer.unwatchedSince.IsZero() && c.budget.Fits(sub.held.missing, 0)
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

// RecheckQuotas lists the tenants' objects again, which fails for those that no longer fit.
func (c *Cluster) RecheckQuotas(tenants sets.Set[string]) {
	c.planning.Lock()
	defer c.planning.Unlock()
	touched := sets.New[source.Query]()
	for query, sub := range c.subscriptions {
		if tenants.Has(query.Tenant) {
			c.locked(func() { c.listAgain(sub, touched) })
		}
	}
	c.rebalanceAll(touched)
}
