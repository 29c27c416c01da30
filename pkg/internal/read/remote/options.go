// Package remote keeps the objects that are asked for from one cluster, and knows how far they can be trusted.
//
// A Cluster is told the set of queries that matter, and runs the fewest list-and-watch loops, called feeds,
// that cover them. A feed handles any kind, as raw JSON, and keeps only the views that its subscribers take of
// each object. It is not a client-go Reflector, because a Reflector hides the very failures that must be reported
// here, and resumes a watch without verifying it.
package remote

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/model/source"
)

// Listener is told of changes. It is called with no lock held, from several goroutines.
type Listener interface {
	// QueryChanged says that these objects of the Query have changed, and whether its State has.
	// When a Query turns live, all its objects count as changed.
	QueryChanged(query source.Query, objects []types.NamespacedName, stateChanged bool)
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
	// DenialGrace is how long a Forbidden or a KindNotServed is doubted.
	DenialGrace time.Duration
	// MaxObjectBytes and MaxCacheBytes bound one object, and all that is held from one cluster.
	MaxObjectBytes, MaxCacheBytes int64
}

// ObjectBytesCeiling is the highest MaxObjectBytes: an object is sorted with 32-bit offsets.
const ObjectBytesCeiling = 1 << 30

// DefaultOptions are the defaults of the flags.
var DefaultOptions = Options{
	WatchTimeout: time.Minute, PingInterval: 10 * time.Second, DenialGrace: 30 * time.Second,
	MaxObjectBytes: 8 << 20, MaxCacheBytes: 512 << 20,
}
