package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// +genclient
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// InputMirror is a live, read-only view of one object in another cluster.
// It is computed from the server's configuration and its watches, and is never stored.
type InputMirror struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The UID is derived from the namespace and name.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The effective definition, taken from the server's configuration.
	Spec InputMirrorSpec `json:"spec"`
	// The mirrored data and how far it can be trusted.
	Status InputMirrorStatus `json:"status"`
}

// InputMirrorSpec says what is mirrored, and from where.
type InputMirrorSpec struct {
	// The object that is mirrored.
	SourceResource SourceResource `json:"sourceResource"`
	// The clusters that are asked, in order. The first that has the object wins.
	// +listType=atomic
	Clusters []ClusterReference `json:"clusters"`
	// When the lookup moves on to the next cluster.
	FallbackPolicy FallbackPolicy `json:"fallbackPolicy"`
	// Whether the mirror is Ready even when the source does not exist.
	// +optional
	Optional bool `json:"optional,omitempty"`
	// The parts of the source that are shown. Absent means all of it.
	// +optional
	Projection *Projection `json:"projection,omitempty"`
	// Whether the mirror exists only while it has data, and has no conditions.
	// +optional
	DataOnly bool `json:"dataOnly,omitempty"`
	// How the Healthy condition is computed. Absent means that there is none.
	// +optional
	HealthCheck *HealthCheck `json:"healthCheck,omitempty"`
	// The expression of each of status.fields.
	// +optional
	Fields map[string]string `json:"fields,omitempty"`
	// Set if the data is a list of the sources on all the clusters.
	// +optional
	Merge MergePolicy `json:"merge,omitempty"`
	// The real ConfigMap or Secret that the server keeps for the mirror.
	// +optional
	Target *Target `json:"target,omitempty"`
}

// HealthCheck says when a source is healthy.
type HealthCheck struct {
	// A CEL test of object and cluster, in place of the built-in rules.
	// +optional
	Expression string `json:"expression,omitempty"`
}

// MergePolicy says when a merged mirror first has data.
// +enum
type MergePolicy string

const (
	// MergeAllClusters waits until each cluster has answered once.
	MergeAllClusters MergePolicy = "AllClusters"
	// MergeAvailableClusters does not wait.
	MergeAvailableClusters MergePolicy = "AvailableClusters"
)

// SourceResource identifies an object in a remote cluster.
type SourceResource struct {
	// The group and version to read, such as "v1" or "apps/v1".
	APIVersion string `json:"apiVersion"`
	// The kind of the object, such as "ConfigMap".
	Kind string `json:"kind"`
	// The namespace of the object. Absent for a cluster-scoped kind.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// The name of the object. Empty if a merged mirror has sources of several names.
	Name string `json:"name"`
	// The label selector that picks the sources.
	// +optional
	Selector string `json:"selector,omitempty"`
	// A CEL test. A source that fails it counts as absent.
	// +optional
	Filter string `json:"filter,omitempty"`
	// Versions that are tried, in order, on a cluster that does not serve apiVersion.
	// +optional
	// +listType=atomic
	AlternateVersions []string `json:"alternateVersions,omitempty"`
}

// ClusterReference is one step of a lookup.
type ClusterReference struct {
	// The name of the MirrorCluster.
	Name string `json:"name"`
	// The group and version to read on this cluster, in place of sourceResource.apiVersion.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
}

// FallbackPolicy says when a lookup moves on to the next cluster.
// +enum
type FallbackPolicy string

const (
	// FallbackIfNotFound moves on only past a cluster that is known to lack the object.
	FallbackIfNotFound FallbackPolicy = "IfNotFound"
	// FallbackIfUnavailable also moves on past a cluster that cannot answer.
	FallbackIfUnavailable FallbackPolicy = "IfUnavailable"
)

// Projection selects parts of an object with JSON Pointers (RFC 6901). A step "*" is every element or key.
type Projection struct {
	// Paths to keep, along with apiVersion, kind, name and namespace. Absent keeps everything.
	// +optional
	// +listType=atomic
	Include []string `json:"include,omitempty"`
	// Paths to remove from what include keeps.
	// +optional
	// +listType=atomic
	Exclude []string `json:"exclude,omitempty"`
	// Paths that must exist in the source before the mirror has data.
	// +optional
	// +listType=atomic
	Require []string `json:"require,omitempty"`
}

// InputMirrorStatus holds the mirrored data and its state.
type InputMirrorStatus struct {
	// The source object after projection. It is live only while the Synced condition is True.
	// With merge, it is {items: [{cluster, object}]}.
	// +optional
	Data *runtime.RawExtension `json:"data,omitempty"`
	// The results of spec.fields, by name. They come and go with data.
	// +optional
	Fields *runtime.RawExtension `json:"fields,omitempty"`
	// The first 32 hex digits of SHA-256 over data and then fields, as compact JSON with sorted keys.
	// +optional
	Revision string `json:"revision,omitempty"`
	// The source object as it was when data last changed.
	// +optional
	Origin *Origin `json:"origin,omitempty"`
	// When data last changed.
	// +optional
	LastChangeTime *metav1.Time `json:"lastChangeTime,omitempty"`
	// How many of a merged mirror's clusters are synced and healthy. A dataOnly mirror does not have it.
	// +optional
	Clusters *ClusterCounts `json:"clusters,omitempty"`
	// Synced says whether data is live, and Ready whether the mirror is usable. A dataOnly mirror has neither.
	// With a health check there is also Healthy, and with a target TargetWritten.
	// Reconciling is there until both are True.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterCounts sums up the clusters of a merged mirror.
type ClusterCounts struct {
	// How many clusters the mirror merges.
	Total int32 `json:"total"`
	// How many of them have live items, or are known to have none.
	Synced int32 `json:"synced"`
	// How many of those pass the health check. Absent if there is none.
	// +optional
	Healthy *int32 `json:"healthy,omitempty"`
}

// Origin identifies the source object that data was taken from.
type Origin struct {
	// The name of the MirrorCluster that supplied the data.
	Cluster string `json:"cluster"`
	// The group and version that was read.
	APIVersion string `json:"apiVersion"`
	// The UID of the source object.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// The generation of the source object, if its kind has one.
	// +optional
	Generation int64 `json:"generation,omitempty"`
	// The resourceVersion of the source object, which has a meaning only in its own cluster.
	// +optional
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// InputMirrorList is a list of InputMirrors.
type InputMirrorList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// The mirrors, ordered by namespace and name.
	Items []InputMirror `json:"items"`
}
