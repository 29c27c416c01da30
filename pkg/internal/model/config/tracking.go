package config

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file has the labels and annotations by which other tools track their objects.

// These are the annotations by which Helm knows its objects, and whether it may delete one.
const (
	HelmRelease = "meta.helm.sh/release-name"
	HelmPolicy  = "helm.sh/resource-policy"
)

var (
	// Each of trackingLabels is a key, or the start of some.
	trackingLabels = []string{
		"app.kubernetes.io/instance", "argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name",
		"helm.toolkit.fluxcd.io/name",
	}
	// NeverPruned keeps Argo CD and Flux from deleting an object that was theirs before it was handed over.
	NeverPruned = map[string]string{
		"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
		"argocd.argoproj.io/sync-options":    "Prune=false",
		"kustomize.toolkit.fluxcd.io/prune":  "disabled",
	}
	// OwnershipKeys are the other labels and annotations by which tools find what they may delete.
	OwnershipKeys = []string{
		"argocd.argoproj.io/tracking-id", corev1.LastAppliedConfigAnnotation, "applyset.kubernetes.io/part-of",
		"config.k8s.io/owning-inventory", "kapp.k14s.io/app", "kapp.k14s.io/association", "objectset.rio.cattle.io/hash",
		"reconcile.external-secrets.io/created-by", HelmRelease, "meta.helm.sh/release-namespace",
	}
)

// IsTrackingLabel reports whether a key makes Argo CD or Flux take an object for its own.
func IsTrackingLabel(key string) bool {
	return slices.ContainsFunc(trackingLabels, func(start string) bool { return strings.HasPrefix(key, start) })
}

// isTrackingAnnotation reports whether a key says whose an object is, or whether its owner may delete it.
func isTrackingAnnotation(key string) bool {
	return NeverPruned[key] != "" || slices.Contains(OwnershipKeys, key) || IsTrackingLabel(key) ||
		key == HelmPolicy
}
