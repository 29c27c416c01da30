package registry

import (
	"context"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	bookmarkInterval = time.Minute
	// lastBookmarkLead is how long before its deadline a watch gets a last bookmark to resume from.
	lastBookmarkLead = 2 * time.Second
)

// Watch implements rest.Watcher.
func (r *REST) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	version, err := parseVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	selection := store.Select(request.NamespaceValue(ctx), options.LabelSelector, options.FieldSelector)
	writer, err := r.enterCollection(ctx, selection)
	if err != nil {
		return nil, err
	}

	f := formatFrom(ctx)
	selection = selection.Within(readers.From(ctx).NewJob(ctx))
	var initial []*store.Object
	var initialVersion uint64
	var cursor *store.Cursor
	switch {
	case ptr.Deref(options.SendInitialEvents, version == 0):
		if err := r.waitForVersion(ctx, version); err != nil {
			return failedWatch(err), nil
		}
		snapshot := r.store.Current()
		if initial, _, err = readPage(snapshot, selection, "", 0); err != nil {
			return nil, err
		}
		initialVersion = snapshot.Version()
		if !readers.From(ctx).Reserve(int64(len(initial)) * pointerBytes) {
			return nil, errOverShare
		}
		cursor = r.store.Follow(selection, initialVersion)
	case version == 0:
		cursor = r.store.Follow(selection, r.store.Version())
	default:
		if cursor, err = r.store.Resume(selection, version); err != nil {
			return failedWatch(
				apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, r.store.Version())),
			), nil
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{
		kind: r.kind, cursor: cursor, bookmarks: options.AllowWatchBookmarks,
		format: f, reader: readers.From(ctx), results: make(chan watch.Event), cancel: cancel,
	}
	cursor.ForCopy = f.forCopy && f.direct
	markInitialEnd := options.AllowWatchBookmarks && ptr.Deref(options.SendInitialEvents, false)
	go func() {
		defer close(w.results)
		defer cursor.Close()
		if !w.sendInitial(ctx, initial) {
			return
		}
		initial = nil // or the watch would hold it for as long as it lasts
		if markInitialEnd {
			w.sendBookmark(ctx, initialVersion, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		}
		w.follow(ctx, writer.Stopped())
	}()
	return w, nil
}

// failedWatch reports an error in the stream, where clients look for it, after HTTP 200.
func failedWatch(err error) watch.Interface {
	events := make(chan watch.Event, 1)
	events <- errorEvent(err)
	close(events)
	return watch.NewProxyWatcher(events)
}

func errorEvent(err error) watch.Event {
	return watch.Event{Type: watch.Error, Object: responsewriters.ErrorToAPIStatus(err)}
}

type watcher struct {
	kind      *Kind
	cursor    *store.Cursor
	bookmarks bool
	format    format
	reader    *readers.Request
	// reserved is what the reader has been charged for converting one event.
	reserved int64
	// results has no buffer, so a client that stalls holds two batches at most.
	results chan watch.Event
	cancel  context.CancelFunc
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.results }
func (w *watcher) Stop()                          { w.cancel() }

func (w *watcher) sendInitial(ctx context.Context, objects []*store.Object) bool {
	var total int64
	for _, object := range objects {
		total += object.Size()
	}
	w.reader.Hold(total)
	defer w.reader.Release(int64(len(objects)) * pointerBytes)
	defer w.reader.Hold(0)
	var events []store.Event
	var bytes int64
	for i, object := range objects {
		events = append(events, store.Event{Type: watch.Added, Object: object, Version: object.Version()})
		if bytes += object.Size(); bytes < store.BatchBytes && i < len(objects)-1 {
			continue
		}
		if !w.sendEvents(ctx, events, nil) {
			return false
		}
		events, bytes = nil, 0
	}
	return true
}

func (w *watcher) follow(ctx context.Context, writerStopped <-chan struct{}) {
	bookmarkDue := time.NewTimer(untilBookmark(ctx))
	defer bookmarkDue.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.cursor.Ready():
			if _, ok := w.sendBatch(ctx); !ok {
				return
			}
		case <-bookmarkDue.C:
			if !w.catchUp(ctx) {
				return
			}
			bookmarkDue.Reset(untilBookmark(ctx))
		case <-writerStopped:
			// The client gets all that was written, so it can resume wherever the next writer runs.
			w.catchUp(ctx)
			return
		}
	}
}

func untilBookmark(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		if left := time.Until(deadline) - lastBookmarkLead; left > 0 {
			return min(left, bookmarkInterval)
		}
	}
	return bookmarkInterval
}

// catchUp sends every unread event and then, where the client allows it, a bookmark.
func (w *watcher) catchUp(ctx context.Context) bool {
	for {
		version, ok := w.sendBatch(ctx)
		if !ok {
			return false
		}
		select {
		case <-w.cursor.Ready():
		default:
			return !w.bookmarks || w.sendBookmark(ctx, version, nil)
		}
	}
}

// sendBatch sends one batch of events, and returns the version up to which the client has them all.
func (w *watcher) sendBatch(ctx context.Context) (version uint64, ok bool) {
	events, version, err := w.cursor.Read(nil)
	if err != nil { // It is not sent if the cause is that the watch has ended.
		w.send(ctx, errorEvent(apierrors.NewResourceExpired("the watch fell too far behind")))
		return 0, false
	}
	return version, len(events) == 0 || w.sendEvents(ctx, events, w.reader)
}

// sendEvents charges holder, which may be nil, for the objects until they are sent.
func (w *watcher) sendEvents(ctx context.Context, events []store.Event, holder *readers.Request) bool {
	if w.format.direct {
		return w.send(ctx, watch.Event{Type: watch.Modified, Object: &eventBatch{w.kind, &w.format, events, holder}})
	}
	holder.Hold(sizeOf(events))
	defer holder.Hold(0)
	for _, event := range events {
		if !w.reserveToConvert(event.Object) {
			w.send(ctx, errorEvent(errOverShare))
			return false
		}
		if !w.send(ctx, watch.Event{Type: event.Type, Object: &item{w.kind, event.Object, event.Version}}) {
			return false
		}
	}
	return true
}

// reserveToConvert charges for the copies that the generic server makes of an event, and keeps the buffers of.
func (w *watcher) reserveToConvert(object *store.Object) bool {
	needed := object.Size() + copiesOfText*object.MetadataSize()
	if w.format.showsData() {
		needed += copiesOfText * object.Size()
	}
	if needed > w.reserved && !w.reader.Reserve(needed-w.reserved) {
		return false
	}
	w.reserved = max(w.reserved, needed)
	return true
}

func (w *watcher) sendBookmark(ctx context.Context, version uint64, annotations map[string]string) bool {
	bookmark := w.kind.newObject()
	bookmark.SetResourceVersion(strconv.FormatUint(version, 10))
	bookmark.SetAnnotations(annotations)
	return w.send(ctx, watch.Event{Type: watch.Bookmark, Object: bookmark})
}

// send always fails once the context has ended, so that no event can follow one that was dropped.
func (w *watcher) send(ctx context.Context, event watch.Event) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case w.results <- event:
		return true
	case <-ctx.Done():
		return false
	}
}
