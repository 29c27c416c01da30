package registry

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/store"
)

// writeChunk is how much of a list is gathered for each write. It is over the size from which the
// generic server compresses a response, which it judges by the first write.
const writeChunk = 256 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// item stands for a stored object in a response.
type item struct {
	kind    *Kind
	object  *store.Object
	version uint64
}

func (i *item) GetObjectKind() schema.ObjectKind { return i.kind.typeMeta("") }
func (i *item) DeepCopyObject() runtime.Object   { return new(*i) }
func (i *item) MarshalJSON() ([]byte, error)     { return i.appendJSON(nil), nil }

// GetObjectMeta is how the generic server builds PartialObjectMetadata.
func (i *item) GetObjectMeta() metav1.Object {
	metadata := i.object.Metadata()
	metadata.ResourceVersion = strconv.FormatUint(i.version, 10)
	return metadata
}

func (i *item) appendJSON(dst []byte) []byte {
	return i.object.AppendMembers(i.kind.appendOpening(dst, ""), i.version)
}

func (i *item) writeJSON(w io.Writer) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = append(i.appendJSON((*buffer)[:0]), '\n')
	_, err := w.Write(*buffer)
	return err
}

// list stands for a page of stored objects in a response. The generic server finds Items by reflection.
type list struct {
	metav1.ListMeta
	kind  *Kind
	Items []item
}

func (l *list) GetObjectKind() schema.ObjectKind { return l.kind.typeMeta("List") }

func (l *list) DeepCopyObject() runtime.Object {
	return &list{ListMeta: *l.DeepCopy(), kind: l.kind, Items: slices.Clone(l.Items)}
}

func (l *list) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := l.writeJSON(&text)
	return text.Bytes(), err
}

func (l *list) writeJSON(w io.Writer) error {
	metadata, err := json.Marshal(&l.ListMeta)
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*[]byte)
	out := append(l.kind.appendOpening((*buffer)[:0], "List"), `"metadata":`...)
	defer func() {
		*buffer = out
		buffers.Put(buffer)
	}()
	out = append(append(out, metadata...), `,"items":[`...)
	for i := range l.Items {
		if i > 0 {
			out = append(out, ',')
		}
		out = l.Items[i].appendJSON(out)
		if len(out) >= writeChunk {
			if _, err := w.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	out = append(out, "]}\n"...)
	_, err = w.Write(out)
	return err
}
