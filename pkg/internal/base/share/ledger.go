package share

import (
	"errors"
	"maps"
	"math"
	"sync"
	"sync/atomic"
)

const (
	// What is large stops at softLimitPercent of the budget. The rest lets edits and small things in at once.
	softLimitPercent = 85
	// smallFraction of the budget is the most that counts as small.
	smallFraction = 32
)

// The limits of a Quota that a party can reach.
var (
	ErrMirrors = errors.New("too many mirrors")
	ErrData    = errors.New("too much data")
)

// Usage is what is held for a party.
type Usage struct {
	// Memory counts against the budget.
	Memory int64
	// Mirrors and Data count against the party's Quota.
	Mirrors, Data int64
	// Queued is memory that is held for a moment. It has a limit of its own, so that it displaces nothing.
	Queued int64
}

// Quota bounds the Mirrors and the Data of one tenant.
type Quota struct{ Mirrors, Bytes int64 }

type counters struct{ memory, mirrors, data, queued atomic.Int64 }

func (c *counters) add(more Usage) {
	c.memory.Add(more.Memory)
	c.mirrors.Add(more.Mirrors)
	c.data.Add(more.Data)
	c.queued.Add(more.Queued)
}

// Usage returns the sum of all that is charged.
func (c *counters) Usage() Usage {
	return Usage{c.memory.Load(), c.mirrors.Load(), c.data.Load(), c.queued.Load()}
}

// Ledger has one budget, and an Account for each party. It is safe for concurrent use.
type Ledger struct {
	counters
	budget int64

	// mu guards accounts.
	mu       sync.Mutex
	accounts map[Party]*Account
}

// NewLedger returns one with a budget of this many bytes.
func NewLedger(budget int64) *Ledger { return &Ledger{budget: budget, accounts: map[Party]*Account{}} }

// Budget returns the limit of all Memory.
func (l *Ledger) Budget() int64 { return l.budget }

// SoftLimit returns the part of the Budget that large things may fill.
func (l *Ledger) SoftLimit() int64 { return l.budget / 100 * softLimitPercent }

// SmallBytes returns the size up to which a thing may use all of the Budget.
func (l *Ledger) SmallBytes() int64 { return l.budget / smallFraction }

// Fits reports whether the budget lets a thing of this size grow.
func (l *Ledger) Fits(growth, size int64) bool {
	limit := l.budget
	if size > l.SmallBytes() {
		limit = l.SoftLimit()
	}
	return growth <= 0 || l.memory.Load()+growth <= limit
}

// Account returns that of a party. A new one has no quota.
func (l *Ledger) Account(party Party) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts[party] == nil {
		l.accounts[party] = &Account{ledger: l}
		l.accounts[party].quota.Store(&Quota{math.MaxInt64, math.MaxInt64})
	}
	return l.accounts[party]
}

// Close forgets the Account of a party that has gone. What it is still charged stays so, until it is given back.
func (l *Ledger) Close(party Party) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.accounts, party)
}

// Accounts returns all that are open.
func (l *Ledger) Accounts() map[Party]*Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.accounts)
}

// Account is what one party holds, and may hold.
type Account struct {
	counters
	ledger *Ledger
	quota  atomic.Pointer[Quota]
}

// Quota returns the party's.
func (a *Account) Quota() Quota { return *a.quota.Load() }

// SetQuota reports whether the quota has changed, and the party now holds too much.
func (a *Account) SetQuota(next Quota) (isOver bool) {
	held := a.Usage()
	return *a.quota.Swap(&next) != next && (held.Mirrors > next.Mirrors || held.Data > next.Bytes)
}

// Add charges the party and the budget, whatever their limits. Negative amounts are given back.
func (a *Account) Add(more Usage) {
	a.add(more)
	a.ledger.add(more)
}

// Charge is the part of an Account that one thing holds. Its owner guards it.
type Charge struct {
	Account *Account
	held    Usage
}

// Held returns what was last Set.
func (c *Charge) Held() Usage { return c.held }

// Set replaces what is charged.
func (c *Charge) Set(next Usage) {
	if held := c.held; next != held {
		c.Account.Add(Usage{
			next.Memory - held.Memory, next.Mirrors - held.Mirrors, next.Data - held.Data, next.Queued - held.Queued,
		})
		c.held = next
	}
}

// Check returns the limit of the Quota that the party would pass if next were Set, or nil.
func (c *Charge) Check(next Usage) error {
	switch a, quota := c.Account, c.Account.Quota(); {
	case next.Mirrors > 0 && a.mirrors.Load()-c.held.Mirrors+next.Mirrors > quota.Mirrors:
		return ErrMirrors
	case next.Data > 0 && a.data.Load()-c.held.Data+next.Data > quota.Bytes:
		return ErrData
	default:
		return nil
	}
}
