package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
)

// This file is about entries with a namespaceSelector. Such an entry has the same groups as any other, so that its
// clusters are read once, and each group has its mirrors in all the namespaces.

// selectNamespaces reports false if the definition can have no mirror.
func (p *Plan) selectNamespaces(d *definition.Definition) bool {
	switch {
	case d.NamespaceSelector == nil:
		return true
	case p.NamespaceLabels == nil:
		p.AwaitingNamespaces = append(p.AwaitingNamespaces, d)
		return false
	}
	var selected []string
	selector := config.Selector(d.NamespaceSelector)
	for name, own := range p.NamespaceLabels {
		if selector.Matches(labels.Set(own)) && !p.ClosedNamespaces.Has(name) {
			selected = append(selected, name)
		}
	}
	slices.Sort(selected)
	p.namespaces[d.Digest] = selected
	return len(selected) > 0
}

// follow returns the group to use, of two that differ at most in their namespaces.
func (p *Plan) follow(kept, next *Group) *Group {
	if slices.Equal(kept.Pattern.Namespaces(), next.Pattern.Namespaces()) {
		return kept
	}
	p.Added = append(p.Added, next)
	if next.Merge == "" {
		p.Successors[kept] = next
	}
	return next
}

// namespaceGrowth is the memory that newly selected namespaces may take in one plan.
type namespaceGrowth struct {
	spare     int64
	isRefused bool
}

// admit reports whether next's new namespaces fit. If not, it takes them out.
func (n *namespaceGrowth) admit(kept, next *Group) bool {
	if bytes := next.copyBytes() - kept.copyBytes(); bytes <= max(n.spare, 0) {
		n.spare -= bytes
		return true
	}
	next.Pattern.Namespace = naming.Selected(slices.DeleteFunc(slices.Clone(next.Pattern.Namespaces()),
		func(namespace string) bool { return !kept.Pattern.CouldRender(namespace, "") }))
	n.isRefused = true
	return false
}

// IsUnselected reports whether the definition has a namespaceSelector that is known not to select the namespace.
func (p *Plan) IsUnselected(digest, namespace string) bool {
	selected, isKnown := p.namespaces[digest]
	_, found := slices.BinarySearch(selected, namespace)
	return isKnown && !found
}

func (p *Plan) awaitsNamespaces(digest string) bool {
	return slices.ContainsFunc(p.AwaitingNamespaces, func(d *definition.Definition) bool { return d.Digest == digest })
}
