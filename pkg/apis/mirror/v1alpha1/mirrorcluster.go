package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MirrorCluster is a live, read-only view of one cluster that mirrors are read from.
type MirrorCluster struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The labels are those that a clusterSelector is matched against.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Where the cluster was declared, and its address.
	Spec MirrorClusterSpec `json:"spec"`
	// Whether the cluster answers, and what is wrong on it.
	Status MirrorClusterStatus `json:"status"`
}

// MirrorClusterSpec says where a cluster was declared.
type MirrorClusterSpec struct {
	// "Configuration", or the format that it was discovered in: "ClusterAPI", "ArgoCD", "Kubeconfig" or "ClusterProfile".
	DeclaredBy string `json:"declaredBy"`
	// The Secret on the host that holds the cluster's credentials, if one does.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty"`
	// The ClusterProfile on the host that the cluster was discovered from, if it was.
	// +optional
	ProfileRef *SecretReference `json:"profileRef,omitempty"`
	// Whether the cluster is read through its agent.
	// +optional
	Agent bool `json:"agent,omitempty"`
	// The URL of the cluster's API server. Absent while its credentials cannot be read, and with an agent.
	// +optional
	Server string `json:"server,omitempty"`
}

// The values of spec.declaredBy that are not the format of a Secret.
const (
	DeclaredByConfiguration  = "Configuration"
	DeclaredByClusterProfile = "ClusterProfile"
)

// SecretReference identifies a Secret, or a ClusterProfile, on the host.
type SecretReference struct {
	// The namespace of the Secret.
	Namespace string `json:"namespace"`
	// The name of the Secret.
	Name string `json:"name"`
	// When a discovered Secret was created. Of two clusters with one short name, the older has precedence.
	// +optional
	CreationTimestamp metav1.Time `json:"creationTimestamp,omitzero"`
}

// MirrorClusterStatus is the state of a cluster.
type MirrorClusterStatus struct {
	// The version that the cluster last reported, such as "v1.37.2".
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// Connected says whether the cluster answers and accepts the server's credentials.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// How many problems there are, including those that the list leaves out.
	ProblemCount int32 `json:"problemCount"`
	// The first 20 configuration entries that are incomplete or unsynced on this cluster.
	// +optional
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is one reason why a configuration entry is incomplete or unsynced on a cluster.
type Problem struct {
	// The entry's namespace and name as they are configured, joined by a slash.
	Entry string `json:"entry"`
	// A reason of the Synced condition, or NameClash.
	Reason string `json:"reason"`
	// The cause, for people.
	Message string `json:"message"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MirrorClusterList is a list of MirrorClusters.
type MirrorClusterList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// The clusters, ordered by name.
	Items []MirrorCluster `json:"items"`
}
