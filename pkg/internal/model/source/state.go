package source

import (
	"errors"
	"fmt"
	"time"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
)

// Fault is why a cluster cannot be read. The zero Fault means that it can.
//
// Its Cause is always this program's own wording. The text of a library's error or of a response
// may hold a credential, and changes from one try to the next.
type Fault struct {
	// Reason is a reason of the Synced condition.
	Reason string
	Cause  string
}

func (f Fault) Error() string { return f.Cause }

// Unreachable returns a ClusterUnreachable fault.
func Unreachable(format string, args ...any) Fault {
	return Fault{v1alpha1.ReasonClusterUnreachable, fmt.Sprintf(format, args...)}
}

// Misconfigured returns a ClusterMisconfigured fault.
func Misconfigured(format string, args ...any) Fault {
	return Fault{v1alpha1.ReasonClusterMisconfigured, fmt.Sprintf(format, args...)}
}

// LimitExceeded returns a fault with that reason.
func LimitExceeded(format string, args ...any) Fault {
	return Fault{v1alpha1.ReasonLimitExceeded, fmt.Sprintf(format, args...)}
}

// ObjectTooLarge returns the fault of an object that is over the limit.
func ObjectTooLarge(limit int64) Fault {
	return LimitExceeded("a source object is larger than %d bytes (--max-object-bytes)", limit)
}

// NoAnswerYet is the state of a cluster that has not been tried to the end.
var NoAnswerYet = Fault{v1alpha1.ReasonPending, "no answer yet"}

// The faults of a party that is over a limit.
var (
	TooManyMirrors = LimitExceeded("the namespace would have more mirrors than it may (maxMirrors)")
	TooManyBytes   = LimitExceeded("the namespace would have more data than it may (maxBytes)")
	NoMemory       = LimitExceeded("what is read from it does not fit in the server's memory (--memory-budget)")
	// Behind is for work that has waited for MaxLag.
	Behind = LimitExceeded("its sources change faster than its share of the processor can follow")
)

// MaxLag is the longest that a mirror is called synced while a change waits to be worked on.
const MaxLag = 10 * time.Second

// QuotaFault takes the result of share.Charge.Check.
func QuotaFault(err error) Fault {
	switch {
	case errors.Is(err, share.ErrMirrors):
		return TooManyMirrors
	case err != nil:
		return TooManyBytes
	default:
		return Fault{}
	}
}

// State is how far the objects of a Query can be trusted.
type State struct {
	// Fault is zero while a healthy watch covers the Query.
	Fault Fault
	// APIVersion is what the objects were read at. It is empty if they never were.
	APIVersion string
	// DeniedSince is the time of the first Forbidden after the last successful read, or of the first KindNotServed if
	// that has been confirmed.
	DeniedSince time.Time
	// KindIsAbsent confirms a KindNotServed: discovery has said so for a whole grace period, with no other fault between.
	KindIsAbsent bool
	// MayLackObjects is set if the objects are mirrors, and their host has warned that its list may be incomplete.
	MayLackObjects bool
	// Overdue is set if the first answer has taken so long that what was known before no longer counts as live.
	Overdue bool
}

// Live reports whether the objects are current.
func (s State) Live() bool { return s.Fault == Fault{} }

// EverListed reports whether the objects, current or not, are those of a complete list.
func (s State) EverListed() bool { return s.APIVersion != "" }

// Complete reports whether it is known which objects there are.
func (s State) Complete() bool {
	return s.Live() || s.Fault.Reason == v1alpha1.ReasonKindNotServed || s.Fault.Reason == v1alpha1.ReasonScopeMismatch
}

// Health is whether a cluster answers at all, whatever is read from it.
type Health struct {
	Fault Fault
	// Version is the Kubernetes version that the cluster last gave.
	Version string
}

// Usage is what the server is doing on a cluster, and holding from it.
type Usage struct {
	Watches, CachedBytes int64
	// Relists counts the lists that replaced a watch.
	Relists int64
	// LastContact is the time of any answer, and LastProgress of one that brought a Query closer to being live.
	LastContact, LastProgress time.Time
}
