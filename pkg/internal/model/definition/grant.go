package definition

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Grant is a compiled grant.
type Grant struct {
	*config.Grant
	Quota share.Quota

	// These are nil where the grant has a list.
	namespaceSelector, clusterSelector labels.Selector
}

// NewGrant compiles one that config.Parse has returned.
func NewGrant(declared config.Grant) *Grant {
	g := &Grant{Grant: &declared}
	g.Quota.Mirrors, g.Quota.Bytes = declared.Limits()
	if declared.NamespaceSelector != nil {
		g.namespaceSelector = config.Selector(declared.NamespaceSelector)
	}
	if declared.ClusterSelector != nil {
		g.clusterSelector = config.Selector(declared.ClusterSelector)
	}
	return g
}

// IsFor reports whether a namespace of the host gets the grant. Nil labels are unknown, and match no selector.
func (g *Grant) IsFor(namespace string, namespaceLabels map[string]string) bool {
	return isChosen(namespace, namespaceLabels, g.Namespaces, g.namespaceSelector)
}

// CoversCluster is like IsFor.
func (g *Grant) CoversCluster(name string, clusterLabels map[string]string) bool {
	return isChosen(name, clusterLabels, g.Clusters, g.clusterSelector)
}

func isChosen(name string, own map[string]string, listed []string, selector labels.Selector) bool {
	return slices.Contains(listed, name) || selector != nil && own != nil && selector.Matches(labels.Set(own))
}

// CoversTarget holds for nil too.
func (g *Grant) CoversTarget(target *v1alpha1.Target) bool {
	return target == nil || slices.Contains(g.Targets, target.Kind)
}

// CoversQuery reports whether the grant's resources have all that a tenant's query could return.
func (g *Grant) CoversQuery(query source.Query) bool {
	return slices.ContainsFunc(g.Resources, func(r config.GrantedResource) bool {
		return r.CoversKind(query.Kind.GroupKind) && r.CoversNamespace(query.Namespace, query.Tenant)
	})
}
