package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/model/payload"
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
	body := o.bodyTemplate()
	metadata := o.appendFilled(text.AvailableBuffer(), o.metadataTemplate())
	text.Write(bytes.Replace(metadata, []byte(encodeLabel(label, o.Label(label))), []byte(encodeLabel(label, value)), 1))
	metadataEnd := text.Len()
	text.Write(o.appendFilled(text.AvailableBuffer(), body[:strings.LastIndex(body, statusOpening)]))
	writeMember(text, statusOpening, status)
	text.Truncate(text.Len() - len("}"))
	if strings.HasPrefix(o.tail.Text(), conditionsOpening) {
		text.WriteByte(',')
	}
	revised := &Object{key: o.key, tail: o.tail, data: data}
	revised.setText(text.Bytes(), metadataEnd)
	return revised
}

// Shape is all of an object but its names, its data and the other strings that vary from one mirror to the next.
type Shape struct {
	template, tail payload.Payload
	metadataEnd    int32
}

// Shape returns that of the object.
func (o *Object) Shape() Shape { return Shape{o.template, o.tail, o.metadataEnd} }

// WithShape returns a copy of o, changed as SameButForConditions has found another object of its Shape to be.
func (o *Object) WithShape(shape Shape) *Object {
	changed := *o
	changed.template, changed.tail, changed.metadataEnd = shape.template, shape.tail, shape.metadataEnd
	return &changed
}

// SameButForConditions reports whether two objects differ at most in their conditions, and in the labels that the
// server computes.
func (o *Object) SameButForConditions(other *Object) bool {
	return o.sameValues(other) && o.bodyTemplate() == other.bodyTemplate() &&
		placeholders(o.metadataTemplate()) == placeholders(other.metadataTemplate())
}

func placeholders(template string) string {
	var numbers []byte
	for _, after := range strings.Split(template, string(marker))[1:] {
		numbers = append(numbers, after[0])
	}
	return string(numbers)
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
	o := &Object{key: key, tail: payload.New(text[tailAt:]), data: data}
	o.setText(text[len(metadataOpening):tailAt], metadataEnd-len(metadataOpening))
	return o
}
