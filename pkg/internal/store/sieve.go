package store

import (
	"encoding/json"
	"hash/maphash"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// marks is a Bloom filter of an object's name and labels. Reading it touches none of the object's text.
type marks uint64

var markSeed = maphash.MakeSeed()

func markOf(text string) marks {
	hash := maphash.String(markSeed, text)
	return 1<<(hash%64) | 1<<(hash>>8%64) | 1<<(hash>>16%64)
}

func marksOf(key string, encoded encodedLabels) marks {
	_, name := SplitKey(key)
	all := markOf(name)
	for label := range strings.SplitSeq(string(encoded), ",") {
		all |= markOf(label)
	}
	return all
}

// sieve quickly rules out most objects that lack a value which a selector demands. It never rules out a match.
type sieve struct {
	marks marks
	texts []string // in the body
}

func (s *sieve) demandLabels(selector labels.Selector) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if value, exact := labels.NewSelector().Add(r).RequiresExactMatch(r.Key()); exact {
			s.marks |= markOf(encodeLabel(r.Key(), value))
		}
	}
}

func (s *sieve) demandFields(selector fields.Selector) {
	for _, r := range selector.Requirements() {
		switch {
		case r.Operator == selection.NotEquals || r.Value == "" || r.Field == "metadata.namespace":
		case r.Field == "metadata.name":
			s.marks |= markOf(r.Value)
		default:
			quoted, _ := json.Marshal(r.Value) // A string cannot fail.
			s.texts = append(s.texts, string(quoted[1:]))
		}
	}
}

func (s *sieve) passes(o *Object) bool {
	if o.marks&s.marks != s.marks {
		return false
	}
	for _, text := range s.texts {
		if !strings.Contains(o.body, text) {
			return false
		}
	}
	return true
}
