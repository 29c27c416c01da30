package source

import (
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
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
