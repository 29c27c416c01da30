// Package config reads and checks the server's configuration.
//
// A configuration is any number of YAML or JSON documents, from files or ConfigMaps. Parse merges them
// and returns either all of it or its errors, so a caller never holds half a configuration.
package config

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// The type of a configuration document.
const (
	APIVersion = "config.mirror.example.io/v1alpha1"
	Kind       = "MirrorConfiguration"
)

// AllNamespaces stands for every namespace, where a namespace is expected.
const AllNamespaces = "*"

// Configuration says which objects are mirrored, and from which clusters.
type Configuration struct {
	// Always "config.mirror.example.io/v1alpha1".
	APIVersion string `json:"apiVersion"`
	// Always "MirrorConfiguration".
	Kind string `json:"kind"`
	// The clusters that are declared by name.
	Clusters []Cluster `json:"clusters,omitempty"`
	// Where on the host to look for objects that each declare a cluster.
	ClusterDiscovery []Discovery `json:"clusterDiscovery,omitempty"`
	// The entries, each of which produces one mirror or many.
	Mirrors []Mirror `json:"mirrors,omitempty"`

	// Documents is how many documents Parse found.
	Documents int `json:"-"`
	// Size is what counts against Options.MaxBytes: the bytes of the text, or what its aliases expand to if that is more.
	Size int64 `json:"-"`
}

// Cluster declares a cluster by exactly one of kubeconfig, secretRef, host and agent.
type Cluster struct {
	// A DNS label.
	Name string `json:"name"`
	// The path of a kubeconfig, relative to the configuration file.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// A Secret on the host that holds a kubeconfig.
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// Whether this is the host, read with the server's own identity.
	Host bool `json:"host,omitempty"`
	// Whether the cluster is read through an agent, which runs in it and connects to the host.
	Agent bool `json:"agent,omitempty"`
	// Replaces the kubeconfig's user with a short-lived token.
	Identity *Identity `json:"identity,omitempty"`
	// The context to use, in place of the kubeconfig's current one.
	Context string `json:"context,omitempty"`
	// The labels that a clusterSelector is matched against.
	Labels map[string]string `json:"labels,omitempty"`
}

// SecretRef names a kubeconfig in a Secret on the host.
type SecretRef struct {
	// The namespace of the Secret.
	Namespace string `json:"namespace"`
	// The name of the Secret.
	Name string `json:"name"`
	// The key of the kubeconfig. By default, the first there is of "kubeconfig", "value" and "value.yaml".
	Key string `json:"key,omitempty"`
}

// Format is the way in which an object on the host declares a cluster.
type Format string

// The formats that can be discovered.
const (
	FormatClusterAPI     Format = "ClusterAPI"
	FormatArgoCD         Format = "ArgoCD"
	FormatKubeconfig     Format = "Kubeconfig"
	FormatClusterProfile Format = v1alpha1.DeclaredByClusterProfile
)

// Formats lists every Format.
var Formats = []Format{FormatClusterAPI, FormatArgoCD, FormatKubeconfig, FormatClusterProfile}

// Discovery finds clusters in Secrets or ClusterProfiles on the host.
type Discovery struct {
	// Who writes the Secrets, or ClusterProfile.
	Format Format `json:"format"`
	// The namespaces to look in, or "*" for all.
	Namespaces []string `json:"namespaces"`
	// A selector on their labels. The Kubeconfig format needs one.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// For the Kubeconfig format, the key of the kubeconfig. The default is that of secretRef.
	Key string `json:"key,omitempty"`
	// Replaces each cluster's credentials with a short-lived token. The ClusterProfile format needs one.
	Identity *Identity `json:"identity,omitempty"`
}

// Mirror is one entry of the configuration.
type Mirror struct {
	// The name of the InputMirror. It may use $(cluster), $(clusterNamespace), $(namespace) and $(name).
	Name string `json:"name"`
	// The namespace of the InputMirror. It may use one of the same variables.
	Namespace string `json:"namespace"`
	// Labels for the InputMirror.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations for the InputMirror.
	Annotations map[string]string `json:"annotations,omitempty"`
	// The objects to mirror.
	SourceResource SourceResource `json:"sourceResource"`
	// The clusters to ask, in order. The first that has the object wins.
	Clusters []ClusterRef `json:"clusters,omitempty"`
	// Selects clusters by their labels, in place of clusters. {} selects all.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// When the lookup moves on to the next cluster. The default is IfNotFound.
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
}

// SourceResource selects objects in a cluster by exactly one of name and selector.
type SourceResource struct {
	// The group and version to read, such as "v1" or "apps/v1".
	APIVersion string `json:"apiVersion"`
	// The kind, such as "ConfigMap".
	Kind string `json:"kind"`
	// The namespace, or "*" for all. Omitted for a cluster-scoped kind.
	Namespace string `json:"namespace,omitempty"`
	// The name of the object.
	Name string `json:"name,omitempty"`
	// A selector on the objects' labels. {} selects all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Versions, such as "v1beta1", to try in order on a cluster that does not serve apiVersion.
	AlternateVersions []string `json:"alternateVersions,omitempty"`
}

// ClusterRef is one step of a lookup. It may be written as the name alone.
type ClusterRef struct {
	// The name of a configured cluster, or "<name>.<namespace>" of a discovered one.
	Name string `json:"name"`
	// The group and version to read on this cluster, in place of sourceResource.apiVersion.
	APIVersion string `json:"apiVersion,omitempty"`
}
