package source

import (
	"encoding/json"
	"strconv"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// MaxDepth is how many mirrors may lie between a mirror and its original. It ends a loop, on one host or several.
const MaxDepth = 3

// Limit is why an object has no View.
type Limit uint8

// The limits that one object can exceed.
const (
	WithinLimits Limit = iota
	TooLarge
	TooDeep
	OverBudget
	LongIdentity
	TooNested
	HugeNumber
)

// Fault says what is wrong with an object. maxBytes is the size that a TooLarge one exceeds.
func (l Limit) Fault(maxBytes int64) Fault {
	if l == TooLarge {
		return ObjectTooLarge(maxBytes)
	}
	return limitFaults[l]
}

var limitFaults = [...]Fault{
	TooDeep: LimitExceeded(
		"a source is a mirror that is already %d deep; do entries mirror each other's mirrors?", MaxDepth),
	OverBudget:   NoMemory,
	LongIdentity: LimitExceeded("a source has a name, uid or resourceVersion of over 1 KiB"),
	TooNested:    LimitExceeded("a source is nested more than %d deep", payload.MaxNesting),
	HugeNumber:   LimitExceeded("a source has a number that does not fit a float64"),
}

// Object identifies one version of a remote object.
type Object struct {
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Depth is the depth label of a mirror of this object. It is 0 unless that is an InputMirror or a target.
	Depth    uint8
	Limit    Limit
	Upstream Upstream
	// MayNotMatch is set for an Empty mirror of which it is not known whether the Query has it. It has no View.
	MayNotMatch bool
}

// NewObject describes an object that has just been read.
func NewObject(kind Kind, read *payload.Object) Object {
	if read.HasLongIdentity {
		return Object{Limit: LongIdentity}
	}
	both := string(read.UID) + read.ResourceVersion // This is one allocation, and usually no larger than the UID's.
	object := Object{
		UID: types.UID(both[:len(read.UID)]), ResourceVersion: both[len(read.UID):], Generation: read.Generation,
	}
	switch {
	case read.TooLarge:
		object.Limit = TooLarge
	case read.TooNested:
		object.Limit = TooNested
	case read.HasHugeNumber:
		object.Limit = HugeNumber
	}
	if kind.IsMirror() {
		depth, _ := strconv.ParseUint(read.Labels().Get(v1alpha1.LabelDepth), 10, 8) // No label means 0.
		object.Upstream = upstreamOf(read.Value())
		object.setDepthAfter(uint8(depth))
	} else if origin, isTarget := TargetOriginOf(read); isTarget {
		object.setDepthAfter(origin.Depth)
	}
	return object
}

func (o *Object) setDepthAfter(depth uint8) {
	if o.Depth = min(depth, MaxDepth-1) + 1; depth >= MaxDepth {
		o.Limit = TooDeep
	}
}

// TargetOrigin is the part of a target's record that its readers need. It is a stored format.
type TargetOrigin struct {
	// Entry is a digest of the installation and the entry that wrote the target, and Depth is that of its mirror.
	Entry string `json:"entry,omitempty"`
	Depth uint8  `json:"depth,omitempty"`
}

// TargetOriginOf reports false for an object that is no target, of any host.
func TargetOriginOf(read *payload.Object) (origin TargetOrigin, isTarget bool) {
	if !read.Labels().Has(v1alpha1.LabelTarget) {
		return origin, false
	}
	_ = json.Unmarshal([]byte(read.Annotation(v1alpha1.AnnotationTargetRecord)), &origin) // A damaged one says nothing.
	return origin, true
}

// View is all that a definition shows of an object. It is taken as the object arrives, and the rest is dropped.
type View struct {
	// Data is the projected object, unless the Remarks say why there is none.
	Data payload.Payload
	// Copied holds the labels and annotations to copy, in the Viewer's own encoding.
	// It is zero only if the Viewer copies none.
	Copied payload.Payload
	// Fields is status.fields.
	Fields payload.Payload
	// remarks is interned, since most views have none and the rest have one of a few.
	remarks unique.Handle[Remarks]
}

// Remarks are what a definition has found out about an object.
type Remarks struct {
	// IsFiltered is set if the object counts as absent, and Failure says which expression has failed.
	// With either, the View has nothing else. FilterFailed is set if that expression is the filter.
	IsFiltered, FilterFailed bool
	Failure                  string
	// ByteFields has the names of the fields that are bytes, each followed by a space.
	ByteFields string
	// WrittenBy is the TargetOrigin's Entry, if the object is a target.
	WrittenBy string
	// Missing is the first required path that the object lacks.
	Missing string
	Health  health.Verdict
	// Unmatched has a line for each included path that the object lacks.
	Unmatched string
}

// Remarks returns those of the View.
func (v View) Remarks() Remarks {
	if v.remarks == (unique.Handle[Remarks]{}) {
		return Remarks{}
	}
	return v.remarks.Value()
}

// With returns the View with these Remarks.
func (v View) With(remarks Remarks) View {
	if remarks != (Remarks{}) {
		v.remarks = unique.Make(remarks)
	}
	return v
}

// Viewer takes views of objects. It must be safe for concurrent use.
type Viewer interface {
	// ViewID is equal for viewers that take equal views, which are then taken and held once.
	ViewID() ViewID
	// View is void if the Job, which may be nil, fails meanwhile.
	View(*payload.Object, *share.Job) View
}

// ViewID is an interned description of a Viewer.
type ViewID payload.Payload

// Observation is what one subscriber knows of one object.
type Observation struct {
	State
	Name types.NamespacedName
	// Source is the object as it was last seen, or nil if it was absent or filtered out.
	Source *Object
	// View is empty if the Source exceeds a Limit.
	View View
}

// Observed returns the Observation of an object with this View, in a Query with this State.
func Observed(state State, name types.NamespacedName, object *Object, view View) Observation {
	observation, remarks := Observation{state, name, object, view}, view.Remarks()
	var fault Fault
	switch {
	case !object.Upstream.IsSynced() && (remarks.IsFiltered || remarks.Failure != "" || object.MayNotMatch):
		fault = object.Upstream.Fault() // The expressions have not seen the source as it is.
	case remarks.IsFiltered, remarks.Failure != "" && object.Upstream == Absent:
		observation.Source = nil
	case remarks.Failure != "":
		fault = Fault{v1alpha1.ReasonExpressionFailed, remarks.Failure}
	}
	if state.Live() {
		observation.Fault = fault
	}
	return observation
}
