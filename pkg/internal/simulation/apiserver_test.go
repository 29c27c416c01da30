package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// fault is how an API server misbehaves. One that is a number answers everything with that HTTP status.
type fault string

const (
	healthy fault = "ok"
	down    fault = "down"
	// frozen sends nothing, and closes nothing.
	frozen fault = "frozen"
	// forbidden refuses lists and watches.
	forbidden fault = "403"
	// noKind has no ConfigMaps in its discovery.
	noKind fault = "no-kind"
)

var faults = []fault{down, frozen, forbidden, noKind, "401", "404", "429", "503"}

// object is any object of the host or a remote. It is never changed once it is stored.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]string `json:"data,omitempty"`
	BinaryData        map[string][]byte `json:"binaryData,omitempty"`
	Type              string            `json:"type,omitempty"`
	Immutable         *bool             `json:"immutable,omitempty"`
	Spec              json.RawMessage   `json:"spec,omitempty"`
	Status            json.RawMessage   `json:"status,omitempty"`

	text []byte
	// raw takes the place of the string "@" in text, unless it is empty.
	raw string
}

func (o *object) clone() *object {
	cloned := *o
	cloned.ObjectMeta, cloned.Data = *o.DeepCopy(), maps.Clone(o.Data)
	return &cloned
}

const (
	configMaps   = "configmaps"
	secrets      = "secrets"
	namespaces   = "namespaces"
	definitions  = "mirrordefinitions"
	inputMirrors = "inputmirrors"
)

var kinds = map[string]metav1.TypeMeta{
	configMaps:   {APIVersion: "v1", Kind: "ConfigMap"},
	secrets:      {APIVersion: "v1", Kind: "Secret"},
	inputMirrors: {APIVersion: "mirror.example.io/v1alpha1", Kind: "InputMirror"},
	namespaces:   {APIVersion: "v1", Kind: "Namespace"},
	definitions:  {APIVersion: "config.mirror.example.io/v1alpha1", Kind: "MirrorDefinition"},
}

type objectID struct{ resource, namespace, name string }

// revision is one change. previous is nil for a creation, and next for a deletion.
type revision struct {
	objectID
	previous, next *object
}

// apiServer is a Kubernetes API server in memory, for reading. See host_test.go for writing.
type apiServer struct {
	name string

	// mu guards the fields below.
	mu      sync.Mutex
	objects map[objectID]*object
	// log has the revision that made version n at n-1.
	log     []revision
	watches map[*stream]selection
	fault   fault
	// changed is closed when the fault is replaced.
	changed chan struct{}
	// pause is how long the second half of each event is held back.
	pause  time.Duration
	opened int
}

func (a *apiServer) watchesOpened() (count int) {
	a.locked(func() { count = a.opened })
	return count
}

func newAPIServer(name string) *apiServer {
	return &apiServer{
		objects: map[objectID]*object{}, log: []revision{{}}, watches: map[*stream]selection{}, fault: healthy,
		changed: make(chan struct{}), name: name,
	}
}

func (a *apiServer) locked(work func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	work()
}

func (a *apiServer) get(id objectID) (found *object) {
	a.locked(func() { found = a.objects[id] })
	return found
}

func (a *apiServer) set(id objectID, next *object) { a.locked(func() { a.commit(id, next) }) }

// commit needs the lock. It deletes the object if next is nil.
func (a *apiServer) commit(id objectID, next *object) {
	change := revision{id, a.objects[id], next}
	version := strconv.Itoa(len(a.log) + 1)
	switch {
	case next != nil:
		next.TypeMeta, next.Namespace, next.Name, next.ResourceVersion = kinds[id.resource], id.namespace, id.name, version
		next.UID, next.Generation = types.UID(a.name+"-"+version), 1
		if change.previous != nil {
			next.UID, next.Generation = change.previous.UID, change.previous.Generation+1
		}
		if next.text = toJSON(next); next.raw != "" {
			next.text = bytes.Replace(next.text, []byte(`"@"`), []byte(next.raw), 1)
		}
		a.objects[id] = next
	case change.previous == nil:
		return
	default:
		delete(a.objects, id)
	}
	a.log = append(a.log, change)
	for watch, selected := range a.watches {
		if watch.ctx.Err() != nil {
			delete(a.watches, watch)
		} else if a.fault != frozen {
			selected.send(a.paced(watch), change, len(a.log))
		}
	}
}

// setFault cuts the open watches, as a restart or a new route does.
func (a *apiServer) setFault(next fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if next == a.fault {
		return
	}
	close(a.changed)
	a.fault, a.changed = next, make(chan struct{})
	if next != frozen {
		for watch := range a.watches {
			watch.end(errCut)
		}
		clear(a.watches)
	}
}

// selection is what a list or watch asks for.
type selection struct {
	objectID
	labels labels.Selector
}

func (s selection) matches(id objectID, o *object) bool {
	return o != nil && id.resource == s.resource && (s.namespace == "" || s.namespace == id.namespace) &&
		(s.name == "" || s.name == id.name) && s.labels.Matches(labels.Set(o.Labels))
}

func (s selection) send(watch io.Writer, change revision, version int) {
	const event = `{"type":%q,"object":%s}` + "\n"
	switch was, is := s.matches(change.objectID, change.previous), s.matches(change.objectID, change.next); {
	case was && is:
		fmt.Fprintf(watch, event, "MODIFIED", change.next.text)
	case is:
		fmt.Fprintf(watch, event, "ADDED", change.next.text)
	case was:
		last := *change.previous
		last.ResourceVersion = strconv.Itoa(version)
		fmt.Fprintf(watch, event, "DELETED", toJSON(&last))
	}
}

// paced needs the lock. With a pause, events must be further apart than that.
func (a *apiServer) paced(watch *stream) io.Writer {
	if a.pause == 0 {
		return watch
	}
	return halves{watch, a.pause}
}

type halves struct {
	*stream
	pause time.Duration
}

func (h halves) Write(text []byte) (int, error) {
	rest := slices.Clone(text[len(text)/2:])
	time.AfterFunc(h.pause, func() { _, _ = h.stream.Write(rest) })
	_, err := h.stream.Write(text[:len(text)/2])
	return len(text), err
}

var requestParser = request.RequestInfoFactory{
	APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
}

func (a *apiServer) RoundTrip(in *http.Request) (*http.Response, error) {
	info, err := requestParser.NewRequestInfo(in)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	current, changed := a.fault, a.changed
	if current == frozen {
		a.mu.Unlock()
		select {
		case <-changed:
		case <-in.Context().Done():
		}
		return nil, errCut
	}
	defer a.mu.Unlock()
	switch code, _ := strconv.Atoi(string(current)); {
	case current == down:
		return nil, errRefused
	case code != 0 && current != forbidden:
		return respondText(code, nil), nil
	case !info.IsResourceRequest:
		return a.discover(in.URL.Path), nil
	case info.Resource == "selfsubjectaccessreviews":
		return respondText(http.StatusCreated, fmt.Appendf(nil, `{"status":{"allowed":%t}}`, current != forbidden)), nil
	case current == forbidden:
		return respondText(code, nil), nil
	case current == noKind:
		return respondText(http.StatusNotFound, nil), nil
	default:
		return a.read(in, info)
	}
}

func (a *apiServer) discover(path string) *http.Response {
	switch path {
	case "/version":
		return respondText(http.StatusOK, []byte(`{"gitVersion":"v1.37.2"}`))
	case "/apis":
		return respondText(http.StatusOK, []byte(`{"kind":"APIGroupList","groups":[]}`))
	}
	served := metav1.APIResourceList{GroupVersion: strings.SplitN(path, "/", 3)[2]}
	for resource, kind := range kinds {
		if kind.APIVersion == served.GroupVersion && (a.fault != noKind || resource != configMaps) {
			served.APIResources = append(served.APIResources, metav1.APIResource{
				Name: resource, Kind: kind.Kind, Namespaced: resource != namespaces, Verbs: []string{"list", "watch"},
			})
		}
	}
	if served.APIResources == nil {
		return respondText(http.StatusNotFound, nil)
	}
	return respondText(http.StatusOK, toJSON(served))
}

// read needs the lock. It answers a list, in one page, or a watch.
func (a *apiServer) read(in *http.Request, info *request.RequestInfo) (*http.Response, error) {
	query := in.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	selected := selection{objectID{info.Resource, info.Namespace, info.Name}, selector}
	if info.Verb == "list" {
		var items [][]byte
		for id, o := range a.objects {
			if selected.matches(id, o) {
				items = append(items, o.text)
			}
		}
		slices.SortFunc(items, bytes.Compare)
		kind := kinds[info.Resource]
		if strings.Contains(in.Header.Get("Accept"), "PartialObjectMetadataList") {
			kind = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}
		}
		return respondText(http.StatusOK, fmt.Appendf(nil,
			`{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"%d"},"items":[%s]}`,
			kind.APIVersion, kind.Kind, len(a.log), bytes.Join(items, []byte(",")))), nil
	}
	from, _ := strconv.Atoi(query.Get("resourceVersion"))
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	watch := newStream(in.Context())
	for at := from; at < len(a.log); at++ {
		selected.send(a.paced(watch), a.log[at], at+1)
	}
	a.watches[watch], a.opened = selected, a.opened+1
	time.AfterFunc(time.Duration(seconds)*time.Second, func() { a.endWatch(watch) })
	return respond(http.StatusOK, watch), nil
}

func (a *apiServer) endWatch(watch *stream) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fault != frozen {
		watch.end(io.EOF)
		delete(a.watches, watch)
	}
}

func toJSON[T any](value T) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
