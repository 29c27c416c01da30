package rbac

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// addGrant spells a wildcard out, since one in a Role would also cover Secrets.
func (l Lookup) addGrant(ctx context.Context, needs Needs, grant *definition.Grant, declared *config.Cluster) error {
	if declared != nil && !grant.CoversCluster(declared.Name, labelset.Known(declared.Labels)) {
		return nil
	}
	for i := range grant.Resources {
		granted := &grant.Resources[i]
		resources, err := l.resourcesOf(ctx, grant, granted, declared == nil)
		if err != nil {
			return err
		}
		maps.DeleteFunc(resources, func(kind schema.GroupKind,
			_ listwatch.Resource) bool {
			return !granted.CoversKind(kind)
		})
		if declared == nil {
			needs.addAnywhere(resources, len(granted.Namespaces) > 0)
		} else {
			needs.addIn(resources, l.sourceNamespaces(grant, granted))
		}
	}
	return nil
}

func (n Needs) addIn(resources map[schema.GroupKind]listwatch.Resource, namespaces []string) {
	for _, resource := range resources {
		for _, namespace := range namespaces {
			if query := (source.Query{Namespace: namespace}); resource.CheckScope(query) == nil {
				n.Add(query, resource.GroupResource())
			}
		}
	}
}

func (n Needs) addAnywhere(resources map[schema.GroupKind]listwatch.Resource, areNamespaced bool) {
	for _, resource := range resources {
		if resource.Namespaced == areNamespaced {
			n.Add(source.Query{}, resource.GroupResource())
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
	ctx context.Context, grant *definition.Grant, granted *config.GrantedResource, isForAll bool,
) (map[schema.GroupKind]listwatch.Resource, error) {
	served, err := l.Inspector.Resources(ctx, granted.Group)
	why := errNotServed
	if err != nil {
		why = cluster.Classify(err)
	}
	isNamespaced := len(granted.Namespaces) > 0
	for _, name := range granted.Kinds {
		kind := schema.GroupKind{Group: granted.Group, Kind: name}
		isServed := slices.ContainsFunc(slices.Collect(maps.Keys(served)), func(k schema.GroupKind) bool {
			return k.Kind == name || name == config.Wildcard
		})
		isWildcard := name == config.Wildcard || granted.Group == config.Wildcard
		switch {
		case isForAll && name == config.Wildcard && granted.Group != "" && granted.Group != config.Wildcard:
			// Such a group has no Secrets, and other clusters may have more of its kinds.
			all := kind.WithVersion("").GroupVersion().WithResource(rbacv1.ResourceAll)
			served = map[schema.GroupKind]listwatch.Resource{kind: {GroupVersionResource: all, Namespaced: isNamespaced}}
			return served, nil
		case isServed:
		case isForAll && isWildcard && err != nil:
			return nil, fmt.Errorf("grant %s: only a cluster can spell out the wildcard in %s: %w", grant.Name, kind, why)
		case isForAll && !isWildcard && missingFromBuiltInGroup(source.Kind{GroupKind: kind}):
			return nil, fmt.Errorf("grant %s: %s is no kind of Kubernetes", grant.Name, kind)
		case isWildcard || err == nil && !isForAll:
			l.Warn("%s of grant %s is left out: %v", kind, grant.Name, why)
		default:
			resource := l.guess(kind, why)
			resource.Namespaced = isNamespaced
			served[kind] = resource
		}
	}
	return served, nil
}

var errNotServed = errors.New("the cluster does not serve it")
