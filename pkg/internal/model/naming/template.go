// Package naming renders the names of mirrors from templates.
//
// Its rules keep one remote from taking over the mirror of another. Only $(name) can hold a dot, and two
// variables are separated by one, so different sources render different text. Sanitizing keeps different
// text different. And Conflicts finds the templates that could render the same text.
package naming

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Variable is a placeholder in a Template.
type Variable string

// The variables that a Template may use.
const (
	Cluster          Variable = "$(cluster)"
	ClusterNamespace Variable = "$(clusterNamespace)"
	SourceNamespace  Variable = "$(namespace)"
	SourceName       Variable = "$(name)"
)

var variables = []Variable{Cluster, ClusterNamespace, SourceNamespace, SourceName}

// Values holds what the variables stand for. All but SourceName are DNS labels, or empty if not known.
type Values struct {
	Cluster, ClusterNamespace, SourceNamespace, SourceName string
}

func (v Values) of(variable Variable) string {
	values := [...]string{v.Cluster, v.ClusterNamespace, v.SourceNamespace, v.SourceName}
	return values[slices.Index(variables, variable)]
}

// part is literal text, or else a variable.
type part struct {
	text     string
	variable Variable
}

// Template is the name or the namespace of an entry's mirrors.
type Template struct {
	parts []part
	// sanitize is nil for plain text, which is checked when it is parsed and then used as it is.
	sanitize func(string) string
	// isSelected is set for the namespace of an entry with a namespaceSelector. selected has those that match, in order,
	// unless it is nil.
	isSelected bool
	selected   []string
}

// AnySelected is the namespace of an entry with a namespaceSelector. Its text is no namespace, so it clashes only with
// itself.
var AnySelected = Template{parts: []part{{text: "."}}, isSelected: true}

// Selected is AnySelected once the namespaces are known. They must be in order.
func Selected(namespaces []string) Template {
	return Template{parts: AnySelected.parts, isSelected: true, selected: namespaces}
}

// ParseName parses the template of a name.
func ParseName(text string) (Template, error) { return parse(text, subdomain) }

// ParseNamespace parses the template of a namespace.
func ParseNamespace(text string) (Template, error) { return parse(text, label) }

func parse(text string, rules form) (Template, error) {
	var t Template
	var sample strings.Builder
	for rest := text; rest != ""; {
		literal, _, found := strings.Cut(rest, "$")
		t.parts = append(t.parts, part{text: literal})
		rest = rest[len(literal):]
		sample.WriteString(literal)
		if sample.Len() > rules.maxLength {
			return Template{}, errors.New(validation.MaxLenError(rules.maxLength))
		}
		if !found {
			break
		}
		i := slices.IndexFunc(variables, func(v Variable) bool { return strings.HasPrefix(rest, string(v)) })
		if i < 0 {
			return Template{}, fmt.Errorf("a variable must be written as one of %v", variables)
		}
		if t.sanitize != nil && !strings.Contains(literal, ".") {
			return Template{}, errors.New(rules.adjacentVariables)
		}
		t.parts = append(t.parts, part{variable: variables[i]})
		t.sanitize = rules.sanitize
		rest = rest[len(variables[i]):]
		sample.WriteByte('x')
	}
	if problems := rules.check(sample.String()); len(problems) > 0 {
		return Template{}, errors.New(strings.Join(problems, "; "))
	}
	return t, nil
}

func (t Template) uses(variable Variable) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.variable == variable })
}

func (t Template) bind(values Values) Template {
	bound := t
	bound.parts = slices.Clone(t.parts)
	for i, p := range bound.parts {
		if p.variable != "" && values.of(p.variable) != "" {
			bound.parts[i] = part{text: values.of(p.variable)}
		}
	}
	return bound
}

func (t Template) render(values Values) string {
	var text strings.Builder
	for _, p := range t.parts {
		text.WriteString(p.text)
		if p.variable != "" {
			text.WriteString(values.of(p.variable))
		}
	}
	if t.sanitize == nil {
		return text.String()
	}
	return t.sanitize(text.String())
}

func (t Template) couldRender(text string) bool {
	if t.isSelected {
		_, found := slices.BinarySearch(t.selected, text)
		return found || t.selected == nil
	}
	if !slices.ContainsFunc(t.parts, func(p part) bool { return p.variable != "" }) {
		return t.render(Values{}) == text
	}
	return looksSanitized(text) || strings.HasPrefix(text, t.parts[0].text) && overlap(t.glob(), text)
}

// Pattern is the namespace and name of an entry's mirrors.
type Pattern struct {
	Namespace, Name Template
}

// Templated reports whether the pattern was written with variables.
func (p Pattern) Templated() bool { return p.Namespace.sanitize != nil || p.Name.sanitize != nil }

// Uses reports whether the variable is still unbound in the pattern.
func (p Pattern) Uses(variable Variable) bool {
	return p.Namespace.uses(variable) || p.Name.uses(variable)
}

// Bind fills in the values that are not empty.
func (p Pattern) Bind(values Values) Pattern {
	return Pattern{p.Namespace.bind(values), p.Name.bind(values)}
}

// Size estimates the bytes that it takes to hold the pattern and to pass it to Conflicts.
func (p Pattern) Size() int64 {
	const patternBytes, partBytes = 256, 32
	size := int64(patternBytes)
	for _, parts := range [][]part{p.Namespace.parts, p.Name.parts} {
		for _, each := range parts {
			size += partBytes + int64(len(each.text))
		}
	}
	return size
}

// Keys yields the Key of each mirror that the values give: one, or one in each selected namespace.
func (p Pattern) Keys(values Values) iter.Seq[string] {
	return func(yield func(string) bool) {
		namespace, name := p.Render(values)
		if !p.Namespace.isSelected {
			yield(Key(namespace, name))
			return
		}
		for _, namespace := range p.Namespace.selected {
			if !yield(Key(namespace, name)) {
				return
			}
		}
	}
}

// Renders reports whether Keys has this one.
func (p Pattern) Renders(values Values, key string) bool {
	namespace, name := p.Render(values)
	if own := NameOf(key); p.Namespace.isSelected {
		return own.Name == name && p.Namespace.couldRender(own.Namespace)
	}
	return Key(namespace, name) == key
}

// Namespaces returns those that are selected, in order.
func (p Pattern) Namespaces() []string { return p.Namespace.selected }

// Copies returns how many Keys yields.
func (p Pattern) Copies() int64 { return max(int64(len(p.Namespace.selected)), 1) }

// IsOneKey reports whether the pattern was written with no variable and no selector.
func (p Pattern) IsOneKey() bool { return !p.Templated() && !p.Namespace.isSelected }

// Render returns a valid name, and a valid namespace unless that is selected. It needs a value for each variable that
// the pattern Uses.
func (p Pattern) Render(values Values) (namespace, name string) {
	return p.Namespace.render(values), p.Name.render(values)
}

// CouldRender reports whether any values might render this namespace and name. An empty one stands for any.
func (p Pattern) CouldRender(namespace, name string) bool {
	return (namespace == "" || p.Namespace.couldRender(namespace)) && (name == "" || p.Name.couldRender(name))
}
