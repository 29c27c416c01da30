package soak

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const readInterval = 100 * time.Millisecond

// recorder collects a History from many goroutines.
type recorder struct {
	mu      sync.Mutex
	history History
}

func (r *recorder) snapshot() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Streams = maps.Clone(h.Streams) // The slices are only appended to.
	return h
}

// consumer reads mirrors through the aggregator. A failed request is no observation, and is tried again.
type consumer struct {
	t        assert.TestingT
	name     string
	client   dynamic.ResourceInterface
	recorder *recorder
}

func (c consumer) record(kind Kind, version uint64, objects ...Object) {
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	streams := c.recorder.history.Streams
	streams[c.name] = append(streams[c.name], Observation{kind, version, objects, time.Now()})
}

func (c consumer) version(text string) uint64 {
	version, err := strconv.ParseUint(text, 10, 63)
	assert.NoError(c.t, err)
	return version
}

func (c consumer) object(u *unstructured.Unstructured) Object {
	text, err := u.MarshalJSON()
	assert.NoError(c.t, err)
	data, _, _ := unstructured.NestedString(u.Object, "status", "data", "data", serialKey)
	items, isMerged, _ := unstructured.NestedSlice(u.Object, "status", "data", "items")
	if isMerged {
		data, _, _ = unstructured.NestedString(u.Object, "status", "fields", serialKey)
	}
	serial, _ := strconv.Atoi(data) // 0 without data
	digest := sha256.Sum256(text)
	return Object{
		u.GetName(), c.version(u.GetResourceVersion()), fmt.Sprintf("%x", digest[:8]), serial,
		u.GetLabels()[v1alpha1.LabelSynced] != "false", // A dataOnly mirror with data has no such label.
		len(items),
	}
}

// list records a whole list and returns its version, or "" if it failed. Each page may come through another replica.
func (c consumer) list(ctx context.Context, pageSize int64) (version string) {
	var objects []Object
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := c.client.List(ctx, options)
		if err != nil {
			return ""
		}
		if version != "" {
			assert.Equal(c.t, version, page.GetResourceVersion(), "the pages of one list")
		}
		version = page.GetResourceVersion()
		for i := range page.Items {
			objects = append(objects, c.object(&page.Items[i]))
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			c.record(Listed, c.version(version), objects...)
			return version
		}
	}
}

func (c consumer) runLister(ctx context.Context) {
	turn := 0
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		c.list(ctx, int64(len(sourceNames)/2))
		turn++
		name := sourceNames[turn%len(sourceNames)]
		if got, err := c.client.Get(ctx, name, metav1.GetOptions{}); err == nil {
			c.record(Found, 0, c.object(got))
		} else if reportsMissing(err, name) {
			c.record(Missing, 0, Object{Name: name})
		}
	}, readInterval)
}

// reportsMissing passes over the bare 404 that a starting host may give for the whole group.
func reportsMissing(err error, name string) bool {
	var status *apierrors.StatusError
	return apierrors.IsNotFound(err) && errors.As(err, &status) && status.ErrStatus.Details != nil &&
		status.ErrStatus.Details.Name == name
}

// runWatcher resumes after each watch, however it ends, and lists again only when it is told to.
func (c consumer) runWatcher(ctx context.Context, timeoutSeconds int64) {
	version := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if version == "" {
			version = c.list(ctx, 0)
		}
		if version != "" {
			version = c.watch(ctx, version, timeoutSeconds)
		}
	}, readInterval)
}

// watch returns the version to resume from, or "" if there is none.
func (c consumer) watch(ctx context.Context, version string, timeoutSeconds int64) string {
	w, err := c.client.Watch(ctx,
		metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: &timeoutSeconds})
	if err == nil {
		defer w.Stop()
		for event := range w.ResultChan() {
			if event.Type == watch.Error {
				err = apierrors.FromObject(event.Object)
				break
			}
			u := event.Object.(*unstructured.Unstructured)
			switch version = u.GetResourceVersion(); event.Type {
			case watch.Bookmark:
				c.record(Bookmark, c.version(version))
			case watch.Deleted:
				c.record(Deleted, c.version(version), c.object(u))
			default:
				c.record(Changed, c.version(version), c.object(u))
			}
		}
	}
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return ""
	}
	return version
}

// listingOnly turns streaming lists off for one informer.
type listingOnly struct{ *cache.ListWatch }

func (listingOnly) IsWatchListSemanticsUnSupported() bool { return true }

// runInformer records what the handlers of a stock informer are told.
func (c consumer) runInformer(ctx context.Context, streaming bool) {
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.client.List(ctx, options)
		},
		WatchFuncWithContext: c.client.Watch,
	}
	var source cache.ListerWatcher = listWatch
	if !streaming {
		source = listingOnly{listWatch}
	}
	found := func(object any) { c.record(Found, 0, c.object(object.(*unstructured.Unstructured))) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source,
		ObjectType:    &unstructured.Unstructured{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    found,
			UpdateFunc: func(_, object any) { found(object) },
			DeleteFunc: func(object any) {
				name, err := cache.DeletionHandlingObjectToName(object)
				assert.NoError(c.t, err)
				c.record(Missing, 0, Object{Name: name.Name})
			},
		},
	})
	informer.RunWithContext(ctx)
}
