package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/payload"
)

const (
	listIdleTimeout = 30 * time.Second
	// oversizeRoom is how far past the limit an object is still read, so that it fails only its own mirror.
	oversizeRoom = 16 << 20
	// A list starts with a page of firstPageItems, and then asks for pages of about pageBytes.
	firstPageItems = 500
	maxPageItems   = 10000
	pageBytes      = 32 << 20
)

var errFrozen = cluster.Unreachable("the watch is frozen: it delivers nothing, not even its end")

// reader makes the list and watch requests of one Query.
type reader struct {
	cluster  *Cluster
	session  *session
	resource Resource
	query    Query
	scanner  *payload.Scanner
}

func (q Query) fieldSelector() string {
	return fields.OneTermEqualSelector("metadata.name", q.Name).String()
}

func (r *reader) open(ctx context.Context, verb string, patience time.Duration, parameters url.Values) (*stream, error) {
	if r.query.Name != "" {
		parameters.Set("fieldSelector", r.query.fieldSelector())
	}
	if r.query.LabelSelector != "" {
		parameters.Set("labelSelector", r.query.LabelSelector)
	}
	body, err := r.session.open(ctx, patience, r.resource.path(r.query.Namespace), parameters, nil)
	switch status := statusOf(err); {
	case status == http.StatusForbidden:
		return nil, forbidden(verb, r.resource, r.query)
	case status == http.StatusNotFound:
		return nil, notServed("%s is not served at %s", r.query.Kind.Kind, r.resource.GroupVersion())
	case err != nil:
		return nil, err
	}
	body.startDecoding(r.scanner, r.scanner.MaxBytes+oversizeRoom)
	return body, nil
}

func (r *reader) explain(err error) error {
	if errors.Is(err, errValueTooLarge) {
		return r.cluster.objectTooLarge()
	}
	return err
}

// list reads every object as it is now, and returns the version to watch from. It never names a version:
// an API server whose etcd was restored would accept one from its lost future.
func (r *reader) list(ctx context.Context, item func(payload.Object) error) (resourceVersion string, err error) {
	items, size, limit := 0, 0, firstPageItems
	for page := (metav1.ListMeta{}); ; {
		token := page.Continue
		page, err = r.listPage(ctx, limit, token, func(object payload.Object) error {
			items, size = items+1, size+object.Bytes
			r.cluster.lastProgress.touch()
			return item(object)
		})
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		if page.Continue == token {
			return "", errNotKubernetes // A proxy that drops the query would have this loop for ever.
		}
		if items > 0 {
			limit = min(max(pageBytes/(size/items), 1), maxPageItems)
		}
	}
}

func (r *reader) listPage(ctx context.Context, limit int, token string, item func(payload.Object) error) (metav1.ListMeta, error) {
	parameters := url.Values{"limit": {strconv.Itoa(limit)}}
	if token != "" {
		parameters.Set("continue", token)
	}
	body, err := r.open(ctx, "list", listIdleTimeout, parameters)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.close()
	body.idleTimeout = listIdleTimeout
	metadata, err := body.readList(item)
	return metadata, r.explain(err)
}

// watch passes on the events after resourceVersion, calling opened first. It returns nil only if the
// server ended the watch when it was due, which is the only proof that nothing was missed.
func (r *reader) watch(ctx context.Context, resourceVersion string, duration time.Duration,
	opened func(), event func(watch.EventType, payload.Object) error,
) error {
	seconds := max(int(duration.Seconds()), 1)
	duration = time.Duration(seconds) * time.Second
	due := time.Now().Add(duration)
	body, err := r.open(ctx, "watch", requestTimeout, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {resourceVersion}, "timeoutSeconds": {strconv.Itoa(seconds)},
	})
	if err != nil {
		return err
	}
	defer body.close()
	overdue := time.Now().Add(duration + max(4*time.Second, r.cluster.options.WatchTimeout/6))
	body.watchdog.Reset(time.Until(overdue))
	r.cluster.openWatches.Add(1)
	defer r.cluster.openWatches.Add(-1)
	opened()

	const clockError = 100 * time.Millisecond
	for {
		eventType, object, err := body.readEvent()
		switch {
		case errors.Is(err, io.EOF) && time.Until(due) < clockError:
			return nil
		case err != nil && time.Now().After(overdue):
			return errFrozen
		case err != nil:
			return r.explain(err)
		case eventType == watch.Error:
			return cluster.NoAnswer
		}
		if err := event(eventType, object); err != nil {
			return err
		}
	}
}

// proveWatch runs a short watch to its end.
func (r *reader) proveWatch(ctx context.Context) error {
	var page metav1.ListMeta
	if err := r.cluster.inTurn(ctx, func() (err error) {
		page, err = r.listPage(ctx, 1, "", func(payload.Object) error { return nil })
		return err
	}); err != nil {
		return err
	}
	return r.watch(ctx, page.ResourceVersion, time.Second, func() {}, func(watch.EventType, payload.Object) error { return nil })
}
