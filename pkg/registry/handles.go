package registry

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/store"
)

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
	out := listOutputs.open(w)
	out.addWhole(i.kind, i.object, i.version)
	out.add("\n")
	return out.close()
}

// list stands for a page of stored objects in a response. The generic server finds Items by reflection.
type list struct {
	metav1.ListMeta
	kind   *Kind
	format format
	Items  []item
}

func (l *list) GetObjectKind() schema.ObjectKind { return l.kind.typeMeta("List") }

func (l *list) DeepCopyObject() runtime.Object {
	return &list{ListMeta: *l.DeepCopy(), kind: l.kind, format: l.format, Items: slices.Clone(l.Items)}
}

func (l *list) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := l.writeJSON(&text)
	return text.Bytes(), err
}

func (l *list) writeJSON(w io.Writer) error {
	out := listOutputs.open(w)
	metadata, _ := json.Marshal(&l.ListMeta) // It has only strings and numbers.
	var layout table
	switch l.format.view {
	case wholeView:
		out.text = l.kind.appendOpening(out.text, "List")
		out.add(`"metadata":`, string(metadata), `,"items":[`)
	case metadataView:
		out.add(`{"kind":"PartialObjectMetadataList","apiVersion":"`, l.format.metaVersion, `",`)
		out.add(`"metadata":`, string(metadata), `,"items":[`)
	case tableView:
		layout = l.kind.tableOf(l.Items)
		columns, _ := json.Marshal(layout.columns)
		out.add(`{"kind":"Table","apiVersion":"`, l.format.metaVersion, `",`)
		out.add(`"metadata":`, string(metadata), `,"columnDefinitions":`, string(columns), `,"rows":[`)
	}
	for i := 0; i < len(l.Items) && out.err == nil; i++ {
		if i > 0 {
			out.add(",")
		}
		if l.format.view == tableView {
			l.Items[i].addRowTo(out, &l.format, layout)
		} else {
			l.Items[i].addTo(out, &l.format)
		}
		out.flushIfFull()
	}
	out.add("]}\n")
	return out.close()
}

// addTo is not for a table.
func (i *item) addTo(out *output, f *format) {
	if f.view == metadataView {
		out.addMetadata(f.metaVersion, i.object, i.version)
	} else {
		out.addWhole(i.kind, i.object, i.version)
	}
}
