package payload

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

var (
	alwaysIncluded = []string{"/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"}
	// identityPaths differ between equal objects on two clusters.
	identityPaths = []string{
		"/metadata/creationTimestamp", "/metadata/generation", "/metadata/ownerReferences", "/metadata/uid",
	}
	wholeObject = compile(&v1alpha1.Projection{})
)

// Projection is a compiled v1alpha1.Projection.
type Projection struct {
	include, exclude *pathSet
	require          []string
	// included has the tokens of each pointer of include. hasIndex is set if a pointer could name an element.
	included [][]string
	hasIndex bool
	// hiddenByDefault is what is hidden without exclude naming it.
	hiddenByDefault *pathSet
}

// CompileForSecret is Compile, and also hides each annotation that include does not name.
// Many tools repeat a Secret's values there.
func CompileForSecret(spec *v1alpha1.Projection) *Projection {
	spec = cmp.Or(spec, &v1alpha1.Projection{})
	p := compile(spec)
	p.hiddenByDefault = newPathSet(neverHeld...)
	for _, hidden := range []*pathSet{p.exclude, p.hiddenByDefault} {
		switch {
		case slices.Contains(spec.Include, annotationsPath), slices.Contains(spec.Include, annotationsPath+"/"+wildcard):
		case anyWithin(spec.Include, annotationsPath):
			hidden.at(annotationsPath).others = &pathSet{whole: true}
			for _, pointer := range spec.Include {
				if within(pointer, annotationsPath) {
					hidden.at(pointer) // A node of its own takes it out of the others.
				}
			}
		default:
			hidden.at(annotationsPath).whole = true
		}
	}
	return p
}

// Compile prepares a projection whose pointers are valid.
func Compile(spec *v1alpha1.Projection) *Projection {
	if spec == nil {
		return wholeObject
	}
	return compile(spec)
}

func compile(spec *v1alpha1.Projection) *Projection {
	p := &Projection{require: spec.Require, hiddenByDefault: neverHeldPaths}
	if len(spec.Include) > 0 {
		p.include = newPathSet(slices.Concat(alwaysIncluded, spec.Include)...)
	}
	for _, pointer := range spec.Include {
		p.included = append(p.included, slices.Collect(jsontext.Pointer(pointer).Tokens()))
	}
	p.hasIndex = slices.ContainsFunc(slices.Concat(spec.Include, spec.Exclude), mayIndexArray)
	exclude := slices.Clone(spec.Exclude)
	for _, path := range identityPaths {
		if !anyWithin(spec.Include, path) {
			exclude = append(exclude, path)
		}
	}
	p.exclude = newPathSet(exclude...)
	return p
}

// Apply returns what the projection shows of an object, or else the first required pointer that the object lacks.
func (p *Projection) Apply(object *Object) (shown Payload, missing string) { return p.cut(object.text) }

// Narrow applies the projection to what an earlier one left, for when the source cannot be read.
// It returns nothing where it cannot be sure to hide all that Apply would.
func (p *Projection) Narrow(shown Payload, earlier *v1alpha1.Projection) Payload {
	if !p.CanNarrow(earlier) {
		return Payload{}
	}
	narrowed, _ := p.cut(Bytes(shown.Text()))
	return narrowed
}

// CanNarrow is false if elements may have moved, so that an index no longer names the same one.
func (p *Projection) CanNarrow(earlier *v1alpha1.Projection) bool {
	movesElements := func(pointer string) bool {
		return mayIndexArray(pointer) || p.hasIndex && strings.Contains(pointer, wildcard)
	}
	return earlier == nil || !slices.ContainsFunc(slices.Concat(earlier.Include, earlier.Exclude), movesElements)
}

// Shows reports whether a string under these two names would be kept.
func (p *Projection) Shows(outer, inner string) bool {
	sample, _ := json.Marshal(map[string]map[string]string{outer: {inner: ""}}) // Strings cannot fail.
	shown, _ := appendFiltered(nil, sample, p.include, p.exclude)
	return Value(shown).At(outer, inner) != nil
}

// Unmatched returns the numbers of the pointers of include that name nothing in the object.
func (p *Projection) Unmatched(object *Object) (numbers []int) {
	for i, tokens := range p.included {
		if !object.text.hasAny(tokens) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// Redact removes the annotations that Apply hides by default. It is for data that another process has projected,
// since an earlier release may have hidden fewer.
func (p *Projection) Redact(shown Payload) Payload {
	if !strings.Contains(shown.Text(), `"annotations":{`) {
		return shown
	}
	redaction := &Projection{exclude: p.hiddenByDefault}
	redacted, _ := redaction.cut(Bytes(shown.Text()))
	return redacted
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (p *Projection) cut(object Value) (shown Payload, missing string) {
	for _, pointer := range p.require {
		if !object.has(pointer) {
			return Payload{}, pointer
		}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer, _ = appendFiltered((*buffer)[:0], object, p.include, p.exclude)
	return New(*buffer), ""
}

func mayIndexArray(pointer string) bool {
	for token := range jsontext.Pointer(pointer).Tokens() {
		if _, ok := arrayIndex(token); ok {
			return true
		}
	}
	return false
}
