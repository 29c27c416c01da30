// Package config reads and checks the server's configuration.
//
// A configuration is any number of YAML or JSON documents, from files or ConfigMaps. Parse merges them
// and returns either all of it or its errors, so a caller never holds half a configuration.
package config

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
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
	// What the MirrorDefinitions of other namespaces may read.
	Grants []Grant `json:"grants,omitempty"`

	// Definitions are the MirrorDefinitions that LoadWithManifests found.
	Definitions []Definition `json:"-"`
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
	// With agent, the UID of the cluster's namespace kube-system. The agent of any other cluster is then refused.
	UID string `json:"uid,omitempty"`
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
type Mirror configv1alpha1.Entry

// The parts of a Mirror.
type (
	SourceResource = configv1alpha1.SourceResource
	ClusterRef     = configv1alpha1.ClusterRef
)
