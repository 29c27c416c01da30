package remote

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/source"
)

// quota is what one tenant may hold from all clusters together, and what it does hold.
type quota struct {
	limit          atomic.Pointer[source.Quota]
	mirrors, bytes atomic.Int64
}

// SetQuotas replaces the tenants' limits. It returns those that now hold too much.
func (b *Budget) SetQuotas(limits map[string]*source.Quota) sets.Set[string] {
	b.mu.Lock()
	defer b.mu.Unlock()
	over, quotas := sets.New[string](), make(map[string]*quota, len(limits))
	for tenant, limit := range limits {
		q := b.quotas[tenant]
		if q == nil {
			q = &quota{}
		}
		quotas[tenant] = q
		before := q.limit.Swap(limit)
		if before != nil && *before != *limit && (q.mirrors.Load() > limit.Mirrors || q.bytes.Load() > limit.Bytes) {
			over.Insert(tenant)
		}
	}
	b.quotas = quotas
	return over
}

// quotaOf returns nil for the platform.
func (b *Budget) quotaOf(tenant string) *quota {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.quotas[tenant]
}

// Selected returns how many mirrors a tenant's selectors have, beyond the first of each.
func (b *Budget) Selected(tenant string) int64 {
	if q := b.quotaOf(tenant); q != nil {
		return q.mirrors.Load()
	}
	return 0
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

// The rest of this file needs the Cluster's lock.

// shareOf is what a set of objects counts against a quota. The plan has counted each selector's first mirror.
func (a *account) shareOf(objects usage) source.Quota {
	return source.Quota{Mirrors: a.selectors * max(objects.objects-1, 0), Bytes: objects.data}
}

func (a *account) rechargeQuota() {
	held, listing := a.shareOf(a.held), a.shareOf(a.listing)
	share := source.Quota{Mirrors: max(held.Mirrors, listing.Mirrors), Bytes: max(held.Bytes, listing.Bytes)}
	a.quota.mirrors.Add(share.Mirrors - a.share.Mirrors)
	a.quota.bytes.Add(share.Bytes - a.share.Bytes)
	a.share = share
}

// checkQuota returns the zero Fault if the tenant stays within its quota when this is the subscription's share.
func (a *account) checkQuota(next source.Quota) source.Fault {
	switch limit := a.quota.limit.Load(); {
	case next.Mirrors > 0 && a.quota.mirrors.Load()-a.share.Mirrors+next.Mirrors > limit.Mirrors:
		return source.TooManyMirrors
	case next.Bytes > 0 && a.quota.bytes.Load()-a.share.Bytes+next.Bytes > limit.Bytes:
		return source.TooManyBytes
	default:
		return source.Fault{}
	}
}
