package store

import (
	"encoding/json"
	"hash/maphash"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// bloomFilter summarizes an object's name and labels. Reading it touches none of the object's text.
type bloomFilter uint64

var bloomSeed = maphash.MakeSeed()

func bloomBits(text string) bloomFilter {
	hash := maphash.String(bloomSeed, text)
	return 1<<(hash%64) | 1<<(hash>>8%64) | 1<<(hash>>16%64)
}

func newBloomFilter(key string, encoded encodedLabels) bloomFilter {
	_, name := SplitKey(key)
	all := bloomBits(name)
	for label := range strings.SplitSeq(string(encoded), ",") {
		all |= bloomBits(label)
	}
	return all
}

// prefilter quickly rules out most objects that lack a value which a selector requires.
// It never rules out a match.
type prefilter struct {
	bloom bloomFilter // bits that the object's filter must have
	texts []string    // substrings that the object's body must have
}

func (s *prefilter) requireLabels(selector labels.Selector) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if value, exact := labels.NewSelector().Add(r).RequiresExactMatch(r.Key()); exact {
			s.bloom |= bloomBits(encodeLabel(r.Key(), value))
		}
	}
}

func (s *prefilter) requireFields(selector fields.Selector) {
	for _, r := range selector.Requirements() {
		switch {
		case r.Operator == selection.NotEquals || r.Value == "" || r.Field == "metadata.namespace":
		case r.Field == "metadata.name":
			s.bloom |= bloomBits(r.Value)
		default:
			quoted, _ := json.Marshal(r.Value) // A string cannot fail.
			s.texts = append(s.texts, string(quoted[1:]))
		}
	}
}

func (s *prefilter) mayMatch(o *Object) bool {
	if o.bloom&s.bloom != s.bloom {
		return false
	}
	for _, text := range s.texts {
		if !strings.Contains(o.body, text) {
			return false
		}
	}
	return true
}
