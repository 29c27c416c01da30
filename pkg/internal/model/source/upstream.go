package source

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// Upstream is how far a source that is itself an InputMirror can be trusted. A healthy watch of it does not make its
// data live.
type Upstream uint8

// The states of an upstream mirror. Any other source is Current.
const (
	Current Upstream = iota
	// Absent is a mirror whose own source is known not to exist.
	Absent
	// Stale is a mirror with last known data, and Empty one whose data is unknown or has been withdrawn.
	Stale
	Empty
)

// Unlisted stands for a mirror that its host did not list, in a list that said it may be incomplete.
var Unlisted = &Object{Depth: 1, Upstream: Empty, MayNotMatch: true}

// MayMatch reports whether a selector has v1alpha1.SelectUnknown, and a mirror fails it only by unknown labels.
func MayMatch(selector labels.Selector, known labels.Labels, unknownKeys string) bool {
	if unknownKeys == "" {
		return false
	}
	terms, _ := selector.Requirements()
	unknown := strings.Split(unknownKeys, ",")
	fails := func(term labels.Requirement) bool {
		isUnknown := slices.Contains(unknown, term.Key()) || unknownKeys == "*" && !known.Has(term.Key())
		return !isUnknown && !term.Matches(known)
	}
	return !slices.ContainsFunc(terms, fails) &&
		slices.ContainsFunc(terms, func(term labels.Requirement) bool { return term.String() == v1alpha1.SelectUnknown })
}

// IsAnswer reports whether a reason of the Synced condition says what the source is like now.
func IsAnswer(reason string) bool {
	return reason == v1alpha1.ReasonSourceNotFound || reason == v1alpha1.ReasonFieldMissing ||
		reason == v1alpha1.ReasonScopeMismatch
}

func upstreamOf(mirror payload.Value) Upstream {
	status := mirror.At("status")
	for _, condition := range status.At("conditions").Children() {
		switch {
		case condition.At("type").Text() != v1alpha1.ConditionSynced:
		case condition.At("reason").Text() == v1alpha1.ReasonSourceNotFound:
			return Absent
		case condition.At("status").Text() == "True", IsAnswer(condition.At("reason").Text()):
		case status.At("data") == nil:
			return Empty
		default:
			return Stale
		}
	}
	return Current
}

// IsSynced reports whether the mirror says what its source is like now.
func (u Upstream) IsSynced() bool { return u == Current || u == Absent }

// Fault is zero if the mirror IsSynced.
func (u Upstream) Fault() Fault {
	switch u {
	case Stale:
		return Fault{v1alpha1.ReasonSourceNotSynced, "a source is a mirror that is not synced"}
	case Empty:
		return Fault{v1alpha1.ReasonSourceNotSynced, "a source is a mirror that is not synced and has no data"}
	default:
		return Fault{}
	}
}
