package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/payload"
)

var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// NewObject encodes an object. Its metadata must have valid labels and no resourceVersion.
// data is served as status.data.
func NewObject[Spec, Status any](
	key string, metadata *metav1.ObjectMeta, spec *Spec, status *Status, data payload.Payload,
) *Object {
	text := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(text)
	text.Reset()
	writeMember(text, objectOpening, metadata)
	metadataEnd := text.Len()
	writeMember(text, specOpening, spec)
	writeMember(text, statusOpening, status)
	text.WriteByte('}')
	return assemble(key, text.Bytes(), metadataEnd, data)
}

// Revise returns a copy of o with new data, a new value for one label, and a new status. The conditions of o are kept.
// The status passed in must have no conditions, and at least one other field.
func Revise[Status any](o *Object, label, value string, status *Status, data payload.Payload) *Object {
	text := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(text)
	text.Reset()
	writeMember(text, o.body[:strings.LastIndex(o.body, statusOpening)+len(statusOpening)], status)
	text.Truncate(text.Len() - len("}"))
	if strings.HasPrefix(o.tail.Text(), conditionsOpening) {
		text.WriteByte(',')
	}
	revised := *o
	oldLabel, newLabel := encodeLabel(label, o.labels.Get(label)), encodeLabel(label, value)
	revised.labels = encodedLabels(strings.Replace(string(o.labels), oldLabel, newLabel, 1))
	revised.body, revised.data, revised.bloom = text.String(), data, newBloomFilter(o.key, revised.labels)
	return &revised
}

func encodeLabel(key, value string) string { return `"` + key + `":"` + value + `"` }

func writeMember[T any](text *bytes.Buffer, opening string, value *T) {
	text.WriteString(opening)
	if err := json.NewEncoder(text).Encode(value); err != nil {
		panic(fmt.Sprintf("%T is not an API type: %v", value, err))
	}
	text.Truncate(text.Len() - len("\n"))
}

// assemble splits text into the parts of an Object. See layout.go.
func assemble(key string, text []byte, metadataEnd int, data payload.Payload) *Object {
	tailAt := len(text) - len(objectClosing)
	if at := bytes.LastIndex(text, []byte(conditionsOpening)); at > metadataEnd {
		tailAt = at
	}
	labelsAt, bodyAt := metadataEnd, metadataEnd
	if at := bytes.Index(text[:metadataEnd], []byte(labelsOpening)); at >= 0 {
		labelsAt = at + len(labelsOpening)
		bodyAt = labelsAt + bytes.IndexByte(text[labelsAt:], '}')
	}
	labels := encodedLabels(text[labelsAt:bodyAt])
	return &Object{
		key:         key,
		opening:     string(text[len(metadataOpening):labelsAt]),
		labels:      labels,
		body:        string(text[bodyAt:tailAt]),
		tail:        payload.New(text[tailAt:]),
		data:        data,
		bloom:       newBloomFilter(key, labels),
		metadataEnd: int32(metadataEnd - bodyAt),
	}
}
