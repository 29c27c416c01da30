// Package client reads the data of an InputMirror. The generated clientset, informers and listers are below it.
package client

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// State says whether a mirror has data, and how far to trust that.
type State string

const (
	// Live data is covered by a healthy watch.
	Live State = "Live"
	// Stale data is the last that was known. The source may have changed or gone since.
	Stale State = "Stale"
	// Unchecked data comes from a dataOnly mirror, which cannot tell live from stale.
	Unchecked State = "Unchecked"
	// Absent means that the source is known not to exist.
	Absent State = "Absent"
	// Unknown means that there is no data, although the source may exist. Do not take it for a deletion.
	Unknown State = "Unknown"
)

// StateOf judges a mirror without decoding its data.
func StateOf(mirror *v1alpha1.InputMirror) State {
	synced := meta.FindStatusCondition(mirror.Status.Conditions, v1alpha1.ConditionSynced)
	ready := meta.FindStatusCondition(mirror.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case mirror.Status.Data == nil:
		if synced != nil && synced.Reason == v1alpha1.ReasonSourceNotFound ||
			ready != nil && ready.Reason == v1alpha1.ReasonOptionalAbsent {
			return Absent
		}
		return Unknown
	case synced == nil:
		return Unchecked
	case synced.Status == metav1.ConditionTrue:
		return Live
	default:
		return Stale
	}
}

// Decode returns status.data as a new T, or nil if the state is Absent or Unknown.
// T may be any type that JSON decodes into. Fields that it lacks are ignored, and the kind is not checked.
func Decode[T any](mirror *v1alpha1.InputMirror) (*T, State, error) {
	state := StateOf(mirror)
	if mirror.Status.Data == nil {
		return nil, state, nil
	}
	// MarshalJSON also covers a test's mirror that sets Object in place of Raw.
	encoded, err := mirror.Status.Data.MarshalJSON()
	data := new(T)
	if err == nil {
		// Unlike encoding/json, this matches keys by case and keeps 64-bit integers exact in a map.
		err = json.Unmarshal(encoded, data)
	}
	if err != nil {
		return nil, state, fmt.Errorf("decoding the data of mirror %s/%s: %w", mirror.Namespace, mirror.Name, err)
	}
	return data, state, nil
}
