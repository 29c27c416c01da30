// Package health says whether a source object has done what its spec asks. That takes a positive sign and no negative
// one. A Verdict shows only counts and one word of the source, so that it gives away little that a projection hides.
package health

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// Verdict is the reason and the message of a Healthy condition. The zero Verdict stands for no sign.
type Verdict struct{ Reason, Message string }

var (
	healthy     = Verdict{Reason: v1alpha1.ReasonHealthy}
	terminating = Verdict{v1alpha1.ReasonTerminating, "the source is being deleted"}
	noRule      = Verdict{
		v1alpha1.ReasonNoHealthRule, "the source's status gives no sign of its health; set healthCheck.expression",
	}
	// Unobserved is the Verdict on a source for which IsUnobserved holds.
	Unobserved = Verdict{v1alpha1.ReasonGenerationNotObserved, "the source's status is not about its current spec"}
)

// falseReasons are those of a False condition, from the mildest to the worst.
var falseReasons = []string{
	v1alpha1.ReasonGenerationNotObserved, v1alpha1.ReasonInProgress, v1alpha1.ReasonFieldMissing,
	v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonScopeMismatch, v1alpha1.ReasonTerminating, v1alpha1.ReasonUnhealthy,
	v1alpha1.ReasonFailed,
}

// StatusOf returns the status of a Healthy condition with this reason.
func StatusOf(reason string) metav1.ConditionStatus {
	switch {
	case reason == v1alpha1.ReasonHealthy:
		return metav1.ConditionTrue
	case slices.Contains(falseReasons, reason):
		return metav1.ConditionFalse
	default:
		return metav1.ConditionUnknown
	}
}

// Severity is higher for a worse reason. One that is False is worse than one that is Unknown.
func Severity(reason string) int {
	switch reason {
	case "":
		return 0
	case v1alpha1.ReasonHealthy:
		return 1
	case v1alpha1.ReasonNoHealthRule:
		return 2
	default:
		return 4 + slices.Index(falseReasons, reason)
	}
}

// worst returns the first of the worst verdicts.
func worst(verdicts ...Verdict) Verdict {
	return slices.MaxFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(Severity(a.Reason), Severity(b.Reason)) })
}

// Source is the parts of an object that its health depends on.
type Source struct {
	group, kind            string
	metadata, spec, status payload.Value
}

// Read finds those parts.
func Read(object payload.Value) *Source {
	s := &Source{}
	for name, value := range object.Children() {
		switch string(name) {
		case "apiVersion":
			if group, _, found := strings.Cut(value.Text(), "/"); found {
				s.group = group
			}
		case "kind":
			s.kind = value.Text()
		case "metadata":
			s.metadata = value
		case "spec":
			s.spec = value
		case "status":
			s.status = value
		}
	}
	return s
}

// Verdict applies the rule for the source's kind, or else the conventions.
func (s *Source) Verdict() Verdict {
	if s.metadata.At("deletionTimestamp").Kind() == '"' {
		return terminating
	}
	if s.IsUnobserved("") {
		return Unobserved
	}
	if rule, found := s.rule(); found {
		return rule.judge(s)
	}
	return cmp.Or(s.conventions(maxDepth), noRule)
}

// because has the source's word as its message if that is a plain word, and otherwise the text.
func because(reason, word, text string) Verdict {
	if isWord(word) {
		return Verdict{reason, word}
	}
	return Verdict{reason, text}
}

// WordOf returns the source's word in the message of a Healthy condition, or "". A merge's message has the place
// before it, and other clusters after it.
func WordOf(message string) string {
	message, _, _ = strings.Cut(message, ";")
	if word := message[strings.LastIndex(message, " ")+1:]; isWord(word) && strings.HasSuffix(": "+message, ": "+word) {
		return word
	}
	return ""
}

func inProgress(text string) Verdict { return Verdict{v1alpha1.ReasonInProgress, text} }

// short gives no sign if there are enough.
func short(have, want int64, what string) Verdict {
	if have >= want {
		return Verdict{}
	}
	return inProgress(strconv.FormatInt(have, 10) + " of " + strconv.FormatInt(want, 10) + " " + what)
}

// number reads a whole number, which some controllers quote.
func number(value payload.Value) (int64, bool) {
	if len(value) == 0 {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.Trim(string(value), `"`), 10, 64)
	return n, err == nil
}

func numberOr(value payload.Value, missing int64) int64 {
	if n, found := number(value); found {
		return n
	}
	return missing
}

func length(list payload.Value) (elements int64) {
	for range list.Children() {
		elements++
	}
	return elements
}
