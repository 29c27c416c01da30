package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/definition"
	"example.io/inputmirror/pkg/internal/naming"
)

func targetNames(d *definition.Definition, values naming.Values) *naming.Pattern {
	if d.Target == nil {
		return nil
	}
	return new(d.TargetPattern().Bind(values))
}

// TargetName returns the name of the target of an object's mirror, or "" if there is none.
func (g *Group) TargetName(object types.NamespacedName) (name string) {
	if g.TargetNames != nil {
		_, name = g.TargetNames.Render(naming.Values{SourceNamespace: object.Namespace, SourceName: object.Name})
	}
	return name
}

// WouldReadSecret reports whether a Secret of the host would be taken for a cluster's credential.
func (in *Input) WouldReadSecret(name types.NamespacedName, own labels.Set) bool {
	for query := range in.Credentials {
		if !query.Covers(name) {
			continue
		}
		if selector, err := labels.Parse(query.LabelSelector); err != nil || selector.Matches(own) {
			return true
		}
	}
	return false
}

// HasAllGroups reports whether no group with such targets could be missing for lack of knowledge, or through a mistake.
// declaredBy is the MirrorDefinition that they had, or empty for the platform.
func (p *Plan) HasAllGroups(namespace, declaredBy string, kind v1alpha1.TargetKind) bool {
	isInDoubt := p.mayBeUnknown("") || len(p.DiscoveryGaps) > 0 ||
		slices.ContainsFunc(p.Units, func(u Unit) bool { return u.Rejected })
	if isInDoubt || len(p.Problems) > 0 {
		return false
	}
	if declaredBy == "" {
		return true
	}
	switch outcome := p.OutcomeOf(namespace, declaredBy); {
	case p.TenantsUnknown || p.mayLackGrants(Provenance{}):
		return false
	case outcome == nil || outcome.Reason == configv1alpha1.ReasonAccepted:
		return true
	default:
		return len(p.grantsOf(namespace).writing(&v1alpha1.Target{Kind: kind})) == 0
	}
}
