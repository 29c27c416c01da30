package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
)

// Tenant is a namespace that has MirrorDefinitions. It is never changed, and an unchanged one is the same pointer.
type Tenant struct {
	Namespace string
	// Declarations has the oldest first.
	Declarations []*Declaration
	// Bytes is the memory that they take.
	Bytes int64
}

// Declaration is one generation of a MirrorDefinition.
type Declaration struct {
	Unit, Name string
	UID        types.UID
	Generation int64
	// Accepted is the last good generation, or nil if this process has seen none.
	Accepted *definition.Definition
	// Invalid says what is wrong with this generation. IsOverQuota is set if that is only its size.
	Invalid     string
	IsOverQuota bool
	// IsUncompiled is set if no generation has been looked at: there is no grant, or it is waiting for its turn.
	IsUncompiled bool
	// Status is as the host last showed it. It changes without a new Input.
	Status *atomic.Pointer[configv1alpha1.MirrorDefinitionStatus]
}

// Verdict is the reason and message of a Ready condition.
type Verdict struct{ Reason, Message string }

// TenantPlan is the part of a Plan for one namespace. It is never changed, and an unchanged one is the same pointer.
type TenantPlan struct {
	*Tenant
	// Outcomes has one for each of the Declarations.
	Outcomes []Outcome
	// Quota is what the groups leave of the namespace's, for further objects of selectors.
	Quota share.Quota

	grants grants
	groups map[string]*Group
	bytes  int64
	// isShort is set if something is left out that may fit later.
	isShort bool
}

// Bytes returns the memory of the namespace's definitions and groups.
func (t *TenantPlan) Bytes() int64 { return t.Tenant.Bytes + t.bytes }

// Outcome is what has become of a Declaration.
type Outcome struct {
	*Declaration
	Verdict
	// InUse is Accepted, or an earlier generation if that is refused. It is nil if none is.
	InUse  *definition.Definition
	Groups []*Group
	// RefusedFor is the reason why Accepted is not, or only partly, in use. The Verdict may be about a later generation.
	RefusedFor string
	// GrantedBy has the units whose grants it uses.
	GrantedBy []string
	// IsUnmatched is set if it is accepted, and matches no cluster.
	IsUnmatched bool

	// unlisted is how many mirrors the last leader had for it, until each of its clusters has been listed.
	unlisted int64
}

// IsLeftOut reports whether Accepted is known, and no generation is in use for lack of room.
func (o *Outcome) IsLeftOut() bool {
	return o.InUse == nil && o.Accepted != nil && o.RefusedFor == configv1alpha1.ReasonQuotaExceeded
}

// OutcomeOf returns that of a MirrorDefinition, or nil.
func (p *Plan) OutcomeOf(namespace, name string) *Outcome {
	tenant := p.Tenants[namespace]
	for i := 0; tenant != nil && i < len(tenant.Outcomes); i++ {
		if tenant.Outcomes[i].Name == name {
			return &tenant.Outcomes[i]
		}
	}
	return nil
}

// Limits bound a Plan.
type Limits struct {
	// MaxBytes is for Plan.Bytes.
	MaxBytes int64
	// Selected returns how much of a namespace's quota of mirrors its selectors' objects take now. It may be nil.
	Selected func(namespace string) int64
	// IsListed reports whether Selected has the objects of a step. It may be nil.
	IsListed func(step *Step) bool
	// KeepsShort leaves an unchanged namespace as it is, even if something that it lacks might fit by now.
	KeepsShort bool
}

// planTenants comes after the platform's entries, which have first claim to names and memory.
// It plans only the namespaces that have changed, unless the platform has.
func (p *Plan) planTenants(previous *Plan, limits Limits) {
	isSamePlatform := p.samePlatform(previous.Input)
	var changed []*Tenant
	for _, tenant := range p.Input.Tenants {
		kept := previous.Tenants[tenant.Namespace]
		if isSamePlatform && kept != nil && kept.Tenant == tenant && (!kept.isShort || limits.KeepsShort) {
			p.addTenant(kept, kept)
		} else {
			changed = append(changed, tenant)
		}
	}
	// The smallest go first, so that one namespace does not take the last memory from all others.
	slices.SortStableFunc(changed, func(a, b *Tenant) int { return cmp.Compare(len(a.Declarations), len(b.Declarations)) })
	orphaned := map[string]Provenance{}
	for digest := range previous.Orphans {
		from := previous.provenance[digest]
		sum := orphaned[from.Unit]
		orphaned[from.Unit] = Provenance{Mirrors: sum.Mirrors + from.Mirrors, Clusters: from.Clusters.Union(sum.Clusters)}
	}
	for _, tenant := range changed {
		before := cmp.Or(previous.Tenants[tenant.Namespace], &TenantPlan{})
		t := &tenantPlanner{Plan: p, limits: limits, previous: previous, before: before, orphaned: orphaned}
		t.plan(tenant)
		p.addTenant(t.next, before)
	}
	for namespace, before := range previous.Tenants {
		if next := cmp.Or(p.Tenants[namespace], &TenantPlan{}); next != before {
			p.Removed = appendMissing(p.Removed, before.groups, next.groups)
		}
	}
}

func (p *Plan) addTenant(next, before *TenantPlan) {
	p.Tenants[next.Namespace] = next
	p.Bytes += next.bytes
	p.IsShort = p.IsShort || next.isShort
	for i := range next.Outcomes {
		for _, g := range next.Outcomes[i].Groups {
			p.addSteps(g)
		}
	}
	if next != before {
		p.Added = appendMissing(p.Added, next.groups, before.groups)
	}
}

// appendMissing appends the groups of some that others lacks.
func appendMissing(to []*Group, some, others map[string]*Group) []*Group {
	for id, g := range some {
		if others[id] != g {
			to = append(to, g)
		}
	}
	return to
}

// tenantPlanner makes one TenantPlan.
type tenantPlanner struct {
	*Plan
	limits       Limits
	previous     *Plan
	before, next *TenantPlan
	// orphaned describes the inherited mirrors that have no group, by unit.
	orphaned map[string]Provenance
	cost     costs
	// served has the names of the definitions that had groups, whatever their UIDs.
	served sets.Set[string]
}

// tenantClaim is an Outcome that is being decided.
type tenantClaim struct {
	*Outcome
	seniority seniority
	// wanted has the groups to admit. A new definition has only the number of its mirrors, until there is room for them.
	wanted     []*Group
	unexpanded int64
	// last is its Outcome in the previous Plan.
	last Outcome
}

func (c *tenantClaim) wantsGroups() bool { return len(c.wanted) > 0 || c.unexpanded > 0 }

func (c *tenantClaim) refuse(reason, format string, args ...any) {
	if c.Reason == configv1alpha1.ReasonAccepted {
		c.Verdict = Verdict{reason, fmt.Sprintf(format, args...)}
	}
	c.RefusedFor = cmp.Or(c.RefusedFor, reason)
	c.wanted, c.unexpanded, c.IsUnmatched = nil, 0, false
	if len(c.Groups) == 0 {
		c.InUse = nil
	}
}

// plan tries the latest good generations, and then again with the one that was in use for each that is refused.
func (t *tenantPlanner) plan(tenant *Tenant) {
	last := map[types.UID]Outcome{}
	t.served = sets.New[string]()
	for _, outcome := range t.before.Outcomes {
		if last[outcome.UID] = outcome; len(outcome.Groups) > 0 {
			t.served.Insert(outcome.Name)
		}
	}
	outcomes := make([]Outcome, len(tenant.Declarations))
	ungranted := t.grantsOf(tenant.Namespace).refusal(tenant.Namespace)
	for i, declared := range tenant.Declarations {
		outcomes[i] = Outcome{Declaration: declared, InUse: declared.Accepted, Verdict: verdictOn(declared, ungranted)}
	}
	for fallsBack := true; fallsBack; {
		t.try(tenant, slices.Clone(outcomes), last)
		fallsBack = false
		for i, tried := range t.next.Outcomes {
			earlier := last[tried.UID].InUse
			if tried.InUse == nil && earlier != nil && earlier != outcomes[i].InUse && !tried.IsUncompiled {
				outcomes[i].InUse, fallsBack = earlier, true
				outcomes[i].Verdict, outcomes[i].RefusedFor = tried.Verdict, tried.RefusedFor
			}
		}
	}
}

// verdictOn returns what follows from a Declaration alone. ungranted is the refusal of a namespace without a grant.
func verdictOn(d *Declaration, ungranted string) Verdict {
	switch {
	case d.IsUncompiled && ungranted != "":
		return Verdict{configv1alpha1.ReasonNotGranted, ungranted}
	case d.IsUncompiled:
		return Verdict{Reason: v1alpha1.ReasonPending}
	case d.IsOverQuota:
		return Verdict{configv1alpha1.ReasonQuotaExceeded, d.Invalid}
	case d.Invalid != "":
		return Verdict{configv1alpha1.ReasonInvalid, d.Invalid}
	default:
		return Verdict{Reason: configv1alpha1.ReasonAccepted}
	}
}

func (t *tenantPlanner) try(tenant *Tenant, outcomes []Outcome, last map[types.UID]Outcome) {
	t.cost, t.next = newCosts(), &TenantPlan{
		Tenant: tenant, Outcomes: outcomes, grants: t.grantsOf(tenant.Namespace), groups: map[string]*Group{},
	}
	var claims []*tenantClaim
	for i := range outcomes {
		c := &tenantClaim{Outcome: &outcomes[i], seniority: added, last: last[outcomes[i].UID]}
		switch before := c.last.InUse; {
		case c.InUse == nil:
			continue
		case t.previous.Orphans.Has(c.InUse.Digest):
			c.seniority = inherited
		case before != nil && before.Name == c.InUse.Name:
			c.seniority = unchanged
		case t.orphaned[c.Unit].Mirrors > 0:
			c.seniority = edited
		}
		t.checkGrants(c)
		claims = append(claims, c)
	}
	slices.SortStableFunc(claims, func(a, b *tenantClaim) int { return cmp.Compare(a.seniority, b.seniority) })
	t.resolveNames(claims)
	t.admit(claims)
}

// checkGrants expands only what may have mirrors already, since a namespace can declare far more than it may have.
func (t *tenantPlanner) checkGrants(c *tenantClaim) {
	refs, units, refusal := t.grantedClusters(c.InUse, t.next.grants, t.declared)
	if refusal != "" {
		c.refuse(configv1alpha1.ReasonNotGranted, "%s", refusal)
		return
	}
	c.GrantedBy, c.IsUnmatched = units, len(refs) == 0
	if c.seniority == added && !t.served.Has(c.Name) {
		c.unexpanded = t.countMirrors(c.InUse, refs)
	}
	if c.unexpanded == 0 {
		t.expandOn(c, refs)
	}
}

func (t *tenantPlanner) expandOn(c *tenantClaim, refs []config.ClusterRef) {
	// What is skipped is the platform's to see, and one tenant could fill a MirrorCluster's problems.
	c.wanted, c.unexpanded = t.expand(c.InUse, refs, func(_, _, _ string) {}), 0
}
