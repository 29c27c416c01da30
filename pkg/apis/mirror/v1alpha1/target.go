package v1alpha1

// Target is a real ConfigMap or Secret in the mirror's namespace, for readers that cannot name a mirror.
type Target struct {
	// ConfigMap or Secret.
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind TargetKind `json:"kind"`
	// Its name. The default is the mirror's. In an entry it may use the same variables as that.
	// +optional
	Name string `json:"name,omitempty"`
	// Data, the default, copies the projected keys of a ConfigMap or Secret. Fields writes each field as a key.
	// +optional
	// +kubebuilder:validation:Enum=Data;Fields
	From TargetContent `json:"from,omitempty"`
	// Delete, the default, deletes it once its source or its entry is known to be gone. Retain never does.
	// +optional
	// +kubebuilder:validation:Enum=Delete;Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// The type of a Secret. The default is the source's for a copy of a whole Secret, and otherwise Opaque.
	// An edit of it replaces the Secret.
	// +optional
	Type string `json:"type,omitempty"`
	// Labels for it.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations for it.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// TargetKind is the kind of a target.
// +enum
type TargetKind string

const (
	// TargetConfigMap is a v1 ConfigMap.
	TargetConfigMap TargetKind = "ConfigMap"
	// TargetSecret is a v1 Secret.
	TargetSecret TargetKind = "Secret"
)

// TargetKinds lists every TargetKind.
var TargetKinds = []TargetKind{TargetConfigMap, TargetSecret}

// TargetContent says what a target holds.
// +enum
type TargetContent string

const (
	// TargetFromData is the projected data and binaryData.
	TargetFromData TargetContent = "Data"
	// TargetFromFields is each field: a string as it is, and anything else as JSON.
	TargetFromFields TargetContent = "Fields"
)

// DeletionPolicy says whether a target outlives its source and its entry.
// +enum
type DeletionPolicy string

const (
	// DeletionDelete deletes it once either is known to be gone.
	DeletionDelete DeletionPolicy = "Delete"
	// DeletionRetain leaves it.
	DeletionRetain DeletionPolicy = "Retain"
)

// The marks of a target.
const (
	// LabelTarget has the value "true".
	LabelTarget = GroupName + "/target"
	// AnnotationTargetOf names the mirror. Setting it on an object that is no target hands that over.
	AnnotationTargetOf = GroupName + "/target-of"
	// AnnotationTargetRecord is what the server has to remember of it.
	AnnotationTargetRecord = GroupName + "/target-record"
)

// ConditionTargetWritten is True while the target has the data that its mirror shows.
const ConditionTargetWritten = "TargetWritten"

// Reasons of that condition, besides ReasonPending, ReasonForbidden and ReasonSourceNotFound.
const (
	ReasonWritten  = "Written"
	ReasonConflict = "Conflict"
	ReasonInvalid  = "Invalid"
)
