package health

import (
	"cmp"
	"strings"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// rule says what a kind needs. The negative signs of the conventions count as well, at the top of its status.
// A rule that needs no condition takes its positive sign from them too.
type rule struct {
	// needs has the conditions that must be True, separated by spaces. Of "A|B", the first that is there counts.
	needs string
	// ofEach is a list in the status. If it is set, there must be an element, and each has the needs.
	ofEach string
	// isPassive is set for a kind that only has to exist.
	isPassive bool
	// also gives one more sign.
	also func(*Source) Verdict
	// only takes the place of all the above.
	only func(*Source) Verdict
}

var passive = rule{isPassive: true}

// rules is by group, and then by kind. A group "*.a" is any that ends in ".a", and the kind "*" is any other.
type rules map[string]map[string]rule

func (r rules) find(group, kind string) (found rule, ok bool) {
	for rest, more := group, true; more && !ok; group = "*." + rest {
		if found, ok = r[group][kind]; !ok {
			found, ok = r[group]["*"]
		}
		_, rest, more = strings.Cut(rest, ".")
	}
	return found, ok
}

func (s *Source) rule() (rule, bool) {
	if found, ok := builtIn[s.group][s.kind]; ok {
		return found, true
	}
	if isBuiltIn(s.group, s.kind) {
		return passive, true
	}
	if found, ok := wellKnown.find(s.group, s.kind); ok {
		return found, true
	}
	// Crossplane's composites are in their authors' groups. They are Synced long before they have Ready.
	return wellKnown["*.crossplane.io"]["*"], conditionOf(s.status, "Synced").reason == "ReconcileSuccess"
}

func (r rule) judge(s *Source) Verdict {
	if r.only != nil {
		return cmp.Or(r.only(s), healthy)
	}
	var sign Verdict
	if r.also != nil {
		sign = r.also(s)
	}
	sign = worst(sign, s.conventions(0))
	if r.ofEach == "" {
		sign = worst(sign, r.needsOf(s.status))
	} else {
		for _, element := range s.status.At(r.ofEach).Children() {
			sign = worst(sign, s.signs(element, 0), r.needsOf(element))
		}
		sign = worst(sign, short(length(s.status.At(r.ofEach)), 1, r.ofEach+" have reported"))
	}
	if r.isPassive {
		return cmp.Or(sign, healthy)
	}
	return cmp.Or(sign, inProgress("the source has no status yet"))
}

func (r rule) needsOf(status payload.Value) (sign Verdict) {
	for need := range strings.FieldsSeq(r.needs) {
		var c condition
		for kind := range strings.SplitSeq(need, "|") {
			if c = conditionOf(status, kind); c.kind != "" {
				break
			}
		}
		switch {
		case c.kind == "":
			sign = worst(sign, inProgress("there is no condition "+strings.ReplaceAll(need, "|", " or ")+" yet"))
		case c.isTrue():
			sign = worst(sign, healthy)
		default:
			sign = worst(sign, unmet(c))
		}
	}
	return sign
}

// unless gives a negative sign if a condition is True.
func unless(kind string) func(*Source) Verdict {
	return func(s *Source) Verdict {
		if c := conditionOf(s.status, kind); c.isTrue() {
			return c.explain(v1alpha1.ReasonUnhealthy)
		}
		return Verdict{}
	}
}
