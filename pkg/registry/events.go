package registry

import (
	"io"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/metrics"

	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// CopyHeader on a watch asks for what a replica's copy needs too: a bookmark for each change that has no object,
	// and the two members below.
	CopyHeader = "X-Mirror-Copy"
	// WithdrawsMember opens an event that has hidden data from the history.
	WithdrawsMember = `"withdraws":true,`
	// EvictedMember comes next if the object's data has left the history.
	EvictedMember = `"evicted":true,`
)

// eventBatch is many events that the generic server takes for one. It lets a runtime.CacheableObject write itself,
// so they share one flush and their data is not copied.
type eventBatch struct {
	kind   *Kind
	format *format
	events []store.Event
	// reader is charged for the objects while they are being written. It is nil if they are charged already.
	reader *readers.Request
}

var _ runtime.CacheableObject = (*eventBatch)(nil)

func (b *eventBatch) GetObjectKind() schema.ObjectKind { return b.kind.typeMeta("") }
func (b *eventBatch) DeepCopyObject() runtime.Object   { return new(*b) }
func (b *eventBatch) GetObject() runtime.Object        { return b }

func (b *eventBatch) CacheEncode(_ runtime.Identifier, _ func(runtime.Object, io.Writer) error, w io.Writer) error {
	b.reader.Hold(2 * sizeOf(b.events)) // The next batch may be waiting.
	defer b.reader.Hold(0)
	out := watchOutputs.open(w)
	for _, event := range b.events {
		out.add("{")
		if b.format.forCopy && event.Withdraws {
			out.add(WithdrawsMember)
		}
		if event.Object.LacksContent() {
			out.add(EvictedMember)
		}
		out.add(`"type":"`, string(event.Type), `","object":`)
		if event.Type == watch.Bookmark {
			out.add(`{"metadata":{"resourceVersion":"`, strconv.FormatUint(event.Version, 10), `"}}`)
		} else {
			(&item{b.kind, event.Object, event.Version}).addTo(out, b.format)
		}
		out.add("}\n")
		out.flushIfFull()
	}
	if uncounted := len(b.events) - 1; uncounted > 0 {
		metrics.WatchEvents.WithLabelValues(b.kind.gvk.Group, b.kind.gvk.Version, b.kind.Resource).Add(float64(uncounted))
	}
	return out.close()
}

func sizeOf(events []store.Event) (bytes int64) {
	for _, event := range events {
		bytes += event.Object.Size()
	}
	return bytes
}
