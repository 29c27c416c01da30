package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"

	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	groupVersion = "mirror.example.io/v1alpha1"
	discovery    = `{"kind":"APIResourceList","groupVersion":"` + groupVersion + `","resources":[` +
		`{"name":"inputmirrors","namespaced":true,"kind":"InputMirror","verbs":["get","list","watch"]}]}`
)

type handler struct {
	list, item []byte
	watchers   sync.Map // of chan []byte
	other      http.Handler
}

func newHandler(ctx context.Context, listFile, remoteKubeconfig, sources string) (*handler, error) {
	list, err := os.ReadFile(listFile)
	if err != nil {
		return nil, err
	}
	var parsed struct{ Items [1]json.RawMessage }
	if err := json.Unmarshal(list, &parsed); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", remoteKubeconfig)
	if err != nil {
		return nil, err
	}
	events, err := kubernetes.NewForConfigOrDie(config).
		CoreV1().
		RESTClient().
		Get().
		AbsPath(sources).
		SetHeader("Accept", "application/json").
		Param("watch", "true").
		Param("sendInitialEvents", "false").
		Param("resourceVersionMatch", "NotOlderThan").
		Stream(ctx)
	if err != nil {
		return nil, err
	}
	h := &handler{list: list, item: parsed.Items[0]}
	go h.broadcast(events)
	return h, nil
}

// broadcast answers each of the remote's events with the ready-made mirror. The number of the edit
// goes first, since that mirror may hold an earlier one.
func (h *handler) broadcast(events io.Reader) {
	const editMark = `"edit":"`
	for lines := bufio.NewReaderSize(events, 2<<20); ; {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return
		}
		_, rest, _ := bytes.Cut(line, []byte(editMark))
		number, _, _ := bytes.Cut(rest, []byte(`"`))
		event := slices.Concat([]byte(`{"type":"MODIFIED",`+editMark), number, []byte(`","object":`), h.item, []byte("}\n"))
		for watcher := range h.watchers.Range {
			watcher.(chan []byte) <- event
		}
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch info, _ := request.RequestInfoFrom(r.Context()); {
	case r.URL.Path == "/apis/"+groupVersion:
		_, _ = io.WriteString(w, discovery)
	case !info.IsResourceRequest:
		h.other.ServeHTTP(w, r)
	case info.Verb == "get":
		_, _ = w.Write(h.item)
	case info.Verb == "list":
		_, _ = w.Write(h.list)
	default:
		h.watch(r.Context(), w)
	}
}

func (h *handler) watch(ctx context.Context, w http.ResponseWriter) {
	lines, out := make(chan []byte, 10000), bufio.NewWriterSize(w, 64<<10)
	h.watchers.Store(lines, nil)
	defer h.watchers.Delete(lines)
	for {
		if len(lines) == 0 {
			_ = out.Flush()
			w.(http.Flusher).Flush()
		}
		select {
		case line := <-lines:
			_, _ = out.Write(line)
		case <-ctx.Done():
			return
		}
	}
}
