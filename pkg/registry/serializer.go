package registry

import (
	"bytes"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Serializer returns stock, changed to write the stored bytes of what a REST returns.
// It offers JSON and YAML only, so a client that prefers protobuf falls back as it does for a CRD.
func Serializer(stock runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	mediaTypes := slices.DeleteFunc(slices.Clone(stock.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType != runtime.ContentTypeJSON && info.MediaType != runtime.ContentTypeYAML
	})
	json, _ := runtime.SerializerInfoForMediaType(mediaTypes, runtime.ContentTypeJSON)
	yaml, _ := runtime.SerializerInfoForMediaType(mediaTypes, runtime.ContentTypeYAML)
	return &serializer{
		NegotiatedSerializer: stock,
		mediaTypes:           mediaTypes,
		compactJSON:          json.Serializer.Identifier(),
		yaml:                 yaml.Serializer.Identifier(),
	}
}

type serializer struct {
	runtime.NegotiatedSerializer
	mediaTypes        []runtime.SerializerInfo
	compactJSON, yaml runtime.Identifier
}

func (s *serializer) SupportedMediaTypes() []runtime.SerializerInfo { return s.mediaTypes }

func (s *serializer) EncoderForVersion(format runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	return &encoder{
		Encoder: s.NegotiatedSerializer.EncoderForVersion(format, version),
		format:  format,
		compact: format.Identifier() == s.compactJSON,
		yaml:    format.Identifier() == s.yaml,
	}
}

type encoder struct {
	runtime.Encoder
	format        runtime.Encoder
	compact, yaml bool
}

type handle interface {
	writeJSON(w io.Writer) error
}

func (e *encoder) Encode(object runtime.Object, w io.Writer) error {
	switch typed := object.(type) {
	case handle:
		if e.compact {
			return typed.writeJSON(w)
		}
		if e.yaml {
			return writeYAML(w, typed)
		}
		return e.format.Encode(object, w) // Indented JSON starts from MarshalJSON.
	case *metav1.WatchEvent:
		if e.compact {
			return writeWatchEvent(typed, w)
		}
	}
	return e.Encoder.Encode(object, w)
}

// writeWatchEvent writes the event directly, since the stock encoder would scan the object's JSON again.
func writeWatchEvent(event *metav1.WatchEvent, w io.Writer) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	out := append(append((*buffer)[:0], `{"type":"`...), event.Type...)
	out = append(append(out, `","object":`...), bytes.TrimSpace(event.Object.Raw)...)
	out = append(out, "}\n"...)
	*buffer = out
	_, err := w.Write(out)
	return err
}
