package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// Entry declares one mirror or many.
// +kubebuilder:validation:XValidation:rule="self.sourceResource.kind != 'Secret' || self.sourceResource.apiVersion != 'v1' || has(self.allowSecret) && self.allowSecret",message="allowSecret must be true to mirror a Secret"
// +kubebuilder:validation:XValidation:rule="!has(self.namespaceSelector) && !has(self.metrics)",message="namespaceSelector and metrics are not for a MirrorDefinition"
type Entry struct {
	// The name of the InputMirror. It may use $(cluster), $(clusterNamespace), $(namespace) and $(name).
	// In a MirrorDefinition, the default is the definition's name.
	Name string `json:"name,omitempty"`
	// The namespace of the InputMirror. It may use one of the same variables.
	// In a MirrorDefinition, it is always the definition's.
	Namespace string `json:"namespace,omitempty"`
	// In place of namespace, gives the mirrors in each namespace of the host whose labels match. {} selects all.
	// Not for a MirrorDefinition.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Labels for the InputMirror.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations for the InputMirror.
	Annotations map[string]string `json:"annotations,omitempty"`
	// The objects to mirror.
	SourceResource SourceResource `json:"sourceResource"`
	// The clusters to ask, in order. The first that has the object wins.
	// Each is a name, or {name, apiVersion} to read another version there.
	Clusters []ClusterRef `json:"clusters,omitempty"`
	// Selects clusters by their labels, in place of clusters. {} selects all.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// When the lookup moves on to the next cluster. The default is IfNotFound.
	// +kubebuilder:validation:Enum=IfNotFound;IfUnavailable
	FallbackPolicy v1alpha1.FallbackPolicy `json:"fallbackPolicy,omitempty"`
	// Whether the mirror is Ready even when the source does not exist.
	Optional bool `json:"optional,omitempty"`
	// The parts of the source to show.
	Projection *v1alpha1.Projection `json:"projection,omitempty"`
	// Keys of the source's labels to show on the InputMirror itself.
	CopyLabels []string `json:"copyLabels,omitempty"`
	// Keys of the source's annotations to show on the InputMirror itself.
	CopyAnnotations []string `json:"copyAnnotations,omitempty"`
	// Must be true to mirror a Secret, since whoever can read the mirror can read its values.
	AllowSecret bool `json:"allowSecret,omitempty"`
	// Whether the mirror exists only while it has data, and has no conditions, so that an outage sends no event.
	DataOnly bool `json:"dataOnly,omitempty"`
	// Keys of the cluster's labels to show on the InputMirror itself.
	CopyClusterLabels []string `json:"copyClusterLabels,omitempty"`
	// Adds the condition Healthy. {} applies the built-in rules.
	HealthCheck *v1alpha1.HealthCheck `json:"healthCheck,omitempty"`
	// CEL expressions by name, whose results are status.fields. They see object and cluster, or with merge items.
	Fields map[string]string `json:"fields,omitempty"`
	// Keeps all sources that render to one name, as a list of items. AllClusters has no data until each has answered.
	// +kubebuilder:validation:Enum=AllClusters;AvailableClusters
	Merge v1alpha1.MergePolicy `json:"merge,omitempty"`
	// Also writes a real ConfigMap or Secret in the mirror's namespace.
	Target *v1alpha1.Target `json:"target,omitempty"`
	// Exports Prometheus series for each of the mirrors. Not for a MirrorDefinition.
	Metrics *Metrics `json:"metrics,omitempty"`
}

// Metrics asks for the series mirror_synced, and mirror_healthy if there is a health check.
type Metrics struct {
	// The fields to export as mirror_field. Numbers and booleans are themselves, and times are Unix seconds.
	Fields []string `json:"fields,omitempty"`
}

// SourceResource selects objects in a cluster by exactly one of name and selector.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="give exactly one of name and selector"
type SourceResource struct {
	// The group and version to read, such as "v1" or "apps/v1".
	// +kubebuilder:validation:Pattern=`^(v1|[a-z0-9.-]+/[a-z][a-z0-9-]*)$`
	APIVersion string `json:"apiVersion"`
	// The kind, such as "ConfigMap".
	// +kubebuilder:validation:Pattern=`^[A-Za-z][A-Za-z0-9-]*$`
	Kind string `json:"kind"`
	// The namespace, or "*" for all. Omitted for a cluster-scoped kind.
	Namespace string `json:"namespace,omitempty"`
	// The name of the object.
	Name string `json:"name,omitempty"`
	// A selector on the objects' labels. {} selects all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// A CEL test of object and cluster. A source that fails it counts as absent.
	Filter string `json:"filter,omitempty"`
	// Versions, such as "v1beta1", to try in order on a cluster that does not serve apiVersion.
	AlternateVersions []string `json:"alternateVersions,omitempty"`
}

// ClusterRef is one step of a lookup. It may be written as the name alone.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type ClusterRef struct {
	// The name of a configured cluster, or "<name>.<namespace>" of a discovered one.
	Name string `json:"name"`
	// The group and version to read on this cluster, in place of sourceResource.apiVersion.
	APIVersion string `json:"apiVersion,omitempty"`
}

// MarshalJSON writes the name alone where it can.
func (c ClusterRef) MarshalJSON() ([]byte, error) {
	if c.APIVersion == "" {
		return json.Marshal(c.Name)
	}
	return json.Marshal(v1alpha1.ClusterReference(c))
}

// UnmarshalJSON never fails. The schema cannot refuse a wrong type here, and one such object would fail every list.
func (c *ClusterRef) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &c.Name) != nil && json.Unmarshal(text, (*v1alpha1.ClusterReference)(c)) != nil {
		*c = ClusterRef{Name: string(text)}
	}
	return nil
}
