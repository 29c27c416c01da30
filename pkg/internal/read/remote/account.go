package remote

import (
	"maps"
	"math"
	"slices"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Everything in this file needs the Cluster's lock.

const noAllowance = math.MaxInt64

// account is the memory of one subscription.
type account struct {
	// held is the usage of the objects, and listing that of the list in progress.
	held, listing usage
	// listingExtra is what that list takes beyond the objects, with which it shares what has not changed.
	listingExtra int64
	// listingIsShed is set once that list has had to give up the data of its new objects.
	listingIsShed bool
	// mirrorBytes is what the subscribers are charged for each object.
	mirrorBytes int64
	// allowance is the most data that the Budget lets the subscription hold, or noAllowance.
	allowance int64
	// cached is the subscription's part of Cluster.cachedBytes.
	cached int64
	charge share.Charge
	// selectors counts the subscribers that make a mirror of each object.
	selectors int64
}

// bytesWithoutData is the memory that objects take just by being known and listed.
func (a *account) bytesWithoutData(objects int64) int64 {
	return objects * (objectOverhead + a.mirrorBytes)
}

// againstQuota leaves out each selector's first mirror, which the plan has counted.
func (a *account) againstQuota(objects usage) share.Usage {
	return share.Usage{Mirrors: a.selectors * max(objects.objects-1, 0), Data: objects.data}
}

// recharge brings the totals up to date with a subscription's usage.
func (c *Cluster) recharge(sub *subscription) {
	held, listing := sub.againstQuota(sub.held), sub.againstQuota(sub.listing)
	before := sub.charge.Held().Memory
	sub.charge.Set(share.Usage{
		Memory:  sub.bytesWithoutData(sub.held.objects) + sub.held.data + sub.listingExtra,
		Mirrors: max(held.Mirrors, listing.Mirrors), Data: max(held.Data, listing.Data),
	})
	c.budget.inSubscriptions.Add(sub.charge.Held().Memory - before)
	if sub.query.Party() == share.Platform {
		cached := max(sub.held.cached(), sub.listing.cached())
		c.cachedBytes, sub.cached = c.cachedBytes+cached-sub.cached, cached
	}
	if sub.held.missing > 0 {
		c.budget.short.Store(true)
	}
}

// admit returns next, without its views if they do not fit the budget, and by how much it makes the memory grow.
// It fails if there is no room even to list the object. total is the usage of the set that next is to join.
func (c *Cluster) admit(sub *subscription, total usage, held, next *object) (*object, int64, error) {
	if next.Limit != source.WithinLimits && held != nil {
		next.dataBytes = usageOf(held).data // Its mirrors keep the last known data.
	}
	// An object that is known already may use all of the budget, so that an edit rarely costs a mirror its data.
	var listingBytes, subscriptionBytes int64
	if held == nil {
		listingBytes = sub.bytesWithoutData(1)
		subscriptionBytes = sub.bytesWithoutData(total.objects)
		if !sub.query.IsOneObject() && !c.budget.fitsListing(listingBytes, subscriptionBytes) {
			return nil, 0, source.NoMemory
		}
		subscriptionBytes += total.data + total.missing + next.dataBytes
	}
	growth := usageOf(next).data - usageOf(held).data
	withinAllowance := growth <= 0 || max(total.data, sub.held.data)+growth <= sub.allowance
	if !withinAllowance || !c.budget.Fits(growth, subscriptionBytes) {
		return next.overBudget(), listingBytes, nil
	}
	return next, listingBytes + growth, nil
}

// admitSubscribers lets in those for whose mirrors there is room, and reports whether there were any.
func (c *Cluster) admitSubscribers(sub *subscription) (admitted bool) {
	sub.mirrorBytes, sub.selectors = 0, 0
	for _, who := range sub.subscribers {
		sub.mirrorBytes += who.charged
		sub.selectors += min(who.charged, 1)
	}
	c.recharge(sub)
	for _, id := range slices.Sorted(maps.Keys(sub.subscribers)) {
		who := sub.subscribers[id]
		if who.admitted {
			continue
		}
		if who.refusal = c.refusalOf(sub, who); who.refusal != (source.Fault{}) {
			c.budget.short.Store(true)
			continue
		}
		sub.mirrorBytes += who.MirrorBytes - who.charged
		sub.selectors += min(who.MirrorBytes, 1) - min(who.charged, 1)
		who.charged, who.admitted, admitted = who.MirrorBytes, true, true
		c.recharge(sub)
	}
	return admitted
}

func (c *Cluster) refusalOf(sub *subscription, who *subscriber) source.Fault {
	bytes := sub.held.objects * who.MirrorBytes
	switch {
	case !c.budget.fitsListing(bytes-sub.held.objects*who.charged, bytes):
		return source.NoMemory
	case bytes > 0:
		return source.QuotaFault(sub.charge.Check(share.Usage{Mirrors: (sub.selectors + 1) * (sub.held.objects - 1)}))
	default:
		return source.Fault{}
	}
}

// shed takes the views from objects until the subscription is within its allowance.
func (c *Cluster) shed(sub *subscription) notice {
	n := notice{query: sub.query}
	for key, held := range sub.objects {
		if sub.held.data <= sub.allowance {
			break
		}
		if usageOf(held).data > 0 {
			sub.objects[key] = held.overBudget()
			sub.held = sub.held.replace(held, sub.objects[key])
			n.objects = append(n.objects, naming.NameOf(key))
		}
	}
	c.recharge(sub)
	return n
}

// shedStaged takes the views from the new objects of the list in progress, to make room for listing the rest.
func (c *Cluster) shedStaged(sub *subscription) {
	for key, staged := range sub.staged {
		if sub.objects[key] == nil {
			sub.staged[key] = staged.overBudget()
			sub.listing = sub.listing.replace(staged, sub.staged[key])
			sub.listingExtra -= usageOf(staged).data
		}
	}
	sub.listingIsShed = true
	c.recharge(sub)
}

// checkLimits fails if the subscription may not hold these objects.
// A tenant has its quota instead of the cluster's cap, which it could otherwise take from others.
func (c *Cluster) checkLimits(sub *subscription, next usage) error {
	if err := sub.charge.Check(sub.againstQuota(next)); err != nil {
		return source.QuotaFault(err)
	}
	growth := next.cached() - sub.cached
	if sub.query.Party() == share.Platform && growth > 0 && c.cachedBytes+growth > c.options.MaxCacheBytes {
		return source.LimitExceeded("the objects that are read from it take more than %d bytes (--max-cluster-cache-bytes)",
			c.options.MaxCacheBytes)
	}
	return nil
}
