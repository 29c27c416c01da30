// Package remote holds the objects that are asked for from one cluster, within a memory budget.
//
// Each Query has a subscription, which keeps only the views that its subscribers take of each object. A consumer fills
// the subscriptions of one party from a feed, and all consumers that need the same objects share that feed.
package remote

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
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
	listwatch.Options
	// DenialGrace is how long a Forbidden or a KindNotServed is doubted.
	DenialGrace time.Duration
	// MaxCacheBytes bounds all that the platform holds from one cluster.
	MaxCacheBytes int64
}

// ObjectBytesCeiling is the highest MaxObjectBytes: an object is sorted with 32-bit offsets.
const ObjectBytesCeiling = 1 << 30

// DefaultOptions are the defaults of the flags.
var DefaultOptions = Options{Options: listwatch.DefaultOptions, DenialGrace: 30 * time.Second, MaxCacheBytes: 512 << 20}
