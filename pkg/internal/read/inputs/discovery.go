package inputs

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

var capiClusterKind = source.NewKind("cluster.x-k8s.io/v1beta2", "Cluster", "v1beta1", "v1")

// discoverer finds clusters in the host's Secrets and ClusterProfiles. The code calls both Secrets.
type discoverer struct {
	tokens            *cluster.Tokens
	secrets           memo[secretKey, *candidate]
	capiClusters      memo[payload.Payload, *metav1.ObjectMeta]
	withoutClusterAPI memo[source.Query, *bool]
	// gaps are those of the discovery that is under way.
	gaps []plan.DiscoveryGap
}

type secretKey struct {
	secret payload.Payload
	rule   *config.Discovery
}

// candidate is a cluster that a Secret declares, before clashes are resolved.
type candidate struct {
	plan.Cluster
	// givenName is what the Secret calls the cluster.
	givenName string
}

func (d *discoverer) discover(
	rules []*config.Discovery, host *hostCache,
) (clusters []plan.Cluster, _ []plan.DiscoveryGap) {
	d.secrets.sweep()
	d.capiClusters.sweep()
	d.withoutClusterAPI.sweep()
	d.gaps = nil
	for _, rule := range rules {
		for _, namespace := range rule.Namespaces {
			clusters = append(clusters, d.discoverIn(namespace, rule, host)...)
		}
	}
	// A Secret is one cluster, as the first rule that finds one in it reads it.
	slices.SortStableFunc(clusters, plan.ByPrecedence)
	clusters = slices.CompactFunc(clusters, func(a, b plan.Cluster) bool { return plan.ByPrecedence(a, b) == 0 })
	renameDuplicates(clusters)
	return clusters, d.gaps
}

func (d *discoverer) discoverIn(namespace string, rule *config.Discovery, host *hostCache) (clusters []plan.Cluster) {
	secrets, _ := d.list(secretsOf(rule, namespace), host)
	capiLabels := map[types.NamespacedName]map[string]string{}
	if rule.Format == config.FormatClusterAPI {
		objects, known := d.list(source.Query{Kind: capiClusterKind, Namespace: namespace}, host)
		if !known {
			return nil // With only some of its labels, a cluster would match the wrong selectors.
		}
		for _, object := range objects {
			text := object.View.Data
			metadata := d.capiClusters.get(text, func() *metav1.ObjectMeta { return &decode[string](text).ObjectMeta })
			capiLabels[types.NamespacedName{Namespace: metadata.Namespace, Name: metadata.Name}] = metadata.Labels
		}
	}
	for _, object := range secrets {
		key := secretKey{object.View.Data, rule}
		found := d.secrets.get(key, func() *candidate { return d.declaredIn(decode[[]byte](key.secret), rule) })
		if found == nil {
			continue
		}
		c := found.Cluster
		if more := capiLabels[types.NamespacedName{Namespace: c.Secret.Namespace, Name: found.givenName}]; more != nil {
			c.Labels = labels.Merge(c.Labels, more)
		}
		clusters = append(clusters, c)
	}
	return clusters
}

// list notes a gap if the objects are not known, or may be out of date.
func (d *discoverer) list(query source.Query, host *hostCache) (objects []source.Observation, known bool) {
	objects, state := host.list(query)
	known = state.EverListed() || query.Kind == capiClusterKind && d.lacksClusterAPI(query, state)
	if !known || isRefused(state) {
		d.gaps = append(d.gaps, plan.DiscoveryGap{Namespace: query.Namespace, Kind: query.Kind.Kind, Fault: state.Fault})
	}
	return objects, known
}

// renameDuplicates leaves each name to the first cluster that has it, and gives the others names of their own.
func renameDuplicates(clusters []plan.Cluster) {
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
func (d *discoverer) lacksClusterAPI(query source.Query, state source.State) bool {
	lacks := d.withoutClusterAPI.get(query, func() *bool { return new(bool) })
	if state.Fault.Reason != v1alpha1.ReasonClusterUnreachable {
		*lacks = state.Fault.Reason == v1alpha1.ReasonKindNotServed
	}
	return *lacks
}

func secretsOf(rule *config.Discovery, namespace string) source.Query {
	format := formats[rule.Format]
	selectors := slices.DeleteFunc([]string{format.labelSelector, config.Selector(rule.Selector).String()},
		func(s string) bool { return s == "" })
	return source.Query{
		Kind:          cmp.Or(format.kind, secretKind),
		Namespace:     namespace,
		LabelSelector: strings.Join(selectors, ","),
		NameSuffix:    format.nameSuffix,
	}
}

func (d *discoverer) declaredIn(s *secret, rule *config.Discovery) *candidate {
	givenName, kubeconfig := formats[rule.Format].read(s, rule)
	if givenName == "" || s.isTarget() {
		return nil
	}
	values := naming.Values{Cluster: naming.ShortName(givenName), ClusterNamespace: s.Namespace}
	return &candidate{givenName: givenName, Cluster: plan.Cluster{
		Name:       values.Cluster + "." + values.ClusterNamespace,
		Values:     values,
		Labels:     s.Labels,
		DeclaredBy: string(rule.Format),
		Secret:     &v1alpha1.SecretReference{Namespace: s.Namespace, Name: s.Name, CreationTimestamp: s.CreationTimestamp},
		Access:     kubeconfig.WithIdentity(rule.Identity, d.tokens).Untrusted().Resolve().FromSecret(s.Namespace, s.Name),
	}}
}
