package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// This file decides which inherited mirrors stay although the plan has no group for them.

// Provenance is where an earlier leader had a definition from. What is not known is empty.
type Provenance struct {
	Unit     string
	Declarer config.Declarer
	// GrantedBy has the units whose grants a tenant's definition used.
	GrantedBy []string
	// Mirrors counts a tenant's mirrors, and Clusters has those that they read.
	Mirrors  int64
	Clusters sets.Set[string]
}

// Count adds a mirror of a tenant.
func (p *Provenance) Count(spec *v1alpha1.InputMirrorSpec) {
	if p.Mirrors++; p.Clusters == nil {
		p.Clusters = sets.New[string]()
	}
	for _, ref := range spec.Clusters {
		p.Clusters.Insert(ref.Name)
	}
}

// keepOrphans carries over the definitions that may still be wanted, of the tenants or else of the platform.
func (p *Plan) keepOrphans(previous *Plan, ofTenants bool) {
	for digest := range previous.Orphans {
		from := previous.provenance[digest]
		isTenant := from.Declarer.IsTenant()
		switch {
		case isTenant != ofTenants:
		case isTenant && p.mayStillWant(p.OutcomeOf(from.Declarer.Tenant, from.Declarer.Name), digest, from),
			!isTenant && (p.mayBeUnknown(from.Unit) || p.awaitsNamespaces(digest)):
			p.Orphans.Insert(digest)
			p.provenance = previous.provenance
		}
	}
}

// mayStillWant holds for the last good version of a rejected definition, and for one whose grants are not all known.
func (p *Plan) mayStillWant(outcome *Outcome, digest string, from Provenance) bool {
	switch {
	case outcome == nil:
		return p.TenantsUnknown
	case outcome.Accepted != nil && outcome.Accepted.Digest == digest,
		outcome.IsUncompiled && outcome.Reason == configv1alpha1.ReasonNotGranted:
		return p.mayLackGrants(from)
	default: // One that does not fit is known, and may hide what the earlier one showed.
		return outcome.InUse == nil && !outcome.IsLeftOut()
	}
}

// mayLackGrants reports whether a grant that a definition used may be in force without being known.
func (p *Plan) mayLackGrants(from Provenance) bool {
	return p.mayLackNamespaceLabels() || from.GrantedBy == nil && p.mayBeUnknown("") ||
		slices.ContainsFunc(from.GrantedBy, p.mayBeUnknown)
}

func (p *Plan) mayLackNamespaceLabels() bool {
	hasSelector := func(g grant) bool { return g.NamespaceSelector != nil }
	return p.NamespaceLabels == nil && slices.ContainsFunc(p.grants, hasSelector)
}

// Keeps reports whether an inherited mirror stays without a group. A tenant's still needs its grants.
func (p *Plan) Keeps(m *v1alpha1.InputMirror) bool {
	digest := m.Labels[v1alpha1.LabelDefinition]
	switch {
	case !p.Orphans.Has(digest):
		return false
	case !config.DeclarerOf(m.Namespace, labels.Set(m.Labels)).IsTenant() || p.mayLackGrants(p.provenance[digest]):
		return true
	}
	all, wanted := p.grantsOf(m.Namespace).writing(m.Spec.Target), &m.Spec.SourceResource
	return !slices.ContainsFunc(m.Spec.Clusters, func(ref v1alpha1.ClusterReference) bool {
		kind := source.NewKind(cmp.Or(ref.APIVersion, wanted.APIVersion), wanted.Kind)
		return p.allowing(all, ref.Name, source.Query{Kind: kind, Namespace: wanted.Namespace, Tenant: m.Namespace}) == nil
	})
}
