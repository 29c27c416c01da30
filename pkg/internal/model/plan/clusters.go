package plan

import (
	"maps"
	"reflect"
	"slices"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

var errDeclarationUnknown = source.Fault{
	Reason: v1alpha1.ReasonDefinitionInvalid, Cause: "the configuration that declared it is rejected or missing",
}

// resolveClusters fills in Clusters, and returns them by precedence.
func (p *Plan) resolveClusters(previous *Plan) []*Cluster {
	for _, declared := range p.Input.Clusters {
		declared.keepUniqueName(previous)
		owner, loser := &declared, p.Clusters[declared.Name]
		if loser != nil {
			if before := previous.Clusters[declared.Name]; loser.likeness(before) >= owner.likeness(before) {
				owner, loser = loser, owner
			}
			p.addProblem(loser.Unit, "cluster %s is left out, because %s declared it first", loser.Name, owner.Unit)
		}
		p.Clusters[declared.Name] = owner
	}
	// Dropping a cluster that may still be wanted would report its mirrors as deleted.
	for name, before := range previous.Clusters {
		isUnknown := before.inherited != nil && p.mayBeUnknown(before.Unit)
		if rival := p.Clusters[name]; rival != nil && isUnknown && before.isConfigured() && rival.likeness(before) == 0 {
			p.addProblem(rival.Unit, "cluster %s is left out, because a rejected unit may have declared it first", name)
			delete(p.Clusters, name)
		}
		if p.Clusters[name] != nil || before.DeclaredBy == "" {
			continue
		}
		standIn := *before
		standIn.Access, standIn.Fault = nil, p.whyUndeclared(name)
		switch {
		case !before.isConfigured() && p.GapHiding(before.Secret.Namespace) != nil:
			p.Clusters[name] = &standIn
		case isUnknown:
			standIn.Fault = errDeclarationUnknown
			p.Clusters[name] = &standIn
		}
	}
	return slices.SortedFunc(maps.Values(p.Clusters), func(a, b *Cluster) int { return ByPrecedence(*a, *b) })
}

func (p *Plan) noteDepartures(previous *Plan) {
	const maxDeparted = 1000
	p.departed = map[string]map[string]string{}
	note := func(name string, own map[string]string) {
		if p.declaredLabels(name) == nil && own != nil && len(p.departed) < maxDeparted {
			p.departed[name] = own
		}
	}
	for name := range previous.Clusters {
		note(name, previous.declaredLabels(name))
	}
	for name, own := range previous.departed {
		note(name, own)
	}
}

// declaredLabels returns nil for a cluster that nothing declares.
func (p *Plan) declaredLabels(name string) map[string]string {
	if c := p.Clusters[name]; c != nil && c.DeclaredBy != "" {
		return labelset.Known(c.Labels)
	}
	return nil
}

// keepUniqueName keeps a discovered cluster from changing its name when the older Secret that had the plain one goes.
func (c *Cluster) keepUniqueName(previous *Plan) {
	if c.isConfigured() {
		return
	}
	shortName := naming.UniqueShortName(c.Values.Cluster, c.Secret.Name)
	if name := shortName + "." + c.Values.ClusterNamespace; previous.Clusters[name] != nil {
		c.Name, c.Values.Cluster = name, shortName
	}
}

// likeness is 2 if c is of the unit whose declaration was in use before, 1 if it only says the same, and otherwise 0.
func (c *Cluster) likeness(before *Cluster) int {
	if before == nil {
		return 0
	}
	if c.Unit == before.Unit {
		return 2
	}
	spec, earlier := c.Spec(), before.Spec()
	if spec.Server == "" || earlier.Server == "" { // The credentials could not be read.
		spec.Server = earlier.Server
	}
	if reflect.DeepEqual(spec, earlier) && maps.Equal(c.Labels, before.Labels) {
		return 1
	}
	return 0
}

// clusterNamed returns a stand-in for a cluster that nothing declares.
func (p *Plan) clusterNamed(name string) *Cluster {
	if p.Clusters[name] == nil {
		values, _ := config.DiscoveredValues(name)
		p.Clusters[name] = &Cluster{Name: name, Values: values, Fault: p.whyUndeclared(name)}
	}
	return p.Clusters[name]
}

func (p *Plan) whyUndeclared(name string) source.Fault {
	values, isDiscovered := config.DiscoveredValues(name)
	switch gap := p.GapHiding(values.ClusterNamespace); {
	case !isDiscovered:
		return source.Misconfigured("no such cluster is configured")
	case gap == nil:
		return source.Misconfigured("nothing that declares it has been discovered")
	case gap.Fault == source.NoAnswerYet:
		return gap.Fault
	default:
		return source.Misconfigured("discovery cannot read the host: %s", gap.Fault.Cause)
	}
}
