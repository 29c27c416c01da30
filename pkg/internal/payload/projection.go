package payload

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

var alwaysIncluded = []string{"/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"}

// Projection is a compiled v1alpha1.Projection. The nil Projection shows a Source's whole Document.
type Projection struct {
	include, exclude *pathSet
	require          []string
	readsIdentity    bool
	// hiddenByDefault is what is hidden without exclude naming it.
	hiddenByDefault *pathSet
}

var neverHeldPaths = newPathSet(neverHeld...)

// CompileForSecret is Compile, and also hides each annotation that include does not name.
// Many tools repeat a Secret's values there.
func CompileForSecret(spec *v1alpha1.Projection) *Projection {
	spec = cmp.Or(spec, &v1alpha1.Projection{})
	p := Compile(spec)
	p.hiddenByDefault = newPathSet(neverHeld...)
	for _, hidden := range []*pathSet{p.exclude, p.hiddenByDefault} {
		switch {
		case slices.Contains(spec.Include, annotationsPath):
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
		return nil
	}
	p := &Projection{require: spec.Require, hiddenByDefault: neverHeldPaths}
	if len(spec.Include) > 0 {
		p.include = newPathSet(slices.Concat(alwaysIncluded, spec.Include)...)
	}
	exclude := slices.Clone(spec.Exclude)
	for _, path := range identityPaths {
		included := anyWithin(spec.Include, path)
		if !included {
			exclude = append(exclude, path)
		}
		p.readsIdentity = p.readsIdentity || included || anyWithin(spec.Require, path)
	}
	p.exclude = newPathSet(exclude...)
	return p
}

// Apply returns what the projection shows of source, or else the first required pointer that source lacks.
func (p *Projection) Apply(source *Source) (shown Payload, missing string) {
	switch {
	case p == nil:
		return source.Document, ""
	case p.readsIdentity:
		return p.cut(source.withIdentity())
	default:
		return p.cut(View(source.Document.Text()))
	}
}

// Narrow applies the projection to what an earlier one left, for when the source cannot be read.
// It returns nothing where it cannot be sure to hide all that Apply would.
func (p *Projection) Narrow(shown Payload, earlier *v1alpha1.Projection) Payload {
	if earlier != nil && slices.ContainsFunc(slices.Concat(earlier.Include, earlier.Exclude), mayIndexArray) {
		return Payload{} // The elements may have moved, so an index no longer names the same one.
	}
	if p == nil {
		p = Compile(&v1alpha1.Projection{})
	}
	narrowed, _ := p.cut(View(shown.Text()))
	return narrowed
}

// Redact removes the annotations that Apply hides by default. It is for data that another process has projected,
// since an earlier release may have hidden fewer.
func (p *Projection) Redact(shown Payload) Payload {
	if !strings.Contains(shown.Text(), `"annotations":{`) {
		return shown
	}
	redaction := &Projection{exclude: neverHeldPaths}
	if p != nil {
		redaction.exclude = p.hiddenByDefault
	}
	redacted, _ := redaction.cut(View(shown.Text()))
	return redacted
}

func (p *Projection) cut(object []byte) (shown Payload, missing string) {
	t := borrowTree()
	defer trees.Put(t)
	root := t.parse(object)
	for _, pointer := range p.require {
		if !t.has(root, pointer) {
			return Payload{}, pointer
		}
	}
	t.out = t.out[:0]
	t.write(root, p.include, p.exclude)
	return New(t.out), ""
}

func mayIndexArray(pointer string) bool {
	for token := range jsontext.Pointer(pointer).Tokens() {
		if _, ok := arrayIndex(token); ok {
			return true
		}
	}
	return false
}
