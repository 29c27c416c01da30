package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
)

// The beginnings of the field selectors that search by content.
const (
	FieldsPrefix = "status.fields."
	DataPrefix   = "status.data."
)

// Operator is that of a Term.
type Operator string

// The operators. The stock grammar reads the first character of the last three as the end of the key.
const (
	Equals    Operator = "="
	NotEquals Operator = "!="
	AtLeast   Operator = ">="
	AtMost    Operator = "<="
	Contains  Operator = "*="
)

// Term is one part of a field selector.
type Term struct {
	// Key has no escapes.
	Key string
	Operator
	Value string
}

// TermOf reads what the stock parser has made of a Term.
func TermOf(r fields.Requirement) Term {
	t := Term{strings.ReplaceAll(r.Field, `\.`, "."), Equals, r.Value}
	if r.Operator == selection.NotEquals {
		t.Operator = NotEquals
		return t
	}
	for _, operator := range []Operator{AtLeast, AtMost, Contains} {
		if key, found := strings.CutSuffix(t.Key, string(operator[0])); found {
			return Term{key, operator, t.Value}
		}
	}
	return t
}

// IsOfContent reports whether the key is in status.data or status.fields.
func (t Term) IsOfContent() bool {
	return strings.HasPrefix(t.Key, FieldsPrefix) || strings.HasPrefix(t.Key, DataPrefix)
}

// Check fails for a comparison that nothing could pass.
func (t Term) Check() error {
	if (t.Operator == AtLeast || t.Operator == AtMost) && orderTo(t.Value) == nil {
		return errors.New("its value is neither a number nor a time such as 2030-01-31T00:00:00Z")
	}
	return nil
}

// test returns what one value must pass. For NotEquals that is the test that none may pass.
func (t Term) test() func(text string) bool {
	switch order := orderTo(t.Value); {
	case t.Operator == Equals, t.Operator == NotEquals:
		return func(text string) bool { return text == t.Value }
	case t.Operator == Contains:
		return func(text string) bool { return strings.Contains(text, t.Value) }
	case order == nil:
		return func(string) bool { return false }
	default:
		return func(text string) bool {
			sign, isOrdered := order(text)
			return isOrdered && (sign == 0 || sign > 0 == (t.Operator == AtLeast))
		}
	}
}

// orderTo returns a function that compares a text with the bound, if both are numbers or both are times. It returns nil
// if the bound is neither.
func orderTo(bound string) func(text string) (sign int, isOrdered bool) {
	if at, err := time.Parse(time.RFC3339, bound); err == nil {
		return func(text string) (int, bool) {
			own, err := time.Parse(time.RFC3339, text)
			return own.Compare(at), err == nil
		}
	}
	number, isNumber := ParseNumber(bound)
	if !isNumber {
		return nil
	}
	whole, notWhole := strconv.ParseInt(bound, 10, 64)
	return func(text string) (int, bool) {
		own, isNumber := ParseNumber(text)
		if isNumber && own == number && notWhole == nil { // Large integers differ by less than a float64 can show.
			if exact, err := strconv.ParseInt(text, 10, 64); err == nil {
				return cmp.Compare(exact, whole), true
			}
		}
		return cmp.Compare(own, number), isNumber
	}
}

// ParseNumber takes decimal numbers, and none of the words and other bases that strconv does.
func ParseNumber(text string) (float64, bool) {
	isOther := func(c rune) bool { return (c < '0' || c > '9') && !strings.ContainsRune("+-.eE", c) }
	if strings.ContainsFunc(text, isOther) {
		return 0, false
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil
}

// neededText returns what the JSON of any passing value holds. It is empty for a comparison.
func (t Term) neededText() string {
	if t.Operator == AtLeast || t.Operator == AtMost {
		return ""
	}
	quoted, _ := json.Marshal(t.Value) // A string cannot fail.
	return string(quoted[1 : len(quoted)-1])
}
