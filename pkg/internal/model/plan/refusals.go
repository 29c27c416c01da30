package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// This file tells a tenant which part of a definition is not granted, and what is. It names nothing outside the
// tenant's own grants.

func (p *Plan) explainOn(all grants, cluster string, query source.Query, target *v1alpha1.Target) string {
	covers := func(cluster string) func(grant) bool {
		labels := p.declaredLabels(cluster)
		return func(g grant) bool { return g.CoversCluster(cluster, labels) }
	}
	if isOwn := covers(cluster); slices.ContainsFunc(all, isOwn) {
		own := slices.DeleteFunc(slices.Clone(all), func(g grant) bool { return !isOwn(g) })
		return own.explain(query, target, " on cluster "+cluster)
	}
	usable := sets.New[string]()
	for _, g := range all {
		usable.Insert(g.Clusters...)
	}
	for _, c := range p.declared {
		if slices.ContainsFunc(all, covers(c.Name)) {
			usable.Insert(c.Name)
		}
	}
	return notGranted("cluster "+cluster, "", usable)
}

// explain takes grants of which none covers both the query and the target.
func (all grants) explain(query source.Query, target *v1alpha1.Target, where string) string {
	kinds, namespaces, targets := sets.New[string](), sets.New[string](), sets.New[string]()
	hasQuery := false
	for _, g := range all {
		for _, r := range g.Resources {
			for _, kind := range r.Kinds {
				kinds.Insert(schema.GroupKind{Group: r.Group, Kind: kind}.String())
			}
			if r.CoversKind(query.Kind.GroupKind) {
				namespaces.Insert(describeNamespaces(r.Namespaces, query.Tenant)...)
			}
		}
		for i := 0; g.CoversQuery(query) && i < len(g.Targets); i++ {
			targets.Insert(string(g.Targets[i]))
		}
		hasQuery = hasQuery || g.CoversQuery(query)
	}
	kind := fmt.Sprint(query.Kind.GroupKind)
	switch {
	case hasQuery:
		return notGranted("a "+string(target.Kind)+" as target", " for "+kind+where, targets)
	case namespaces.Len() > 0:
		return notGranted("source namespace "+cmp.Or(query.Namespace, clusterScope), " for "+kind+where, namespaces)
	default:
		return notGranted("kind "+kind, where, kinds)
	}
}

const clusterScope = "(cluster scope)"

func describeNamespaces(granted []string, tenant string) []string {
	if len(granted) == 0 {
		return []string{clusterScope}
	}
	described := slices.Clone(granted)
	if at := slices.Index(described, config.MirrorNamespace); at >= 0 {
		described[at] = tenant
	}
	return described
}

func notGranted(what, where string, usable sets.Set[string]) string {
	const maxShown = 20
	return fmt.Sprintf("%s is not granted%s; this namespace may use: %s",
		what, where, cmp.Or(text.Some(sets.List(usable), maxShown), "none"))
}
