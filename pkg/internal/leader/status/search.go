package status

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// searchWarnings says what a list that selects by content or by health may have missed.
func (s *Status) searchWarnings(selection store.Selection) (warnings []string) {
	terms, paths := selection.LabelTerms(), selection.ContentPaths()
	isOfHealth := func(term labels.Requirement) bool { return term.Key() == v1alpha1.LabelHealthy }
	if len(paths) == 0 && !slices.ContainsFunc(terms, isOfHealth) {
		return nil
	}
	p := s.currentPlan()
	groups := groupsIn(p, selection)
	clusters, entries := sets.KeySet(skippedBy(p, groups, selection)), sets.New[string]()
	groups = slices.DeleteFunc(groups, func(g *plan.Group) bool {
		return !s.findUnread(g, terms, clusters, entries)
	})
	if clusters.Len() > 0 {
		warnings = append(warnings,
			v1alpha1.WarningIncomplete+"the search has no live data from cluster "+text.Some(sets.List(clusters), maxNamesShown))
	}
	if entries.Len() > 0 {
		warnings = append(warnings,
			v1alpha1.WarningIncomplete+"the search has no live data from the entry "+text.Some(sets.List(entries),
				maxUnitsShown))
	}
	return append(warnings, unknownPaths(groups, paths)...)
}

// findUnread adds the clusters that the group has no live data from, or its entry if no cluster is the cause.
// It reports whether the terms may match any of the group's mirrors.
func (s *Status) findUnread(g *plan.Group, terms labels.Requirements, clusters, entries sets.Set[string]) bool {
	searched := sets.New[string]()
	for i := range g.Steps {
		step := &g.Steps[i]
		if fitOf(g.Definition, step.Cluster.Name, step.ClusterLabels, terms) == never {
			continue
		}
		searched.Insert(step.Cluster.Name)
		if fault, mayLackObjects := s.faultOf(step); fault != (source.Fault{}) || mayLackObjects {
			clusters.Insert(step.Cluster.Name)
		}
	}
	for _, verdict := range s.problemVerdicts(g) {
		switch {
		case verdict.Absent, source.IsAnswer(verdict.Reason):
		case searched.Has(verdict.Cluster):
			clusters.Insert(verdict.Cluster)
		case verdict.Cluster == "" && searched.Len() > 0:
			entries.Insert(g.ID())
		}
	}
	return searched.Len() > 0 || len(g.Steps) == 0
}

// unknownPaths has a Warning for each path of a field selector that none of the groups' mirrors can have.
func unknownPaths(groups []*plan.Group, paths []string) (warnings []string) {
	for _, path := range paths {
		if !slices.ContainsFunc(groups, func(g *plan.Group) bool { return mayHave(g, path) }) {
			const maxShown = 100
			warnings = append(warnings, "no entry here has "+strconv.QuoteToASCII(path[:min(len(path), maxShown)]))
		}
	}
	return warnings
}

func isWithin(path, outer string) bool { return strings.HasPrefix(path+".", outer+".") }

func mayHave(g *plan.Group, path string) bool {
	if field, isField := strings.CutPrefix(path, store.FieldsPrefix); isField {
		for name := range g.Fields {
			if isWithin(field, name) {
				return true
			}
		}
		return false
	}
	path = strings.TrimPrefix(path, store.DataPrefix)
	if g.Merge != "" {
		inItem, isOfObject := strings.CutPrefix(path, "items.object.")
		if !isOfObject {
			return isWithin(path, "items")
		}
		path = inItem
	}
	if g.Projection == nil || len(g.Projection.Include) == 0 {
		return true
	}
	return slices.ContainsFunc(slices.Concat(g.Projection.Include, alwaysIncluded), func(pointer string) bool {
		included := dottedStart(pointer)
		return included == "" || isWithin(path, included) || isWithin(included, path)
	})
}

var (
	alwaysIncluded = []string{"/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"}
	unescaped      = strings.NewReplacer("~1", "/", "~0", "~")
)

// dottedStart returns a JSON Pointer as a selector's path, up to the first step that may be an array's element.
func dottedStart(pointer string) string {
	steps := strings.Split(pointer, "/")[1:]
	if at := slices.IndexFunc(steps, func(step string) bool { return strings.Trim(step, "*0123456789") == "" }); at >= 0 {
		steps = steps[:at]
	}
	return unescaped.Replace(strings.Join(steps, "."))
}
