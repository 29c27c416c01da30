package controller

import (
	"slices"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// This file is about merged mirrors whose party is short of memory or of time. All of it needs the lock.

// withdrawalWait is how long a merged mirror may show what an earlier plan did. With the wait for the next check, that
// is under 2 s.
const withdrawalWait = 500 * time.Millisecond

func usageOfResult(bytes int64) share.Usage {
	bytes += bytes / 8 // The allocator rounds sizes up.
	return share.Usage{Memory: bytes, Data: bytes}
}

// refusalOfResult returns the zero Fault if there is room for a result of this size in place of the last.
func (c *Controller) refusalOfResult(m *member, bytes int64) source.Fault {
	charge, wanted := &m.merged.charge, usageOfResult(bytes)
	growth, size := wanted.Memory-charge.Held().Memory, wanted.Memory
	if m.group.party != share.Platform {
		size = charge.Account.Usage().Memory
	}
	switch err := charge.Check(wanted); {
	case err != nil:
		return source.QuotaFault(err)
	case !c.options.Ledger.Fits(growth, size):
		return source.NoMemory
	default:
		return source.Fault{}
	}
}

// noteRound takes when a result's sources were read, and its size if there was no room for it.
func (c *Controller) noteRound(m *member, readAt time.Time, refusedBytes int64) {
	if c.merger.waiting[m] = readAt; !m.group.merging.dirty.Has(m) {
		delete(c.merger.waiting, m)
	}
	if c.merger.short[m] = refusedBytes; refusedBytes == 0 {
		delete(c.merger.short, m)
	}
}

// checkMerges takes up the members that now have room, and has those that are late say so.
func (c *Controller) checkMerges() {
	if time.Since(c.merger.checkedAt) < heartbeatInterval/2 {
		return
	}
	c.merger.checkedAt = time.Now()
	for m, bytes := range c.merger.short {
		if c.refusalOfResult(m, bytes) == (source.Fault{}) {
			delete(c.merger.short, m)
			m.markDirty()
		}
	}
	for m := range c.merger.waiting {
		if _, isNew := c.newLateness(m); isNew {
			c.enqueueMember(m)
		}
	}
}

// newLateness reports whether the mirror is late in a way that it does not show yet.
func (c *Controller) newLateness(m *member) (fault source.Fault, isNew bool) {
	fault = c.lateness(m)
	return fault, fault != (source.Fault{}) && fault != m.merged.lateFor
}

// lateness returns the zero Fault while the mirror may stay as it is until its round.
func (c *Controller) lateness(m *member) source.Fault {
	since, isWaiting := c.merger.waiting[m]
	switch {
	case !isWaiting || time.Since(since) < withdrawalWait:
		return source.Fault{}
	case time.Since(since) > source.MaxLag:
		return source.Behind
	case m.merged.outcome == nil && c.mayShowWithdrawn(m):
		return source.NoAnswerYet
	default:
		return source.Fault{}
	}
}

func (c *Controller) mayShowWithdrawn(m *member) bool {
	stored, g := c.mirrors.Get(m.key), m.group
	isUnread := func(ref v1alpha1.ClusterReference) bool {
		return !slices.ContainsFunc(g.steps, func(s step) bool { return s.Cluster.Name == ref.Name })
	}
	return stored != nil && (stored.Label(v1alpha1.LabelDefinition) != g.Digest ||
		slices.ContainsFunc(store.Decode[v1alpha1.InputMirror](stored).Spec.Clusters, isUnread))
}

// showLate gives the mirror what it would have if none of its clusters answered: its last known data, less all that
// its definition no longer shows.
func (c *Controller) showLate(m *member, previous *mirror.Object, fault source.Fault) {
	if last := m.merged.outcome; last != nil && last.Object != nil {
		previous = last.Object
	}
	in := c.mergeInputOf(m, nil)
	in.Previous, in.Existed, in.KeepsLastKnown = previous, previous != nil, true
	for i := range in.Steps {
		in.Steps[i].Fault, in.Steps[i].DeniedSince = fault, m.group.steps[i].state.DeniedSince
	}
	outcome := mirror.Merge(in)
	outcome.EntryID = c.entryID(m.group)
	c.setResult(m, &outcome)
	m.merged.lateFor = fault
}
