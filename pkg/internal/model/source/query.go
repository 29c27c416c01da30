// Package source has the terms in which objects are asked for from a cluster, and in which the answers come.
//
// It holds values only, so the code that decides things needs no network to be tested.
package source

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
)

// AllNamespaces is the Namespace of a Query over every namespace.
const AllNamespaces = "*"

// Kind is a kind and the versions that it may be read at.
type Kind struct {
	schema.GroupKind
	versions string // in order of preference, joined by commas so that a Kind is comparable
}

// NewKind returns the kind at apiVersion, or else at the first of alternateVersions that a cluster serves.
func NewKind(apiVersion, kind string, alternateVersions ...string) Kind {
	preferred := schema.FromAPIVersionAndKind(apiVersion, kind)
	return Kind{preferred.GroupKind(), strings.Join(append([]string{preferred.Version}, alternateVersions...), ",")}
}

// IsMirror reports whether the kind is InputMirror.
func (k Kind) IsMirror() bool { return k.Kind == "InputMirror" && k.Group == v1alpha1.GroupName }

// APIVersions returns the groups and versions to try, in order.
func (k Kind) APIVersions() []string {
	versions := strings.Split(k.versions, ",")
	for i, version := range versions {
		versions[i] = schema.GroupVersion{Group: k.Group, Version: version}.String()
	}
	return versions
}

// Query is a set of objects in a cluster.
type Query struct {
	Kind Kind
	// Namespace is a name, AllNamespaces, or empty for a cluster-scoped kind.
	Namespace string
	// Name is empty for all objects that match LabelSelector and end in NameSuffix.
	Name          string
	LabelSelector string
	NameSuffix    string
	// Tenant is the namespace whose definitions ask, and Expressions stands for those that run on each object.
	// Queries that differ only in these share a watch, but are held and computed apart, so none can delay another.
	Tenant      string
	Expressions ViewID
}

// Request returns the part of the Query that the cluster sees.
func (q Query) Request() Query {
	q.Tenant, q.Expressions = "", ViewID{}
	return q
}

// Covers reports whether an object with this name belongs to the Query, as far as a name can tell.
// It holds a remote to what it was asked for.
func (q Query) Covers(object types.NamespacedName) bool {
	inNamespace := object.Namespace == q.Namespace && q.Namespace != AllNamespaces ||
		q.Namespace == AllNamespaces && len(validation.IsDNS1123Label(object.Namespace)) == 0
	return inNamespace && (q.Name == "" || q.Name == object.Name) && strings.HasSuffix(object.Name, q.NameSuffix)
}

// IsOneObject reports whether the Query has at most one object.
func (q Query) IsOneObject() bool { return q.Name != "" && q.Namespace != AllNamespaces }

// Party returns who pays for the Query.
func (q Query) Party() share.Party { return share.Party(q.Tenant) }

// Subscriber is one user of a Query.
type Subscriber struct {
	// ID tells it from the Query's other subscribers.
	ID     string
	Viewer Viewer
	// MirrorBytes is the memory that it takes elsewhere for each object.
	MirrorBytes int64
}
