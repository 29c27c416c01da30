package health

import (
	"iter"
	"strings"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// condition is one of a source's. A missing one has no type.
type condition struct {
	kind, status, reason string
	object               payload.Value
}

func (c condition) isTrue() bool  { return strings.EqualFold(c.status, "True") }
func (c condition) isFalse() bool { return strings.EqualFold(c.status, "False") }

// words returns those of the type, without a vendor's prefix or a leading "Resource".
func (c condition) words() []string {
	words := wordsOf(c.kind[strings.LastIndexAny(c.kind, "./")+1:])
	if len(words) > 1 && strings.TrimSuffix(words[0], "s") == "resource" {
		return words[1:]
	}
	return words
}

// explain prefers the condition's reason to its type as the one word.
func (c condition) explain(reason string) Verdict {
	subject, predicate := "a condition", " is not True"
	if isWord(c.kind) {
		subject = c.kind
	}
	if c.isTrue() {
		predicate = " is True"
	}
	return because(reason, c.reason, subject+predicate)
}

func readCondition(object payload.Value) condition {
	c := condition{object: object}
	for name, value := range object.Children() {
		switch string(name) {
		case "type":
			c.kind = value.Text()
		case "reason":
			c.reason = value.Text()
		case "status":
			if c.status = value.Text(); value.Kind() == 't' || value.Kind() == 'f' {
				c.status = string(value)
			}
		}
	}
	return c
}

func eachCondition(list payload.Value) iter.Seq[condition] {
	return func(yield func(condition) bool) {
		for _, element := range list.Children() {
			if !yield(readCondition(element)) {
				return
			}
		}
	}
}

// conditionOf returns the first condition of a status that has this type.
func conditionOf(status payload.Value, kind string) condition {
	quoted := `"` + kind + `"`
	for _, element := range status.At("conditions").Children() {
		if string(element.At("type")) == quoted {
			return readCondition(element)
		}
	}
	return condition{}
}
