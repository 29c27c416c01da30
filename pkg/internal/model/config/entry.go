package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// The methods here are for entries that Parse has returned.

// ID names the entry in messages.
func (m *Mirror) ID() string { return naming.Key(cmp.Or(m.Namespace, AllNamespaces), m.Name) }

// NameClaim is what no two entries without variables may have in common. Different selectors may share a name.
func (m *Mirror) NameClaim() string {
	if m.NamespaceSelector == nil {
		return m.ID()
	}
	return m.ID() + " in {" + Selector(m.NamespaceSelector).String() + "}"
}

// Pattern returns the templates of the entry's mirrors, with what the entry fixes of the source filled in.
func (m *Mirror) Pattern() naming.Pattern { return m.patternWith(m.Name) }

// TargetPattern is Pattern for the entry's targets.
func (m *Mirror) TargetPattern() naming.Pattern { return m.patternWith(cmp.Or(m.Target.Name, m.Name)) }

func (m *Mirror) patternWith(nameTemplate string) naming.Pattern {
	namespace, _ := naming.ParseNamespace(m.Namespace)
	if m.NamespaceSelector != nil {
		namespace = naming.AnySelected
	}
	name, _ := naming.ParseName(nameTemplate)
	fixed := naming.Values{SourceName: m.SourceResource.Name}
	if m.SourceResource.Namespace != AllNamespaces {
		fixed.SourceNamespace = m.SourceResource.Namespace
	}
	return naming.Pattern{Namespace: namespace, Name: name}.Bind(fixed)
}

// SelectsMany reports whether it takes the remote's objects to know which mirrors the entry has.
func (m *Mirror) SelectsMany() bool {
	return m.SourceResource.Selector != nil || m.SourceResource.Namespace == AllNamespaces
}

// Digest identifies the entry by its meaning: neither layout nor a default that is spelled out changes it.
func (m *Mirror) Digest() string {
	if t := m.Target; t != nil && t.Kind == v1alpha1.TargetSecret && t.Type == "" { // Rosters hold digests of this form.
		m = new(*m)
		m.Target = new(*t)
		m.Target.Type = string(corev1.SecretTypeOpaque)
	}
	text, err := json.Marshal(m)
	if err == nil {
		text, err = jsontext.AppendFormat(nil, text,
			jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(true), payload.Lenient)
	}
	if err != nil {
		panic(fmt.Sprintf("encoding an entry: %v", err))
	}
	return payload.Digest(text)
}

func (m *Mirror) omitDefaults() {
	if m.FallbackPolicy == v1alpha1.FallbackIfNotFound {
		m.FallbackPolicy = ""
	}
	if p := m.Projection; p != nil && len(p.Include)+len(p.Exclude)+len(p.Require) == 0 {
		m.Projection = nil
	}
	for i := range m.Clusters {
		if m.Clusters[i].APIVersion == m.SourceResource.APIVersion {
			m.Clusters[i].APIVersion = ""
		}
	}
}

// APIVersionOn returns the group and version that the entry prefers on a cluster.
func (m *Mirror) APIVersionOn(cluster ClusterRef) string {
	return cmp.Or(cluster.APIVersion, m.SourceResource.APIVersion)
}

// Selector compiles a selector that Parse has checked. A nil one selects everything.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	compiled, _ := metav1.LabelSelectorAsSelector(selector)
	return compiled
}

// Values returns what the cluster variables stand for on this cluster.
func (c *Cluster) Values() naming.Values {
	values := naming.Values{Cluster: c.Name}
	if c.SecretRef != nil {
		values.ClusterNamespace = c.SecretRef.Namespace
	}
	return values
}

// DiscoveredValues returns what the cluster variables stand for on the discovered cluster with this name.
func DiscoveredValues(name string) (values naming.Values, ok bool) {
	values.Cluster, values.ClusterNamespace, ok = strings.Cut(name, ".")
	return values, ok
}
