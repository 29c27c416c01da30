package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/internal/model/naming"
)

// place is where a cluster or an entry is declared.
type place struct {
	doc   *document
	list  string
	index int
}

func (p place) path() *field.Path { return field.NewPath(p.list).Index(p.index) }

func (p place) String() string {
	line := 0 // It stays unknown in a list that an alias brings in.
	if lines := p.doc.entryLines[p.list]; p.index < len(lines) {
		line = lines[p.index]
	}
	return fmt.Sprintf("%s (%s)", p.path(), p.doc.file.locate(line))
}

func (p place) duplicateOf(first place, name string) {
	err := field.Duplicate(p.path().Child("name"), name)
	err.Detail = "first declared at " + first.String()
	p.doc.report(err)
}

func (p place) forbidName(problem string) {
	p.doc.report(field.Forbidden(p.path().Child("name"), problem))
}

// validator checks what holds between entries, across all documents.
type validator struct {
	clusters, grants map[string]place
	discovers        bool
	// complete is false if a file could not be read, which may be the one that declares a cluster.
	complete bool
	// alone is true if other units may declare clusters.
	alone bool

	names naming.Claims[place]
	// patternBytesLeft limits the patterns, of which an entry has one for each cluster that it lists.
	patternBytesLeft int64
}

func newValidator(maxBytes int64, complete, alone bool) *validator {
	return &validator{
		clusters:         map[string]place{},
		grants:           map[string]place{},
		complete:         complete,
		alone:            alone,
		patternBytesLeft: maxMemoryPerByte * min(max(maxBytes, DefaultMaxBytes), math.MaxInt64/maxMemoryPerByte),
	}
}

func (v *validator) validate(documents []*document) {
	for _, doc := range documents {
		v.checkClusters(doc)
	}
	for _, doc := range documents {
		for i := 0; i < len(doc.Grants) && !doc.file.full(); i++ {
			v.checkGrant(&doc.Grants[i], place{doc, "grants", i})
		}
		for i := 0; i < len(doc.Mirrors) && !doc.file.full(); i++ {
			v.checkEntry(&doc.Mirrors[i], place{doc, "mirrors", i})
		}
	}
	v.checkTemplatesAreDisjoint()
}

func (v *validator) checkClusters(doc *document) {
	for i := 0; i < len(doc.Clusters) && !doc.file.full(); i++ {
		cluster, at := &doc.Clusters[i], place{doc, "clusters", i}
		doc.report(checkCluster(cluster, at.path(), doc.file.Directory)...)
		if first, taken := v.clusters[cluster.Name]; taken && cluster.Name != "" {
			at.duplicateOf(first, cluster.Name)
		} else {
			v.clusters[cluster.Name] = at
		}
	}
	for i := 0; i < len(doc.ClusterDiscovery) && !doc.file.full(); i++ {
		doc.report(checkDiscovery(&doc.ClusterDiscovery[i], field.NewPath("clusterDiscovery").Index(i))...)
		v.discovers = true
	}
	if doc.file.full() {
		v.complete = false
	}
}

func (v *validator) checkEntry(m *Mirror, at place) {
	path := at.path()
	at.doc.report(checkMirror(m, path)...)
	nameErrs := checkNames(m, path)
	at.doc.report(nameErrs...)
	pattern := m.Pattern()
	clusterValues := v.checkListedClusters(m, pattern, at)

	switch {
	case len(nameErrs) > 0:
	case pattern.Uses(naming.Cluster) || pattern.Uses(naming.ClusterNamespace):
		for i := 0; i < len(clusterValues) && v.patternBytesLeft >= 0; i++ {
			v.addPattern(pattern.Bind(clusterValues[i]), at)
		}
	case pattern.Templated():
		v.addPattern(pattern, at)
	default:
		if first, taken := v.names.ClaimName(m.NameClaim(), at); taken {
			at.duplicateOf(first, m.NameClaim())
		}
	}
}

// checkListedClusters returns what the cluster variables stand for on each cluster. A selector leaves them open.
func (v *validator) checkListedClusters(m *Mirror, pattern naming.Pattern, at place) []naming.Values {
	all := make([]naming.Values, 0, len(m.Clusters))
	if m.ClusterSelector != nil {
		all = append(all, naming.Values{})
	}
	needsNamespace := pattern.Uses(naming.ClusterNamespace)
	for i := 0; i < len(m.Clusters) && !at.doc.file.full(); i++ {
		name := m.Clusters[i].Name
		values, problem := v.valuesOf(name, needsNamespace)
		if problem != "" {
			at.doc.report(field.Invalid(at.path().Child("clusters").Index(i), name, problem))
		} else {
			all = append(all, values)
		}
	}
	return all
}

func (v *validator) addPattern(pattern naming.Pattern, at place) {
	if v.patternBytesLeft < 0 {
		return
	}
	v.patternBytesLeft -= pattern.Size()
	if v.patternBytesLeft < 0 {
		at.forbidName("there are too many templates, counting one for each cluster that an entry lists; " +
			"use a clusterSelector, or raise --max-config-bytes")
		return
	}
	v.names.ClaimTemplates(at, pattern)
}

func (v *validator) valuesOf(name string, needsNamespace bool) (values naming.Values, problem string) {
	if at, declared := v.clusters[name]; declared {
		values = at.doc.Clusters[at.index].Values()
		if needsNamespace && values.ClusterNamespace == "" {
			return values, "this cluster has no Secret, so $(clusterNamespace) has no value for it"
		}
		return values, ""
	}
	values, qualified := DiscoveredValues(name)
	problems := clusterNameProblems(name)
	switch {
	case problems == nil && (v.alone || v.discovers && qualified), !v.complete:
		return values, ""
	case v.alone:
		return values, problems[0]
	case v.discovers:
		return values, "no such cluster is configured, and a discovered one is written <name>.<its Secret's namespace>"
	case len(v.clusters) > 0 && len(v.clusters) <= 10:
		var names []string
		for _, declared := range slices.Sorted(maps.Keys(v.clusters)) {
			names = append(names, shorten(declared))
		}
		return values, "no such cluster is configured; there are " + strings.Join(names, ", ")
	default:
		return values, "no such cluster is configured"
	}
}

func clusterNameProblems(name string) []string {
	values, qualified := DiscoveredValues(name)
	isLabel := func(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }
	return problemIf(!isLabel(values.Cluster) || qualified && !isLabel(values.ClusterNamespace),
		"must be a DNS label, or <name>.<its Secret's namespace> for a discovered cluster")
}

func (v *validator) checkTemplatesAreDisjoint() {
	// Where n entries all conflict, there are n² pairs to find.
	const maxConflicts = 10000
	const cure = "give each a literal prefix or suffix of its own"
	reported := map[place]bool{}
	found := 0
	last, gaveUp := v.names.Clashes(naming.MaxSteps, func(first, second place) bool {
		if !reported[second] {
			reported[second] = true
			second.forbidName("could render the same name as " + first.String() + "; " + cure)
		}
		found++
		return found < maxConflicts
	})
	if gaveUp {
		last.forbidName("too many templates start and end alike to check that their names differ; " + cure)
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

func checkEach(path *field.Path, values []string, problemsOf func(string) []string) field.ErrorList {
	return checkAll(values, func(i int, value string) field.ErrorList {
		return checkRequired(path.Index(i), value, problemsOf)
	})
}

// checkAll checks the items until it has more errors than are shown.
func checkAll[T any](items []T, check func(int, T) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	for i := 0; i < len(items) && len(errs) <= maxErrorsPerFile; i++ {
		errs = append(errs, check(i, items[i])...)
	}
	return errs
}

// checkPairs gives one of apimachinery's validators a map in pieces, since they find any number of errors.
func checkPairs(
	pairs map[string]string, path *field.Path, check func(map[string]string, *field.Path) field.ErrorList,
) field.ErrorList {
	if len(pairs) <= maxErrorsPerFile {
		return check(pairs, path)
	}
	return checkAll(slices.Sorted(maps.Keys(pairs)), func(_ int, key string) field.ErrorList {
		return check(map[string]string{key: pairs[key]}, path)
	})
}

func problemIf(wrong bool, problem string) []string {
	if wrong {
		return []string{problem}
	}
	return nil
}
