package store

import (
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// requirement is a Term that the stock selector cannot match. No index is kept, since the paths are the reader's to
// choose.
type requirement struct {
	Term
	inFields bool
	// path is the rest of a key of the content.
	path      string
	passes    func(text string) bool
	prefilter payload.Prefilter
}

// splitFields returns the terms that the stock selector can match, those of the content, and the rest.
func splitFields(selector fields.Selector) (stock fields.Selector, contents, others []requirement) {
	var kept []fields.Selector
	for _, r := range selector.Requirements() {
		t := TermOf(r)
		own := requirement{Term: t, passes: t.test()}
		if own.path, own.inFields = strings.CutPrefix(t.Key, FieldsPrefix); !own.inFields {
			own.path = strings.TrimPrefix(t.Key, DataPrefix)
		}
		switch {
		case t.IsOfContent():
			own.prefilter = payload.NewPrefilter(own.path, own.passes, t.neededText())
			contents = append(contents, own)
		case t.Operator == Equals:
			kept = append(kept, fields.OneTermEqualSelector(t.Key, t.Value))
		case t.Operator == NotEquals:
			kept = append(kept, fields.OneTermNotEqualSelector(t.Key, t.Value))
		default:
			others = append(others, own)
		}
	}
	return fields.AndSelectors(kept...), contents, others
}

// ContentPaths returns the keys of the terms that search by content.
func (s Selection) ContentPaths() (paths []string) {
	for i := range s.contents {
		paths = append(paths, s.contents[i].Key)
	}
	return paths
}

// DescribeMismatch says how an object fails the field selector. It shows a computed field, since those are short.
func (s Selection) DescribeMismatch(o *Object) string {
	const maxShown = 100
	for i := range s.contents {
		switch r := &s.contents[i]; {
		case r.matches(o):
		case r.inFields && o.fields.Value().At(r.path) != nil:
			value := o.fields.Value().At(r.path)
			return r.Key + " is " + text.Cut(string(value[:min(len(value), maxShown+1)]), maxShown)
		default:
			return r.Key + " does not match"
		}
	}
	return "it does not match the field selector"
}

func (r *requirement) documentOf(o *Object) payload.Payload {
	if r.inFields {
		return o.fields
	}
	return o.data
}

// matches takes what is missing for empty under = and !=, as selectors on built-in fields do.
func (r *requirement) matches(o *Object) bool {
	document, isNegated := r.documentOf(o), r.Operator == NotEquals
	if r.Value != "" && !r.prefilter.MayPass(document) {
		return isNegated
	}
	passed, found := document.Value().Any(r.path, r.passes)
	return (passed || !found && r.Value == "" && r.Operator != Contains) != isNegated
}

// matchesField is for a requirement that is not of the content.
func (r *requirement) matchesField(o *Object) bool {
	text := (*objectFields)(o).Get(r.Key)
	return text != "" && r.passes(text)
}
