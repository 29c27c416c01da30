// +k8s:deepcopy-gen=package
// +groupName=config.mirror.example.io

// Package v1alpha1 holds MirrorDefinition, and the entry that it shares with the server's configuration.
package v1alpha1
