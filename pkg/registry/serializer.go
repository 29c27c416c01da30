package registry

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/internal/model/payload"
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
		compact: format.Identifier() == s.compactJSON,
		yaml:    format.Identifier() == s.yaml,
	}
}

type encoder struct {
	runtime.Encoder
	compact, yaml bool
}

type handle interface {
	writeJSON(w io.Writer) error
}

func (e *encoder) Encode(object runtime.Object, w io.Writer) error {
	h, isHandle := object.(handle)
	switch {
	case !isHandle:
		return e.Encoder.Encode(object, w)
	case e.compact:
		return h.writeJSON(w)
	case e.yaml:
		return writeYAML(w, h)
	default:
		return writeIndented(w, h)
	}
}

// tokensOf returns a handle's JSON while it is being written. The caller must call stop.
func tokensOf(h handle) (tokens *jsontext.Decoder, stop func()) {
	text, writer := io.Pipe()
	go func() { writer.CloseWithError(h.writeJSON(writer)) }()
	return jsontext.NewDecoder(text, payload.Lenient), func() { _ = text.Close() }
}

// writeIndented is what curl and browsers get by default.
func writeIndented(w io.Writer, h handle) error {
	in, stop := tokensOf(h)
	defer stop()
	buffered := bufio.NewWriterSize(w, writeChunk)
	out := jsontext.NewEncoder(buffered, payload.Lenient, jsontext.WithIndent("  "), jsontext.PreserveRawStrings(true))
	for {
		token, err := in.ReadToken()
		if errors.Is(err, io.EOF) {
			return buffered.Flush()
		}
		if err == nil {
			err = out.WriteToken(token)
		}
		if err != nil {
			return err
		}
	}
}
