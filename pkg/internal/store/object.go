package store

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// Object is an API object, already encoded and never changed once it is stored.
type Object struct {
	key     string
	version uint64
	// The template with the values, and then the tail, make up the JSON. See layout.go and template.go.
	template payload.Payload
	values   string
	tail     payload.Payload

	data, fields payload.Payload
	metadataEnd  int32 // in template
	// lacksContent is set for an old version whose content has left the history. See dropped.go.
	lacksContent bool
}

// shareWith reuses the values of previous if they are equal, to save memory. The object must not be stored yet.
func (o *Object) shareWith(previous *Object) {
	if o.values == previous.values {
		o.values = previous.values
	}
}

// Key returns the key that the object is stored under.
func (o *Object) Key() string { return o.key }

// Version returns the version at which the object last changed.
func (o *Object) Version() uint64 { return o.version }

// Label returns the value of a label, or "".
func (o *Object) Label(key string) string { return (*objectLabels)(o).Get(key) }

// Labels returns the object's labels.
func (o *Object) Labels() labels.Labels { return (*objectLabels)(o) }

// Reason returns that of a condition, or "" if there is none. It is far quicker than Decode.
func (o *Object) Reason(conditionType string) string {
	_, rest, _ := strings.Cut(o.tail.Text(), `{"type":"`+conditionType+`"`)
	_, rest, _ = strings.Cut(rest, `"reason":"`)
	reason, _, _ := strings.Cut(rest, `"`)
	return reason
}

// Data returns status.data.
func (o *Object) Data() payload.Payload { return o.data }

// Fields returns status.fields.
func (o *Object) Fields() payload.Payload { return o.fields }

// WithFields sets status.fields of an object that has data, and is not stored yet.
func (o *Object) WithFields(fields payload.Payload) *Object {
	o.fields = fields
	return o
}

// withText calls use with the object's JSON, without its type, resourceVersion, status.data and status.fields.
// The text is valid only during the call.
func (o *Object) withText(use func(text []byte)) {
	text := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(text)
	text.Reset()
	text.Write(o.appendFilled(append(text.AvailableBuffer(), metadataOpening...), o.template.Text()))
	text.WriteString(o.tail.Text())
	use(text.Bytes())
}

func (o *Object) metadataTemplate() string { return o.template.Text()[:o.metadataEnd] }
func (o *Object) bodyTemplate() string     { return o.template.Text()[o.metadataEnd:] }

// Decode fills an API object, or any part of one, with all that withText gives.
func Decode[T any](o *Object) (decoded *T) {
	o.withText(func(text []byte) { decoded = mustDecode[T](text) })
	return decoded
}

// Metadata decodes the object's metadata alone, without its resourceVersion.
func (o *Object) Metadata() *metav1.ObjectMeta {
	return mustDecode[metav1.ObjectMeta](o.appendFilled(append(make([]byte, 0, 512), '{'), o.metadataTemplate()))
}

func mustDecode[T any](text []byte) *T {
	into := new(T)
	if err := jsonv2.Unmarshal(text, into, payload.Lenient); err != nil {
		panic(fmt.Sprintf("a stored object is not a %T: %v", into, err))
	}
	return into
}

// AppendMetadata appends the member "metadata", as of version.
func (o *Object) AppendMetadata(dst []byte, version uint64) []byte {
	return o.appendFilled(appendVersion(dst, version), o.metadataTemplate())
}

func appendVersion(dst []byte, version uint64) []byte {
	return append(strconv.AppendUint(append(dst, versionOpening...), version, 10), versionClosing...)
}

// AppendMembers appends the object's JSON from "metadata" to the closing brace, as of version.
// The caller has opened the object and written its type.
func (o *Object) AppendMembers(dst []byte, version uint64) []byte {
	dst, data, rest := o.AppendUpToData(dst, version)
	return append(append(dst, data...), rest...)
}

// AppendUpToData is AppendMembers for a caller that writes the data without copying it. data and rest follow.
func (o *Object) AppendUpToData(dst []byte, version uint64) (_ []byte, data, rest string) {
	dst = append(o.appendFilled(appendVersion(dst, version), o.template.Text()), o.tail.Text()...)
	if o.data.IsZero() {
		return dst, "", ""
	}
	dst = dst[:len(dst)-len(objectClosing)]
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	if !o.fields.IsZero() {
		dst = append(append(append(dst, fieldsOpening...), o.fields.Text()...), ',')
	}
	return append(dst, dataOpening...), o.data.Text(), objectClosing
}

func (o *Object) sameContent(other *Object) bool {
	return o.Shape() == other.Shape() && o.sameValues(other)
}

func (o *Object) sameValues(other *Object) bool {
	return o.data == other.data && o.fields == other.fields && o.values == other.values
}

// MetadataSize is at least the length of the metadata's JSON, but for names that it repeats.
func (o *Object) MetadataSize() int64 { return int64(len(o.key) + len(o.values) + int(o.metadataEnd)) }

// Size estimates the memory that the object would hold if it shared nothing. It is 0 for nil.
func (o *Object) Size() int64 {
	if o == nil {
		return 0
	}
	return o.ownSize() + int64(len(o.template.Text())+len(o.tail.Text())+len(o.data.Text())+len(o.fields.Text()))
}

// ownSize is Size without the template, the tail, the data and the fields.
func (o *Object) ownSize() int64 {
	const overhead = 128
	return int64(overhead + len(o.key) + len(o.values))
}
