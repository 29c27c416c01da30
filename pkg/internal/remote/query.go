// Package remote keeps the objects that are asked for from one cluster, and knows how far they can be trusted.
//
// A Cluster is told the set of Queries that matter, and runs the fewest list-and-watch loops, called feeds,
// that cover them. A feed handles any kind, as raw JSON. It is not a client-go Reflector, because a Reflector
// hides the very failures that must be reported here, and resumes where only a new list is safe.
package remote

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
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
}

// Covers reports whether an object with this name belongs to the Query, as far as a name can tell.
// It holds a remote to what it was asked for.
func (q Query) Covers(object types.NamespacedName) bool {
	inNamespace := object.Namespace == q.Namespace && q.Namespace != AllNamespaces ||
		q.Namespace == AllNamespaces && len(validation.IsDNS1123Label(object.Namespace)) == 0
	return inNamespace && (q.Name == "" || q.Name == object.Name) && strings.HasSuffix(object.Name, q.NameSuffix)
}

// State is how far the objects of a Query can be trusted.
type State struct {
	// Fault is zero while a healthy watch covers the Query.
	Fault cluster.Fault
	// APIVersion is what the objects were read at. It is empty if they never were.
	APIVersion string
	// DeniedSince is the time of the first Forbidden or KindNotServed after the last successful read.
	DeniedSince time.Time
	// Overdue is set if the first answer has taken so long that what was known before no longer counts as live.
	Overdue bool
}

// Live reports whether the objects are current.
func (s State) Live() bool { return s.Fault == cluster.Fault{} }

// EverListed reports whether the objects, current or not, are those of a complete list.
func (s State) EverListed() bool { return s.APIVersion != "" }

// Observation is what is known of one object.
type Observation struct {
	State
	// Source is the object as it was last seen, or nil if it was absent. It has no Document if it was too large.
	Source *payload.Source
}

// Listener is told of changes. It is called with no lock held, from several goroutines.
type Listener interface {
	// QueryChanged says that these objects of the Query have changed, and whether its State has.
	// When a Query turns live, all its objects count as changed.
	QueryChanged(query Query, objects []types.NamespacedName, stateChanged bool)
	// HealthChanged says that Cluster.Health has.
	HealthChanged()
}

// Options are the intervals and limits of a Cluster.
type Options struct {
	// WatchTimeout is the longest that a watch lasts. Each renewal shows that the stream is not frozen,
	// and has the remote check the credential and its permissions again.
	WatchTimeout time.Duration
	// PingInterval is how long a connection may be silent before it is tested.
	PingInterval time.Duration
	// MaxObjectBytes and MaxCacheBytes bound one object, and all that is held from one cluster.
	MaxObjectBytes, MaxCacheBytes int64
}

// ObjectBytesCeiling is the highest MaxObjectBytes: an object is indexed with 32-bit offsets.
const ObjectBytesCeiling = 1 << 30

// DefaultOptions are the defaults of the flags.
var DefaultOptions = Options{WatchTimeout: time.Minute, PingInterval: 10 * time.Second, MaxObjectBytes: 8 << 20, MaxCacheBytes: 512 << 20}
