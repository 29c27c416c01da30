package main

import (
	"bufio"
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const mockObjects, mockNamespaces = 1000, 100

// mockFleet stands in for more clusters than one machine can run. Each has its own path and its own ConfigMaps.
type mockFleet struct {
	server   *httptest.Server
	clusters []mockCluster
	isDown   atomic.Bool
}

// mockCluster is at the version mockObjects + len(edits).
type mockCluster struct {
	number int

	// mu guards the fields below.
	mu sync.Mutex
	// edits has the number of each edit, all of which are to the first object. edited is closed at the next.
	edits  []int
	edited chan struct{}
}

func startMockFleet(clusters int) *mockFleet {
	f := &mockFleet{clusters: make([]mockCluster, clusters)}
	for i := range f.clusters {
		f.clusters[i].number, f.clusters[i].edited = i, make(chan struct{})
	}
	mux := http.NewServeMux()
	for path, answer := range map[string]string{
		"/{cluster}/version": `{"gitVersion":"v1.37.0"}`,
		"/{cluster}/api/v1": `{"groupVersion":"v1","resources":[` +
			`{"name":"configmaps","namespaced":true,"kind":"ConfigMap","verbs":["list","watch"]}]}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
	}
	mux.HandleFunc("/{cluster}/api/v1/configmaps", func(w http.ResponseWriter, r *http.Request) {
		if c := &f.clusters[atoi(r.PathValue("cluster"))]; r.FormValue("watch") == "true" {
			c.watch(w, r)
		} else {
			c.list(w, r)
		}
	})
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", asJSON); f.isDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	f.server.EnableHTTP2, f.server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	f.server.StartTLS()
	return f
}

func atoi(text string) int {
	number, _ := strconv.Atoi(text) // A missing parameter is 0.
	return number
}

func (f *mockFleet) config(cluster int) *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.server.Certificate().Raw})
	return &rest.Config{
		Host: fmt.Sprint(f.server.URL, "/", cluster), BearerToken: "mock",
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
	}
}

func (f *mockFleet) goDown() {
	f.isDown.Store(true)
	f.server.CloseClientConnections()
}

func (f *mockFleet) stop() {
	f.goDown()
	f.server.Close()
}

func (c *mockCluster) edit(number int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.edited)
	c.edits, c.edited = append(c.edits, number), make(chan struct{})
}

func (c *mockCluster) state() ([]int, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.edits, c.edited
}

// writeObject writes a ConfigMap of which the projection to /data takes 200 bytes. No two have the same data.
func (c *mockCluster) writeObject(w io.Writer, object int, edits []int, metadataOnly bool) {
	version, edit := 1+object, 0
	if object == 0 && len(edits) > 0 {
		version, edit = mockObjects+len(edits), edits[len(edits)-1]
	}
	fmt.Fprintf(w, `{"metadata":{"name":"service-%03d","namespace":"team-%02d","uid":"%08x-7c1e-4b6a-9f3d-%012x",`+
		`"resourceVersion":"%d","creationTimestamp":"2026-01-01T00:00:00Z","labels":{"app":"service-%03[1]d"},`+
		`"managedFields":[{"manager":"kubectl","operation":"Update","apiVersion":"v1","time":"2026-01-01T00:00:00Z",`+
		`"fieldsType":"FieldsV1","fieldsV1":{"f:data":{".":{},"f:edit":{},"f:url":{}},"f:metadata":{"f:labels":{}}}}]}`,
		object, object%mockNamespaces, c.number, object, version)
	if !metadataOnly {
		fmt.Fprintf(w, `,"data":{%s%06d","url":"https://service-%03d.cluster-%04d.example.com:8443/healthz/ready"}`,
			editMark, edit, object, c.number)
	}
	fmt.Fprint(w, "}")
}

func (c *mockCluster) list(w http.ResponseWriter, r *http.Request) {
	edits, _ := c.state()
	first, next := atoi(r.FormValue("continue")), ""
	end := min(first+cmp.Or(atoi(r.FormValue("limit")), mockObjects), mockObjects)
	if end < mockObjects {
		next = strconv.Itoa(end)
	}
	out := bufio.NewWriterSize(w, 64<<10)
	defer out.Flush()
	fmt.Fprintf(out, `{"kind":"ConfigMapList","metadata":{"resourceVersion":"%d","continue":%q},"items":[`,
		mockObjects+len(edits), next)
	for object := first; object < end; object++ {
		fmt.Fprint(out, ","[:min(object-first, 1)])
		c.writeObject(out, object, edits, strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata"))
	}
	fmt.Fprint(out, "]}")
}

func (c *mockCluster) watch(w http.ResponseWriter, r *http.Request) {
	timeout := time.After(time.Duration(atoi(r.FormValue("timeoutSeconds"))) * time.Second)
	for sent := atoi(r.FormValue("resourceVersion")) - mockObjects; ; {
		edits, edited := c.state()
		for ; sent < len(edits); sent++ {
			fmt.Fprint(w, `{"type":"MODIFIED","object":`)
			c.writeObject(w, 0, edits[:sent+1], false)
			fmt.Fprintln(w, "}")
		}
		w.(http.Flusher).Flush()
		select {
		case <-edited:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}
