package store

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"

	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// The beginnings of the field selectors that search by content.
const (
	FieldsPrefix = "status.fields."
	DataPrefix   = "status.data."
)

// contentRequirement is one such selector. No index is kept, since the paths are the reader's to choose.
type contentRequirement struct {
	inFields, isNegated bool
	path, value         string
	// encoded is the value as JSON spells it. Text without it cannot match, which is much quicker to see.
	encoded string
}

func splitFields(selector fields.Selector) (others fields.Selector, contents []contentRequirement) {
	others, _ = selector.Transform(func(field, value string) (string, string, error) {
		if strings.HasPrefix(field, FieldsPrefix) || strings.HasPrefix(field, DataPrefix) {
			return "", "", nil // This drops the term.
		}
		return field, value, nil
	})
	for _, r := range selector.Requirements() {
		path, inFields := strings.CutPrefix(r.Field, FieldsPrefix)
		if inData := strings.HasPrefix(path, DataPrefix); !inFields && !inData {
			continue
		} else if !inFields {
			path = path[len(DataPrefix):]
		}
		quoted, _ := json.Marshal(r.Value) // A string cannot fail.
		contents = append(contents,
			contentRequirement{inFields, r.Operator == selection.NotEquals, path, r.Value, string(quoted[1 : len(quoted)-1])})
	}
	return others, contents
}

func (r *contentRequirement) field() string {
	if r.inFields {
		return FieldsPrefix + r.path
	}
	return DataPrefix + r.path
}

// ContentPaths returns the keys of the terms that search by content.
func (s Selection) ContentPaths() (paths []string) {
	for i := range s.contents {
		paths = append(paths, s.contents[i].field())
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
			return r.field() + " is " + text.Cut(string(value[:min(len(value), maxShown+1)]), maxShown)
		default:
			return r.field() + " does not match"
		}
	}
	return "it does not match the field selector"
}

func (r *contentRequirement) documentOf(o *Object) payload.Payload {
	if r.inFields {
		return o.fields
	}
	return o.data
}

// matches takes what is missing for empty, as selectors on built-in fields do.
func (r *contentRequirement) matches(o *Object) bool {
	document := r.documentOf(o)
	if !strings.Contains(document.Text(), r.encoded) {
		return r.isNegated
	}
	equal, found := document.Value().Equals(r.path, r.value)
	return (equal || !found && r.value == "") != r.isNegated
}
