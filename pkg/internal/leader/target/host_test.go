package target_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// object is any object of the host. It is never changed once it is stored.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Type              string            `json:"type,omitempty"`
	Data              map[string]string `json:"data,omitempty"`
	BinaryData        map[string]string `json:"binaryData,omitempty"`
}

// revision is one change. previous is nil for a creation, and next for a deletion.
type revision struct {
	path           string
	previous, next *object
}

// refusal returns the host's answer to a request that it refuses, or nil. sent is nil unless it is a write.
type refusal func(info *request.RequestInfo, sent *object) *apierrors.StatusError

// fakeHost is an API server in memory. A path is a resource, a namespace if there is one, and a name.
type fakeHost struct {
	// mu guards the fields below.
	mu      sync.Mutex
	objects map[string]*object
	// log has the revision that made version n at n-1. changed is closed when it grows.
	log     []revision
	changed chan struct{}
	refuse  refusal
	// delay is how long an update or a deletion is on its way.
	delay time.Duration
	// mayListAll is set if the server has its role in all namespaces.
	mayListAll bool
}

const (
	ownNamespace = "namespaces/system"
	apiService   = "apiservices/v1alpha1.mirror.example.io"
	crd          = "customresourcedefinitions/mirrordefinitions.config.mirror.example.io"
)

func newFakeHost() *fakeHost {
	h := &fakeHost{objects: map[string]*object{}, changed: make(chan struct{})}
	for _, at := range []string{ownNamespace, apiService, crd} {
		h.commit(at, &object{})
	}
	return h
}

func (h *fakeHost) locked(work func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	work()
}

func (h *fakeHost) get(at string) (found *object) {
	h.locked(func() { found = h.objects[at] })
	return found
}

func (h *fakeHost) delete(at string) { h.locked(func() { h.commit(at, nil) }) }

// edit creates the object if there is none.
func (h *fakeHost) edit(at string, change func(*object)) {
	h.locked(func() {
		next := &object{}
		_ = json.Unmarshal(toJSON(h.objects[at]), next) // It was just encoded.
		change(next)
		h.commit(at, next)
	})
}

func (h *fakeHost) changesOf(at string) (count int) {
	h.locked(func() {
		count = len(slices.DeleteFunc(slices.Clone(h.log), func(r revision) bool { return r.path != at }))
	})
	return count
}

// commit needs the lock. It deletes the object if next is nil.
func (h *fakeHost) commit(at string, next *object) {
	previous := h.objects[at]
	h.log = append(h.log, revision{at, previous, next})
	close(h.changed)
	h.changed = make(chan struct{})
	if next == nil {
		delete(h.objects, at)
		return
	}
	resource, _, _ := strings.Cut(at, "/")
	next.TypeMeta, next.Name, next.ResourceVersion = typeOf(resource), path.Base(at), strconv.Itoa(len(h.log))
	next.Namespace = strings.Trim(strings.TrimPrefix(path.Dir(at), resource), "/")
	next.UID = cmp.Or(cmp.Or(previous, &object{}).UID, types.UID("uid-"+next.ResourceVersion))
	h.objects[at] = next
}

func typeOf(resource string) metav1.TypeMeta {
	if kind := map[string]string{"configmaps": "ConfigMap", "secrets": "Secret"}[resource]; kind != "" {
		return metav1.TypeMeta{APIVersion: "v1", Kind: kind}
	}
	return metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}
}

var (
	requestParser = request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
	anyResource = schema.GroupResource{Resource: "objects"}
)

// discovery answers both /version and /api/v1.
const discovery = `{"gitVersion":"v1.37.2","groupVersion":"v1","resources":[
	{"name":"configmaps","kind":"ConfigMap","namespaced":true,"verbs":["list","watch"]},
	{"name":"secrets","kind":"Secret","namespaced":true,"verbs":["list","watch"]}]}`

func (h *fakeHost) RoundTrip(in *http.Request) (*http.Response, error) {
	info, err := requestParser.NewRequestInfo(in)
	if err != nil {
		return nil, err
	}
	var sent *object
	if info.Verb == "create" || info.Verb == "update" {
		if err := json.NewDecoder(in.Body).Decode(&sent); err != nil {
			return nil, err
		}
	}
	if info.Verb == "update" || info.Verb == "delete" {
		var delay time.Duration
		h.locked(func() { delay = h.delay })
		time.Sleep(delay)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	body, failure := h.answer(in, info, sent)
	if failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		response.StatusCode, body = int(status.Code), bodyOf(toJSON(status))
	}
	response.Body = body
	return response, nil
}

func (h *fakeHost) answer(
	in *http.Request, info *request.RequestInfo, sent *object,
) (io.ReadCloser, *apierrors.StatusError) {
	if h.refuse != nil && h.refuse(info, sent) != nil {
		return nil, h.refuse(info, sent)
	}
	at := path.Join(info.Resource, info.Namespace, cmp.Or(info.Name, cmp.Or(sent, &object{}).Name))
	stored := h.objects[at]
	switch {
	case !info.IsResourceRequest:
		return bodyOf([]byte(discovery)), nil
	case strings.HasPrefix(info.Resource, "selfsubject"):
		return bodyOf(fmt.Appendf(nil, `{"status":{"allowed":%t,"userInfo":{"uid":"server"}}}`, h.mayListAll)), nil
	case info.Verb == "list":
		return h.list(in, info.Resource, at), nil
	case info.Verb == "watch":
		return h.watch(in, at), nil
	case info.Verb == "create" && stored != nil:
		return nil, apierrors.NewAlreadyExists(anyResource, stored.Name)
	case info.Verb != "create" && stored == nil:
		return nil, apierrors.NewNotFound(anyResource, info.Name)
	case info.Verb == "update" && sent.ResourceVersion != stored.ResourceVersion,
		info.Verb == "delete" && !meetsPreconditions(in, stored):
		return nil, apierrors.NewConflict(anyResource, info.Name, io.EOF)
	case info.Verb == "update" && sent.Type != stored.Type:
		return nil, apierrors.NewBadRequest("the type is immutable")
	case info.Verb != "get" && !in.URL.Query().Has("dryRun"):
		h.commit(at, sent)
	}
	return bodyOf(toJSON(cmp.Or(sent, stored))), nil
}

func meetsPreconditions(in *http.Request, stored *object) bool {
	var options struct {
		Preconditions struct{ ResourceVersion string }
	}
	err := json.NewDecoder(in.Body).Decode(&options)
	return err == nil && cmp.Or(options.Preconditions.ResourceVersion, stored.ResourceVersion) == stored.ResourceVersion
}

func isSelected(in *http.Request, within, at string, o *object) bool {
	selector, err := labels.Parse(in.URL.Query().Get("labelSelector"))
	return err == nil && o != nil && strings.HasPrefix(at+"/", within+"/") && selector.Matches(labels.Set(o.Labels))
}

func (h *fakeHost) list(in *http.Request, resource, within string) io.ReadCloser {
	items, kind := []*object{}, typeOf(resource)
	for _, at := range slices.Sorted(maps.Keys(h.objects)) {
		if isSelected(in, within, at, h.objects[at]) {
			items = append(items, h.objects[at])
		}
	}
	if strings.Contains(in.Header.Get("Accept"), "PartialObjectMetadataList") {
		kind = typeOf("")
	}
	return bodyOf(fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"%d"},"items":%s}`,
		kind.APIVersion, kind.Kind, len(h.log), toJSON(items)))
}

func (h *fakeHost) watch(in *http.Request, within string) io.ReadCloser {
	version, _ := strconv.Atoi(in.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(in.URL.Query().Get("timeoutSeconds"))
	ctx, cancel := context.WithTimeout(in.Context(), time.Duration(seconds)*time.Second)
	body, stream := io.Pipe()
	context.AfterFunc(ctx, func() { stream.Close() })
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			h.mu.Lock()
			news, changed := h.log[version:], h.changed
			h.mu.Unlock()
			for _, r := range news {
				version++
				const event = `{"type":%q,"object":%s}` + "\n"
				switch was, is := isSelected(in, within, r.path, r.previous), isSelected(in, within, r.path, r.next); {
				case was && is:
					fmt.Fprintf(stream, event, "MODIFIED", toJSON(r.next))
				case is:
					fmt.Fprintf(stream, event, "ADDED", toJSON(r.next))
				case was:
					last := *r.previous
					last.ResourceVersion = strconv.Itoa(version)
					fmt.Fprintf(stream, event, "DELETED", toJSON(last))
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return body
}

func bodyOf(text []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(text)) }

func toJSON[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
