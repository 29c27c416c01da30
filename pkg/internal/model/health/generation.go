package health

import (
	"bytes"
	"strings"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

const (
	observedMember = `"observedGeneration":`
	// maxSearchedDepth bounds the work. An old generation below it counts, whichever part names it.
	maxSearchedDepth = 32
)

// IsUnobserved reports whether the status is known to be about another spec. check is the expression, if any.
func (s *Source) IsUnobserved(check string) bool {
	generation, found := number(s.metadata.At("generation"))
	if !found {
		return false
	}
	// These kinds always name one.
	if (s.group == "apps" && s.kind != "ControllerRevision" || s.group == "policy" ||
		s.group == "" && s.kind == "ReplicationController") && s.status.At("observedGeneration") == nil {
		return true
	}
	search := generationSearch{generation, check}
	if s.group == v1alpha1.GroupName { // The rest of its status is another object's.
		return search.inConditions(s.status.At("conditions"))
	}
	return search.in(s.status, 0)
}

type generationSearch struct {
	current int64
	check   string
}

// isOther is false for the hash that a few controllers put there.
func (g generationSearch) isOther(observed payload.Value) bool {
	return numberOr(observed, g.current) != g.current
}

// mentionsOther searches the text, which is much quicker than a walk.
func (g generationSearch) mentionsOther(text []byte) bool {
	for {
		_, after, found := bytes.Cut(text, []byte(observedMember))
		if !found {
			return false
		}
		const maxNumberLength = 24
		head := after[:min(len(after), maxNumberLength)]
		if end := bytes.IndexAny(head, ",}"); end > 0 && g.isOther(head[:end]) {
			return true
		}
		text = after
	}
}

func (g generationSearch) in(part payload.Value, depth int) bool {
	if kind := part.Kind(); kind != '{' && kind != '[' || !g.mentionsOther(part) || depth > 0 && isOtherObject(part) {
		return false
	}
	for name, value := range part.Children() {
		switch {
		case depth == maxSearchedDepth, string(name) == "observedGeneration" && g.isOther(value):
			return true
		case string(name) == "conditions":
			if g.inConditions(value) {
				return true
			}
		case isAboutPresent(wordsOf(string(name))) && g.in(value, depth+1):
			return true
		}
	}
	return false
}

// inConditions lets a condition that does not decide the health be left from an earlier spec, beside a current one.
func (g generationSearch) inConditions(list payload.Value) bool {
	hasOld, hasCurrent := false, false
	for c := range eachCondition(list) {
		observed := c.object.At("observedGeneration")
		if g.isOther(observed) && g.decides(c) {
			return true
		}
		hasOld, hasCurrent = hasOld || g.isOther(observed), hasCurrent || observed != nil && !g.isOther(observed)
	}
	return hasOld && !hasCurrent
}

func (g generationSearch) decides(c condition) bool {
	if g.check == "" {
		return conditionSign(c) != Verdict{} || c.kind == "ResolvedRefs"
	}
	return c.kind == "Ready" || strings.Contains(g.check, "'"+c.kind+"'") || strings.Contains(g.check, `"`+c.kind+`"`)
}
