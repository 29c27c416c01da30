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

const (
	metadataOpening   = `{"metadata":{`
	labelsOpening     = `"labels":{`
	statusOpening     = `,"status":`
	conditionsOpening = `"conditions":[`
)

var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// NewObject encodes an object. Its metadata must have valid labels and no resourceVersion.
// data is served as status.data.
func NewObject[Spec, Status any](key string, metadata *metav1.ObjectMeta, spec *Spec, status *Status, data payload.Payload) *Object {
	text := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(text)
	text.Reset()
	writeMember(text, `{"metadata":`, metadata)
	metadataEnd := text.Len()
	writeMember(text, `,"spec":`, spec)
	writeMember(text, statusOpening, status)
	text.WriteByte('}')
	return assemble(key, text.Bytes(), metadataEnd, data)
}

// Revise returns o with new data, a new value for one of its labels, and a new status up to the conditions, which stay.
// That status must have no conditions, and at least one other field.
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
	revised.labels = encodedLabels(strings.Replace(string(o.labels), encodeLabel(label, o.labels.Get(label)), encodeLabel(label, value), 1))
	revised.body, revised.data, revised.marks = text.String(), data, marksOf(o.key, revised.labels)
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

func assemble(key string, text []byte, metadataEnd int, data payload.Payload) *Object {
	tailAt := len(text) - len("}}")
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
		key: key, opening: string(text[len(metadataOpening):labelsAt]), labels: labels, body: string(text[bodyAt:tailAt]), tail: payload.New(text[tailAt:]),
		data: data, marks: marksOf(key, labels), metadataEnd: int32(metadataEnd - bodyAt),
	}
}
