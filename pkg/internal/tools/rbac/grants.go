package rbac

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// addGrant spells a wildcard out, since one in a Role would also cover Secrets.
func (l Lookup) addGrant(ctx context.Context, needs Needs, grant *definition.Grant, declared *config.Cluster) {
	if !grant.CoversCluster(declared.Name, labelset.Known(declared.Labels)) {
		return
	}
	for i := range grant.Resources {
		granted := &grant.Resources[i]
		namespaces := l.sourceNamespaces(grant, granted)
		for kind, resource := range l.resourcesOf(ctx, grant, granted) {
			for _, namespace := range namespaces {
				query := source.Query{Namespace: namespace}
				if granted.CoversKind(kind) && resource.CheckScope(query) == nil {
					needs.Add(query, resource.GroupResource())
				}
			}
		}
	}
}

func (l Lookup) sourceNamespaces(grant *definition.Grant, granted *config.GrantedResource) []string {
	named := slices.DeleteFunc(slices.Clone(granted.Namespaces), func(n string) bool {
		return n == config.MirrorNamespace
	})
	switch {
	case len(granted.Namespaces) == 0:
		return []string{clusterWide}
	case len(named) == len(granted.Namespaces):
		return named
	case grant.NamespaceSelector == nil:
		return append(named, grant.Namespaces...)
	case l.Tenants != nil:
		return append(named, l.Tenants(config.Selector(grant.NamespaceSelector))...)
	default:
		l.Warn("grant %s is for whichever namespaces match its selector, so %v is granted in all; join can be narrower",
			grant.Name, granted.Kinds)
		return []string{source.AllNamespaces}
	}
}

func (l Lookup) resourcesOf(
	ctx context.Context, grant *definition.Grant, granted *config.GrantedResource,
) map[schema.GroupKind]listwatch.Resource {
	served, err := l.Inspector.Resources(ctx, granted.Group)
	for _, name := range granted.Kinds {
		kind := schema.GroupKind{Group: granted.Group, Kind: name}
		isServed := slices.ContainsFunc(slices.Collect(maps.Keys(served)), func(k schema.GroupKind) bool {
			return k.Kind == name || name == config.Wildcard
		})
		switch {
		case isServed:
		case err == nil || name == config.Wildcard || granted.Group == config.Wildcard:
			l.Warn("%s of grant %s is left out: %v", kind, grant.Name, cmp.Or(err, errNotServed))
		default:
			guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
			l.Warn("the resource of %s is assumed to be %q, as the cluster could not say: %v",
				kind, guess.Resource, cluster.Classify(err))
			served[kind] = listwatch.Resource{GroupVersionResource: guess, Namespaced: len(granted.Namespaces) > 0}
		}
	}
	return served
}

var errNotServed = errors.New("the cluster does not serve it")
