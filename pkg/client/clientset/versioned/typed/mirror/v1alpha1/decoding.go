package v1alpha1

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	mirrorv1alpha1 "example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// This file is written by hand. The stock JSON decoder scans a list four times and a watch event ten times, which takes
// far longer than the server does. Protobuf would be as quick, but offering it would break the programs that ask for it
// and have types without it.

// lenient accepts what the stock decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type negotiatedSerializer struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func (s negotiatedSerializer) SupportedMediaTypes() []runtime.SerializerInfo { return s.mediaTypes }

func withQuickDecoding(stock runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	mediaTypes := slices.Clone(stock.SupportedMediaTypes())
	for i, info := range mediaTypes {
		if info.MediaType == runtime.ContentTypeJSON {
			stream := *info.StreamSerializer
			stream.Serializer, stream.Framer = quickSerializer{stream.Serializer}, quickFramer{stream.Framer}
			mediaTypes[i].Serializer, mediaTypes[i].StreamSerializer = quickSerializer{info.Serializer}, &stream
		}
	}
	return negotiatedSerializer{stock, mediaTypes}
}

// quickSerializer decodes mirrors in one pass. It leaves the rest, such as a Status, to the stock one.
type quickSerializer struct{ runtime.Serializer }

func (s quickSerializer) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	decoded, expected := into, mirrorv1alpha1.SchemeGroupVersion.WithKind("InputMirror")
	switch into.(type) {
	case nil: // The object of a watch event.
		decoded = &mirrorv1alpha1.InputMirror{}
	case *mirrorv1alpha1.InputMirror:
	case *mirrorv1alpha1.InputMirrorList:
		expected.Kind += "List"
	case *metav1.WatchEvent:
		expected = schema.GroupVersionKind{}
	default:
		return s.Serializer.Decode(data, defaults, into)
	}
	if json.Unmarshal(data, decoded, lenient) != nil || decoded.GetObjectKind().GroupVersionKind() != expected {
		return s.Serializer.Decode(data, defaults, into)
	}
	return decoded, &expected, nil
}

type quickFramer struct{ runtime.Framer }

func (quickFramer) NewFrameReader(stream io.ReadCloser) io.ReadCloser {
	const readBytes = 128 << 10 // HTTP/2 writes a window update after each read, so small reads are slow.
	return &frameReader{Closer: stream, values: jsontext.NewDecoder(bufio.NewReaderSize(stream, readBytes), lenient)}
}

// frameReader gives one JSON value for each Read, and io.ErrShortBuffer until all of it has been read.
type frameReader struct {
	io.Closer
	values *jsontext.Decoder
	unread []byte
}

func (r *frameReader) Read(into []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if r.unread, err = r.values.ReadValue(); err != nil {
			return 0, cmp.Or(errors.Unwrap(err), err) // client-go compares errors to tell how a watch has ended.
		}
	}
	n = copy(into, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) > 0 {
		return n, io.ErrShortBuffer
	}
	return n, nil
}
