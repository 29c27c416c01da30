package inputs

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/json"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/host"
)

// hostCache watches whatever was read from it between the last begin and end. It is for one goroutine.
type hostCache struct {
	cache   *host.Cache
	changed notify.Signal

	read            map[source.Query]source.Viewer
	unanswered      bool
	unansweredSince time.Time
}

// hostReader keeps the fields of a hostObject.
var hostReader = definition.New(&config.Mirror{Projection: &v1alpha1.Projection{
	Include: []string{
		"/metadata/uid", "/metadata/creationTimestamp", "/metadata/deletionTimestamp", "/metadata/labels",
		"/data", "/binaryData",
		"/status/accessProviders", "/status/credentialProviders",
	},
}}).Viewer

func newHostCache(ctx context.Context, from *host.Host) *hostCache {
	h := &hostCache{changed: notify.NewSignal()}
	h.cache = from.NewCache(ctx, func(source.Query, []types.NamespacedName, bool) { h.changed.Send() })
	return h
}

func (h *hostCache) begin() {
	h.read, h.unanswered = map[source.Query]source.Viewer{}, false
}

// list returns the objects as they were last seen, so that an outage of the host takes nothing away.
func (h *hostCache) list(query source.Query) ([]source.Observation, source.State) {
	objects, state := h.cache.List(query)
	h.read[query], h.unanswered = hostReader, h.unanswered || state.Fault == source.NoAnswerYet
	return objects, state
}

// secretQueries returns those that were read since begin.
func (h *hostCache) secretQueries() sets.Set[source.Query] {
	queries := sets.New[source.Query]()
	for query := range h.read {
		if query.Kind == secretKind {
			queries.Insert(query)
		}
	}
	return queries
}

// isRefused reports whether changes are being missed. A host that is simply down has none to miss.
func isRefused(state source.State) bool {
	return state.Fault.Reason == v1alpha1.ReasonForbidden || state.Fault.Reason == v1alpha1.ReasonUnauthorized
}

func (h *hostCache) end() (unansweredFor time.Duration, waiting bool) {
	h.cache.SetQueries(h.read)
	if !h.unanswered {
		h.unansweredSince = time.Time{}
	} else if h.unansweredSince.IsZero() {
		h.unansweredSince = time.Now()
	}
	return time.Since(h.unansweredSince), h.unanswered
}

// hostObject is what is needed of a Secret, a ConfigMap, a Namespace, a Cluster API Cluster or a ClusterProfile.
type hostObject[Value string | []byte] struct {
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]Value  `json:"data"`
	BinaryData        map[string][]byte `json:"binaryData"`
	Status            profileStatus     `json:"status"`
}

type secret = hostObject[[]byte]

// isTarget is set for what a remote's owner may have written, which is never trusted as a credential.
func (o *hostObject[Value]) isTarget() bool { return o.Labels[v1alpha1.LabelTarget] != "" }

func decode[Value string | []byte](text payload.Payload) *hostObject[Value] {
	object := &hostObject[Value]{}
	_ = json.UnmarshalCaseSensitivePreserveInts(payload.Bytes(text.Text()), object) // The host has validated it.
	return object
}

// memo keeps the results that were asked for since the last sweep, so that an unchanged object is parsed once.
type memo[K comparable, V any] struct{ current, previous map[K]V }

func (m *memo[K, V]) get(key K, compute func() V) V {
	value, found := m.current[key]
	if !found {
		value, found = m.previous[key]
		if !found {
			value = compute()
		}
		m.current[key] = value
	}
	return value
}

func (m *memo[K, V]) sweep() { m.previous, m.current = m.current, map[K]V{} }
