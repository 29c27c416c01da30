package store

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Selection is the set of objects that a list or watch asks for.
type Selection struct {
	scope  scope
	labels labels.Selector
	// selectsUnknown is set if labels has v1alpha1.SelectUnknown.
	selectsUnknown bool
	fields         fields.Selector
	// contents are the requirements on status.data and status.fields. others are those that fields cannot match either.
	contents, others []requirement
	// texts are values that fields demands. Most objects lack them, which is much quicker to see than their fields.
	texts []string
	// terms counts those of labels and fields.
	terms int
	job   *share.Job
}

// scope is the part of a Selection that a key alone decides. An empty member matches anything.
type scope struct{ namespace, name string }

// Select returns the Selection of the objects in namespace, or in all if it is empty, that match both selectors.
func Select(namespace string, byLabel labels.Selector, byField fields.Selector) Selection {
	s := Selection{scope: scope{namespace: namespace}}
	if byLabel != nil && !byLabel.Empty() {
		s.labels, s.selectsUnknown = byLabel, strings.Contains(byLabel.String(), v1alpha1.SelectUnknown)
		for _, term := range s.LabelTerms() {
			const valuesPerTerm = 32 // That many take about as long to compare as a label takes to find.
			s.terms += 1 + len(term.ValuesUnsorted())/valuesPerTerm
		}
	}
	if byField != nil && !byField.Empty() {
		s.fields, s.contents, s.others = splitFields(byField)
		s.texts, s.terms = demandedTexts(s.fields), s.terms+len(s.fields.Requirements())+len(s.others)
		s.scope.name, _ = byField.RequiresExactMatch("metadata.name")
		if namespace == "" {
			s.scope.namespace, _ = byField.RequiresExactMatch("metadata.namespace")
		}
	}
	return s
}

// Within returns a Selection that does its work in the turns of a job. Once that has failed, nothing matches.
func (s Selection) Within(job *share.Job) Selection {
	s.job = job
	return s
}

// Job returns that of Within, or nil.
func (s Selection) Job() *share.Job { return s.job }

func demandedTexts(selector fields.Selector) (texts []string) {
	for _, r := range selector.Requirements() {
		if r.Operator != selection.NotEquals && !strings.HasPrefix(r.Field, "metadata.") {
			// A value may be cut at its first quote, or at any other character that JSON escapes.
			plain := strings.IndexFunc(r.Value+`"`, func(c rune) bool {
				return c > '~' || c < ' ' || strings.ContainsRune(`"\<>&`, c)
			})
			texts = append(texts, r.Value[:plain])
		}
	}
	return texts
}

func (o *Object) lacks(text string) bool {
	return !strings.Contains(o.values, text) && !strings.Contains(o.key, text) && !strings.Contains(o.bodyTemplate(), text)
}

// Namespace returns the one namespace that the Selection is confined to, if there is one.
func (s Selection) Namespace() string { return s.scope.namespace }

// Name returns the one name that the Selection is confined to, if there is one.
func (s Selection) Name() string { return s.scope.name }

// Scope returns the Selection of the same range of keys, without the selectors.
func (s Selection) Scope() Selection { return Selection{scope: s.scope} }

// LabelTerms returns those of the label selector.
func (s Selection) LabelTerms() (terms labels.Requirements) {
	if s.labels != nil {
		terms, _ = s.labels.Requirements()
	}
	return terms
}

// WithUnknownLabels returns the Selection with the term v1alpha1.SelectUnknown.
func (s Selection) WithUnknownLabels() Selection {
	if term, _ := labels.ParseToRequirements(v1alpha1.SelectUnknown); s.labels != nil {
		s.labels, s.selectsUnknown = s.labels.Add(term...), true
	}
	return s
}

// Unfiltered reports whether the Selection has no selectors.
func (s Selection) Unfiltered() bool { return s.labels == nil && s.fields == nil }

// cannotJudge reports whether the object may match, and has lost the content that would say so.
func (s Selection) cannotJudge(o *Object) bool {
	return len(s.contents) > 0 && o.LacksContent() && s.Matches(o)
}

// Matches takes an object that is within the scope, or nil. One that has lost its data may match any content.
func (s Selection) Matches(o *Object) bool {
	if o == nil || s.terms > 0 && !s.job.WillRead(s.terms*(len(o.values)+len(o.template.Text()))) ||
		slices.ContainsFunc(s.texts, o.lacks) ||
		s.labels != nil && !s.labels.Matches((*objectLabels)(o)) && !s.mayMatchLabels(o) {
		return false
	}
	for i := 0; i < len(s.contents) && !o.lacksContent; i++ {
		if r := &s.contents[i]; !s.job.WillRead(len(r.documentOf(o).Text())) || !r.matches(o) {
			return false
		}
	}
	return (s.fields == nil || s.fields.Matches((*objectFields)(o))) &&
		!slices.ContainsFunc(s.others, func(r requirement) bool { return !r.matchesField(o) })
}

// mayMatchLabels decodes only the few objects that have no data.
func (s Selection) mayMatchLabels(o *Object) bool {
	return s.selectsUnknown && o.data.IsZero() &&
		source.MayMatch(s.labels, (*objectLabels)(o), o.Metadata().Annotations[v1alpha1.AnnotationUnknownLabels])
}

func (s scope) contains(key string) bool {
	namespace, name := naming.SplitKey(key)
	return (s.namespace == "" || s.namespace == namespace) && (s.name == "" || s.name == name)
}

// keyRange returns the keys that can be in the scope: from first up to, but not including, end.
func (s scope) keyRange() (first, end string) {
	switch {
	case s.namespace == "":
		return "", "\xff"
	case s.name == "":
		return s.namespace + "/", s.namespace + "0"
	default:
		key := naming.Key(s.namespace, s.name)
		return key, key + "\x00"
	}
}

// objectLabels reads labels from the template. Valid ones hold nothing that JSON escapes, so it is searched as it is.
type objectLabels Object

// text is `"k":"v","k":"v"`.
func (l *objectLabels) text() string {
	_, text, _ := strings.Cut((*Object)(l).metadataTemplate(), labelsOpening)
	return text[:max(strings.IndexByte(text, '}'), 0)]
}

func (l *objectLabels) all(yield func(key, value string) bool) {
	for label := range strings.SplitSeq(l.text(), ",") {
		key, value, found := strings.Cut(label, `":"`)
		if found && !yield(key[1:], (*Object)(l).valueOf(value[:len(value)-1])) {
			return
		}
	}
}

func (l *objectLabels) Lookup(key string) (string, bool) {
	text := l.text()
	for from := 1; from < len(text); from++ {
		at := strings.Index(text[from:], key)
		if at < 0 {
			break
		}
		from += at
		if rest, isKey := strings.CutPrefix(text[from+len(key):], `":"`); isKey && text[from-1] == '"' {
			return (*Object)(l).valueOf(rest[:strings.IndexByte(rest, '"')]), true
		}
	}
	return "", false
}

func (l *objectLabels) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l *objectLabels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// objectFields reads fields from the encoded object when asked. Few requests ask, so no index is kept.
type objectFields Object

func (f *objectFields) Has(path string) bool { return f.Get(path) != "" }

func (f *objectFields) Get(path string) (value string) {
	switch namespace, name := naming.SplitKey(f.key); path {
	case "metadata.namespace":
		return namespace
	case "metadata.name":
		return name
	}
	(*Object)(f).withText(func(text []byte) { value = stringAt(text, path) })
	return value
}

func stringAt(text []byte, path string) string {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), payload.Lenient)
	for name := range strings.SplitSeq(path, ".") {
		if !enterMember(decoder, name) {
			return ""
		}
	}
	value, _ := decoder.ReadToken()
	return value.String()
}

// enterMember moves the decoder from the start of an object to the value of its named member.
func enterMember(decoder *jsontext.Decoder, name string) bool {
	opening, _ := decoder.ReadToken()
	if opening.Kind() != '{' {
		return false
	}
	for decoder.PeekKind() == '"' {
		quoted, _ := decoder.ReadValue()
		if string(quoted[1:len(quoted)-1]) == name {
			return true
		}
		_ = decoder.SkipValue() // A failure ends the loop.
	}
	return false
}
