package inputs

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

// namespace is what selectors need of one of the host's.
type namespace struct {
	labels        map[string]string
	isTerminating bool
}

// describeNamespaces watches them as soon as there is any grant, so that they are known when one gets a selector.
func (l *Loader) describeNamespaces(in *plan.Input) {
	l.namespaces.sweep()
	var hasGrant, hasSelector bool
	for _, unit := range in.Units {
		accepted := cmp.Or(unit.Accepted, &definition.Unit{})
		hasGrant = hasGrant || len(accepted.Grants) > 0
		hasSelector = hasSelector ||
			slices.ContainsFunc(accepted.Grants, func(g *definition.Grant) bool { return g.NamespaceSelector != nil }) ||
			slices.ContainsFunc(accepted.Definitions, func(d *definition.Definition) bool { return d.NamespaceSelector != nil })
	}
	if !hasGrant && !hasSelector {
		return
	}
	objects, state := l.host.list(source.Query{Kind: source.NewKind("v1", "Namespace")})
	if !state.EverListed() || !hasSelector {
		return
	}
	in.NamespaceLabels = make(map[string]map[string]string, len(objects))
	in.ClosedNamespaces = sets.New(l.options.OwnNamespaces...)
	for i := range objects {
		name, text := objects[i].Name.Name, objects[i].View.Data
		found := l.namespaces.get(text, func() namespace {
			metadata := decode[string](text)
			return namespace{labelset.Known(metadata.Labels), metadata.DeletionTimestamp != nil}
		})
		if in.NamespaceLabels[name] = found.labels; found.isTerminating {
			in.ClosedNamespaces.Insert(name)
		}
	}
}
