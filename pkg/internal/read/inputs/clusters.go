package inputs

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

var (
	secretKind            = source.NewKind("v1", "Secret")
	defaultKubeconfigKeys = []string{"kubeconfig", "value", "value.yaml"}
)

// clusterResolver finds the clusters of a configuration, and their current credentials.
type clusterResolver struct {
	tokens     *cluster.Tokens
	tunnelTo   func(cluster string) cluster.Tunnel
	files      memo[fileKey, *cluster.File]
	referenced memo[referenceKey, referencedSecret]
	discovery  discoverer
}

type fileKey struct{ path, context string }

type referencedSecret struct {
	kubeconfig  cluster.Kubeconfig
	renewsToken bool
}

type referenceKey struct {
	secret       payload.Payload
	key, context string
}

func (r *clusterResolver) resolve(in *plan.Input, host *hostCache, hostAccess cluster.Access) {
	r.files.sweep()
	r.referenced.sweep()
	for _, unit := range in.Units {
		if unit.Accepted == nil {
			continue
		}
		for i := range unit.Accepted.Clusters {
			resolved := r.resolveOne(&unit.Accepted.Clusters[i], host, hostAccess)
			resolved.Unit = unit.Name
			in.Clusters = append(in.Clusters, resolved)
		}
	}
	// The order of the rules decides which reads a Secret, so it must not change when a unit is edited.
	var rules []*config.Discovery
	byName := func(a, b plan.Unit) int { return strings.Compare(a.Name, b.Name) }
	for _, unit := range slices.SortedFunc(slices.Values(in.Units), byName) {
		for i := 0; unit.Accepted != nil && i < len(unit.Accepted.Discovery); i++ {
			rules = append(rules, &unit.Accepted.Discovery[i])
		}
	}
	discovered, gaps := r.discovery.discover(rules, host)
	in.Clusters, in.DiscoveryGaps = append(in.Clusters, discovered...), gaps
}

func (r *clusterResolver) resolveOne(
	declared *config.Cluster, host *hostCache, hostAccess cluster.Access,
) plan.Cluster {
	resolved := plan.Cluster{
		Name: declared.Name, Values: declared.Values(), Labels: declared.Labels, DeclaredBy: v1alpha1.DeclaredByConfiguration,
	}
	switch {
	case declared.Host:
		resolved.Access = hostAccess
	case declared.Agent:
		resolved.Access, resolved.UID = cluster.ThroughAgent(r.tunnelTo(declared.Name)), declared.UID
	case declared.SecretRef != nil:
		resolved.Secret = &v1alpha1.SecretReference{Namespace: declared.SecretRef.Namespace, Name: declared.SecretRef.Name}
		ref, found := declared.SecretRef, r.fromSecret(declared, host)
		access := found.kubeconfig.WithIdentity(declared.Identity, r.tokens).Resolve()
		resolved.Access = access.FromSecret(ref.Namespace, ref.Name)
		resolved.RenewsToken = found.renewsToken
	default:
		resolved.Access = r.files.get(fileKey{declared.Kubeconfig, declared.Context}, func() *cluster.File {
			return &cluster.File{Path: declared.Kubeconfig, Context: declared.Context}
		}).Load().WithIdentity(declared.Identity, r.tokens).Resolve()
	}
	return resolved
}

func (r *clusterResolver) fromSecret(declared *config.Cluster, host *hostCache) referencedSecret {
	ref := declared.SecretRef
	name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	objects, state := host.list(source.Query{Kind: secretKind, Namespace: ref.Namespace, Name: ref.Name})
	fault := state.Fault
	switch {
	case fault == source.NoAnswerYet:
	case !state.EverListed(), isRefused(state):
		fault = source.Misconfigured("the Secret %s cannot be read from the host: %s", name, fault.Cause)
	case len(objects) == 0:
		fault = source.Misconfigured("the Secret %s does not exist", name)
	default:
		text := objects[0].View.Data
		return r.referenced.get(referenceKey{text, ref.Key, declared.Context}, func() referencedSecret {
			s := decode[[]byte](text)
			if s.isTarget() {
				return referencedSecret{kubeconfig: cluster.Unusable(source.Misconfigured("the Secret %s is a target", name))}
			}
			return referencedSecret{kubeconfigIn(s, ref.Key, declared.Context), s.Labels[v1alpha1.LabelRenew] == "true"}
		})
	}
	return referencedSecret{kubeconfig: cluster.Unusable(fault)}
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
	return cluster.Unusable(
		source.Misconfigured("the Secret %s/%s has no key %s", s.Namespace, s.Name, strings.Join(keys, " or ")),
	)
}
