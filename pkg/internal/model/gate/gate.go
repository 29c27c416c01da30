// Package gate has the terms of the release gate, which passes when enough mirrors are synced, healthy and as wanted.
//
// Only the leader knows which clusters an entry selects and which of them it can read. So the leader counts, over one
// version of the list, and the client decides. The count is asked for as a list, and needs no other right.
package gate

import (
	"errors"
	"math"
	"net/url"
	"strconv"
	"strings"
)

// The parameters of a list that asks for a Tally. Its own selectors pick the mirrors, so that authorizers see them.
const (
	// Parameter holds the field selector that a mirror must match to be done. It may be empty.
	Parameter = "gate"
	// NameParameter narrows the list to these names, and counts each that is missing. It may be repeated.
	NameParameter = "gateName"
)

// IsAsked reports whether a list asks for a Tally.
func IsAsked(query url.Values) bool { return query.Has(Parameter) }

// TallyKind tells a Tally from the list that an older server answers with.
const TallyKind = "GateTally"

// MaxHoldouts bounds a Tally.
const MaxHoldouts = 100

// Tally is the state of the picked mirrors at one version of the list.
type Tally struct {
	Kind            string `json:"kind"`
	ResourceVersion string `json:"resourceVersion"`
	// Total counts the mirrors, and the names and clusters that should have one.
	Total int `json:"total"`
	Done  int `json:"done"`
	// Failed counts those that match the field selector, and whose health has that reason.
	Failed int `json:"failed"`
	// Holdouts has the first of those that are not done. The failed ones come first.
	Holdouts []Holdout `json:"holdouts,omitempty"`
	// Blockers are the causes for which no count is enough.
	Blockers []string `json:"blockers,omitempty"`
	// Merged and DataOnly name one picked mirror of that sort, if there is any.
	Merged   string `json:"merged,omitempty"`
	DataOnly string `json:"dataOnly,omitempty"`
}

// Holdout is a mirror or a cluster that is not done, and why.
type Holdout struct {
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// The reasons of a Holdout beside those of a mirror's conditions.
const (
	ReasonNoMatch  = "NoMatch"
	ReasonNoMirror = "NoMirror"
)

// Minimum is how many must be done, as a number or a percentage. The zero value stands for all.
type Minimum struct {
	count int
	// share is in hundredths of a percent, so that no rounding lets 79 of 80 pass for 98.76%.
	share int
}

const wholeShare = 100 * 100

// Set implements pflag.Value.
func (m *Minimum) Set(text string) error {
	if percent, isShare := strings.CutSuffix(text, "%"); isShare {
		if value, err := strconv.ParseFloat(percent, 64); err == nil && value >= 0.01 && value <= 100 {
			*m = Minimum{share: int(math.Round(value * 100))}
			return nil
		}
	} else if count, err := strconv.Atoi(text); err == nil && count > 0 {
		*m = Minimum{count: count}
		return nil
	}
	return errors.New("give a number of at least 1, or a percentage above 0 and up to 100, such as 90%")
}

func (m *Minimum) String() string {
	switch {
	case m.count > 0:
		return strconv.Itoa(m.count)
	case m.share > 0:
		return strconv.FormatFloat(float64(m.share)/100, 'f', -1, 64) + "%"
	default:
		return ""
	}
}

// Type implements pflag.Value.
func (*Minimum) Type() string { return "number|percent" }

// Of returns how many of a total are needed, which is at least one.
func (m *Minimum) Of(total int) int {
	switch {
	case m.count > 0:
		return m.count
	case m.share > 0:
		return max((total*m.share+wholeShare-1)/wholeShare, 1)
	default:
		return max(total, 1)
	}
}

// Verdict is what a Tally means.
type Verdict int

// The verdicts.
const (
	Waiting Verdict = iota
	Passed
	Failed
)

// Verdict says whether the minimum is met, or out of reach for the mirrors that have failed.
func (t *Tally) Verdict(minimum Minimum) Verdict {
	switch needed := minimum.Of(t.Total); {
	case t.Done >= needed && len(t.Blockers) == 0:
		return Passed
	case t.Total >= needed && t.Total-t.Failed < needed:
		return Failed
	default:
		return Waiting
	}
}
