package inputs

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/remote"
)

var (
	secretKind            = remote.NewKind("v1", "Secret")
	defaultKubeconfigKeys = []string{"kubeconfig", "value", "value.yaml"}
)

// clusterResolver finds the clusters of a configuration, and their current credentials.
type clusterResolver struct {
	files      memo[fileKey, *cluster.File]
	referenced memo[referenceKey, cluster.Kubeconfig]
	discovery  discoverer
}

type fileKey struct{ path, context string }

type referenceKey struct {
	secret       payload.Payload
	key, context string
}

func (r *clusterResolver) resolve(configuration *config.Configuration, host *hostCache, hostAccess cluster.Access) ([]Cluster, []Blindspot) {
	r.files.sweep()
	r.referenced.sweep()
	var clusters []Cluster
	for i := range configuration.Clusters {
		declared := &configuration.Clusters[i]
		resolved := Cluster{Name: declared.Name, Values: declared.Values(), Labels: declared.Labels, DeclaredBy: v1alpha1.DeclaredByConfiguration}
		switch {
		case declared.Host:
			resolved.Access = hostAccess
		case declared.SecretRef != nil:
			resolved.Secret = &v1alpha1.SecretReference{Namespace: declared.SecretRef.Namespace, Name: declared.SecretRef.Name}
			resolved.Access = r.fromSecret(declared, host)
		default:
			resolved.Access = r.files.get(fileKey{declared.Kubeconfig, declared.Context}, func() *cluster.File {
				return &cluster.File{Path: declared.Kubeconfig, Context: declared.Context}
			}).Resolve()
		}
		clusters = append(clusters, resolved)
	}
	slices.SortFunc(clusters, ByPrecedence)
	discovered, blindspots := r.discovery.discover(configuration.ClusterDiscovery, host)
	return append(clusters, discovered...), blindspots
}

func (r *clusterResolver) fromSecret(declared *config.Cluster, host *hostCache) cluster.Access {
	ref := declared.SecretRef
	name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	objects, state := host.list(remote.Query{Kind: secretKind, Namespace: ref.Namespace, Name: ref.Name})
	switch source := objects[name]; {
	case state.Fault == cluster.NoAnswerYet:
		return cluster.NoAccess(state.Fault)
	case !state.EverListed(), isShutOut(state):
		return cluster.NoAccess(cluster.Misconfigured("the Secret %s cannot be read from the host: %s", name, state.Fault.Cause))
	case source == nil:
		return cluster.NoAccess(cluster.Misconfigured("the Secret %s does not exist", name))
	default:
		return r.referenced.get(referenceKey{source.Document, ref.Key, declared.Context}, func() cluster.Kubeconfig {
			return kubeconfigIn(decode[[]byte](source), ref.Key, declared.Context)
		}).Resolve().FromSecret(ref.Namespace, ref.Name)
	}
}

// kubeconfigIn parses the kubeconfig under key, or under the first default key that there is.
func kubeconfigIn(s *secret, key, context string) cluster.Kubeconfig {
	keys := defaultKubeconfigKeys
	if key != "" {
		keys = []string{key}
	}
	for _, key := range keys {
		if content, found := s.Data[key]; found {
			return cluster.Parse(content, context, "")
		}
	}
	return cluster.Unusable(cluster.Misconfigured("the Secret %s/%s has no key %s", s.Namespace, s.Name, strings.Join(keys, " or ")))
}
