package inputs

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/naming"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/remote"
)

var capiClusterKind = remote.NewKind("cluster.x-k8s.io/v1beta2", "Cluster", "v1beta1", "v1")

// discoverer finds clusters in the host's Secrets.
type discoverer struct {
	secrets           memo[secretKey, *candidate]
	clusterLabels     memo[*payload.Source, map[string]string]
	withoutClusterAPI memo[remote.Query, *bool]
}

type secretKey struct {
	secret *payload.Source
	format config.Format
	key    string
}

// candidate is a cluster that a Secret declares, before clashes are settled.
type candidate struct {
	Cluster
	// givenName is what the Secret calls the cluster.
	givenName string
}

func (d *discoverer) discover(rules []config.Discovery, host *hostCache) (clusters []Cluster, blindspots []Blindspot) {
	d.secrets.sweep()
	d.clusterLabels.sweep()
	d.withoutClusterAPI.sweep()
	list := func(query remote.Query) (objects map[types.NamespacedName]*payload.Source, known bool) {
		objects, state := host.list(query)
		known = state.EverListed() || query.Kind == capiClusterKind && d.lacksClusterAPI(query, state)
		if !known || isShutOut(state) {
			blindspots = append(blindspots, Blindspot{query.Namespace, query.Kind.Kind, state.Fault})
		}
		return objects, known
	}

	// A Secret is one cluster, as the first rule that finds one in it reads it.
	seen := map[types.NamespacedName]bool{}
	for i := range rules {
		rule := &rules[i]
		for _, namespace := range rule.Namespaces {
			secrets, _ := list(secretsOf(rule, namespace))
			var capiClusters map[types.NamespacedName]*payload.Source
			if rule.Format == config.FormatClusterAPI {
				var known bool
				if capiClusters, known = list(remote.Query{Kind: capiClusterKind, Namespace: namespace}); !known {
					continue // With only some of its labels, a cluster would match the wrong selectors.
				}
			}
			for name, source := range secrets {
				found := d.secrets.get(secretKey{source, rule.Format, rule.Key}, func() *candidate { return declaredIn(decode[[]byte](source), rule) })
				if found != nil && !seen[name] {
					seen[name] = true
					clusters = append(clusters, d.withLabelsOf(found.Cluster, capiClusters[types.NamespacedName{Namespace: found.Secret.Namespace, Name: found.givenName}]))
				}
			}
		}
	}

	slices.SortStableFunc(clusters, ByPrecedence)
	renameDuplicates(clusters)
	return clusters, blindspots
}

// renameDuplicates leaves each name to the first cluster that has it, and gives the others names of their own.
func renameDuplicates(clusters []Cluster) {
	taken := map[string]bool{}
	for i := range clusters {
		c := &clusters[i]
		if taken[c.Name] {
			c.Values.Cluster = naming.UniqueShortName(c.Values.Cluster, c.Secret.Name)
			c.Name = c.Values.Cluster + "." + c.Values.ClusterNamespace
		}
		taken[c.Name] = true
	}
}

// lacksClusterAPI reports whether the host's last answer was that it has no Cluster kind.
func (d *discoverer) lacksClusterAPI(query remote.Query, state remote.State) bool {
	lacks := d.withoutClusterAPI.get(query, func() *bool { return new(bool) })
	if state.Fault.Reason != v1alpha1.ReasonClusterUnreachable {
		*lacks = state.Fault.Reason == v1alpha1.ReasonKindNotServed
	}
	return *lacks
}

func secretsOf(rule *config.Discovery, namespace string) remote.Query {
	format := formats[rule.Format]
	selectors := slices.DeleteFunc([]string{format.labelSelector, config.Selector(rule.Selector).String()}, func(s string) bool { return s == "" })
	return remote.Query{Kind: secretKind, Namespace: namespace, LabelSelector: strings.Join(selectors, ","), NameSuffix: format.nameSuffix}
}

func declaredIn(s *secret, rule *config.Discovery) *candidate {
	givenName, kubeconfig := formats[rule.Format].read(s, rule.Key)
	if givenName == "" {
		return nil
	}
	values := naming.Values{Cluster: naming.ShortName(givenName), ClusterNamespace: s.Namespace}
	return &candidate{givenName: givenName, Cluster: Cluster{
		Name: values.Cluster + "." + values.ClusterNamespace, Values: values, Labels: s.Labels, DeclaredBy: string(rule.Format),
		Secret: &v1alpha1.SecretReference{Namespace: s.Namespace, Name: s.Name, CreationTimestamp: s.CreationTimestamp},
		Access: kubeconfig.Untrusted().Resolve().FromSecret(s.Namespace, s.Name),
	}}
}

func (d *discoverer) withLabelsOf(c Cluster, capiCluster *payload.Source) Cluster {
	if capiCluster != nil {
		c.Labels = labels.Merge(c.Labels, d.clusterLabels.get(capiCluster, func() map[string]string {
			return decode[string](capiCluster).Labels
		}))
	}
	return c
}

// Undiscovered returns a stand-in for a cluster that discovery does not show, given where it cannot see.
func Undiscovered(name string, blindspots []Blindspot) Cluster {
	values, _ := config.DiscoveredValues(name)
	fault := cluster.Misconfigured("no Secret that declares it has been discovered")
	if at := slices.IndexFunc(blindspots, func(b Blindspot) bool { return b.Hides(values.ClusterNamespace) }); at >= 0 {
		if fault = blindspots[at].Fault; fault != cluster.NoAnswerYet {
			fault = cluster.Misconfigured("discovery cannot read the host: %s", fault.Cause)
		}
	}
	return Cluster{Name: name, Values: values, Access: cluster.NoAccess(fault)}
}
