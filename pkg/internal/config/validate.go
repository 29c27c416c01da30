package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/internal/naming"
)

// place is where something is declared.
type place struct {
	doc  *document
	path *field.Path
}

func (p place) String() string { return fmt.Sprintf("%s (%s)", p.path, p.doc.locate(p.path.String())) }

func (p place) duplicateOf(first place, name string) {
	err := field.Duplicate(p.path.Child("name"), name)
	err.Detail = "first declared at " + first.String()
	p.doc.report(err)
}

// validator checks what holds between entries, across all documents.
type validator struct {
	clusters  map[string]*Cluster
	discovers bool
	// complete is false if a file could not be read, which may be the one that declares a cluster.
	complete bool
	// alone is true if other units may declare clusters.
	alone bool

	literalNames map[string]place
	patterns     []naming.Pattern
	patternOwner []place
}

func validate(documents []*document, complete, alone bool) {
	v := validator{clusters: map[string]*Cluster{}, complete: complete, alone: alone, literalNames: map[string]place{}}
	clusterPlaces := map[string]place{}
	for _, doc := range documents {
		doc.report(checkConstant(field.NewPath("apiVersion"), doc.APIVersion, APIVersion)...)
		doc.report(checkConstant(field.NewPath("kind"), doc.Kind, Kind)...)
		for i := range doc.Clusters {
			cluster, at := &doc.Clusters[i], place{doc, field.NewPath("clusters").Index(i)}
			doc.report(checkCluster(cluster, at.path, doc.file.Directory)...)
			if first, taken := clusterPlaces[cluster.Name]; taken && cluster.Name != "" {
				at.duplicateOf(first, cluster.Name)
			} else {
				clusterPlaces[cluster.Name], v.clusters[cluster.Name] = at, cluster
			}
		}
		for i := range doc.ClusterDiscovery {
			doc.report(checkDiscovery(&doc.ClusterDiscovery[i], field.NewPath("clusterDiscovery").Index(i))...)
			v.discovers = true
		}
	}
	for _, doc := range documents {
		for i := range doc.Mirrors {
			v.checkEntry(&doc.Mirrors[i], place{doc, field.NewPath("mirrors").Index(i)})
		}
	}
	v.checkTemplatesAreDisjoint()
}

func (v *validator) checkEntry(m *Mirror, at place) {
	if p := m.Projection; p != nil && p.Include != nil && len(p.Include) == 0 {
		at.doc.report(field.Required(at.path.Child("projection", "include"), "list some paths, or remove include to show everything"))
	}
	m.omitDefaults()
	at.doc.report(checkMirror(m, at.path)...)
	nameErrs := checkNames(m, at.path)
	at.doc.report(nameErrs...)
	pattern := m.Pattern()

	// Each cluster that is listed gives the cluster variables one value. A selector leaves them open.
	var rendered []naming.Values
	if m.ClusterSelector != nil {
		rendered = append(rendered, naming.Values{})
	}
	for i, ref := range m.Clusters {
		values, problem := v.valuesOf(ref.Name, pattern)
		if problem != "" {
			at.doc.report(field.Invalid(at.path.Child("clusters").Index(i), ref.Name, problem))
		} else {
			rendered = append(rendered, values)
		}
	}

	switch {
	case len(nameErrs) > 0:
	case pattern.Templated():
		if !pattern.Uses(naming.Cluster) && !pattern.Uses(naming.ClusterNamespace) {
			rendered = []naming.Values{{}}
		}
		for _, values := range rendered {
			v.patterns, v.patternOwner = append(v.patterns, pattern.Bind(values)), append(v.patternOwner, at)
		}
	default:
		if first, taken := v.literalNames[m.ID()]; taken {
			at.duplicateOf(first, m.ID())
		} else {
			v.literalNames[m.ID()] = at
		}
	}
}

func (v *validator) valuesOf(name string, pattern naming.Pattern) (values naming.Values, problem string) {
	if cluster := v.clusters[name]; cluster != nil {
		if values = cluster.Values(); values.ClusterNamespace == "" && pattern.Uses(naming.ClusterNamespace) {
			return values, "this cluster has no Secret, so $(clusterNamespace) has no value for it"
		}
		return values, ""
	}
	values, qualified := DiscoveredValues(name)
	isLabel := func(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }
	wellFormed := isLabel(values.Cluster) && (!qualified || isLabel(values.ClusterNamespace))
	switch {
	case wellFormed && (v.alone || v.discovers && qualified), !v.complete:
		return values, ""
	case v.alone:
		return values, "must be a DNS label, or <name>.<its Secret's namespace> for a discovered cluster"
	case v.discovers:
		return values, "no such cluster is configured, and a discovered one is written <name>.<its Secret's namespace>"
	case len(v.clusters) > 0 && len(v.clusters) <= 10:
		return values, "no such cluster is configured; there are " + strings.Join(slices.Sorted(maps.Keys(v.clusters)), ", ")
	default:
		return values, "no such cluster is configured"
	}
}

func (v *validator) checkTemplatesAreDisjoint() {
	// Where n entries all conflict, there are n² pairs to find.
	const maxConflicts = 10000
	reported, found := map[place]bool{}, 0
	for i, j := range naming.Conflicts(v.patterns) {
		first, second := v.patternOwner[i], v.patternOwner[j]
		if first == second {
			continue
		}
		if !reported[second] {
			reported[second] = true
			second.doc.report(field.Forbidden(second.path.Child("name"),
				"could render the same name as "+first.String()+"; give each a literal prefix or suffix of its own"))
		}
		if found++; found == maxConflicts {
			return
		}
	}
}

func checkConstant(path *field.Path, value, want string) field.ErrorList {
	switch value {
	case want:
		return nil
	case "":
		return field.ErrorList{field.Required(path, fmt.Sprintf("must be %q", want))}
	default:
		return field.ErrorList{field.NotSupported(path, value, []string{want})}
	}
}

// checkRequired checks text with one of apimachinery's validators.
func checkRequired(path *field.Path, value string, problemsOf func(string) []string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	if problems := problemsOf(value); len(problems) > 0 {
		return field.ErrorList{field.Invalid(path, value, strings.Join(problems, "; "))}
	}
	return nil
}

func checkOptional(path *field.Path, value string, problemsOf func(string) []string) field.ErrorList {
	if value == "" {
		return nil
	}
	return checkRequired(path, value, problemsOf)
}

func checkEach(path *field.Path, values []string, problemsOf func(string) []string) (errs field.ErrorList) {
	for i, value := range values {
		errs = append(errs, checkRequired(path.Index(i), value, problemsOf)...)
	}
	return errs
}

func problemIf(wrong bool, problem string) []string {
	if wrong {
		return []string{problem}
	}
	return nil
}
