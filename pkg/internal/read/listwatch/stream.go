package listwatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

var (
	errValueTooLarge   = errors.New("a JSON value is too large to read")
	errNoKindOrVersion = source.Unreachable("the list has no resourceVersion and no kind")
)

const maxIdleBufferBytes = 16 << 10

var eventTypes = []watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark, watch.Error}

// stream is the body of a response, read one JSON value at a time.
type stream struct {
	body     io.ReadCloser
	warnings []string
	ctx      context.Context
	cancel   context.CancelFunc
	// watchdog cancels the request. If idleTimeout is set, each read puts it off by that much.
	watchdog    *time.Timer
	idleTimeout time.Duration

	decoder *jsontext.Decoder
	scanner *payload.Scanner
	// Each value may take maxValueBytes from valueStart on.
	valueStart, maxValueBytes int64
	received                  int64
	readErr                   error
	// hasGrown is set while the decoder has a large buffer.
	hasGrown bool

	flattener payload.Flattener

	connection *Connection
	// party pays for the turns.
	party func() share.Party
	streamTurns
	// nextTurnAt is how much of a list may be received before it needs a turn. It is 0 for a watch.
	nextTurnAt int64
}

func (s *stream) close() {
	s.watchdog.Stop()
	s.cancel()
	endTurn(&s.largeObject)
	endTurn(&s.longList)
	endTurn(&s.longEvent)
	if s.body != nil {
		_ = s.body.Close()
	}
}

func (s *stream) startDecoding(scanner *payload.Scanner, maxValueBytes int64, party func() share.Party) {
	s.party = party
	s.decoder, s.scanner, s.maxValueBytes = jsontext.NewDecoder(s, payload.Lenient), scanner, maxValueBytes
}

// Read is for the decoder, which reads only when it needs more of the value that began at valueStart.
func (s *stream) Read(p []byte) (n int, err error) {
	room := s.valueStart + s.maxValueBytes - s.received
	if room <= 0 {
		s.readErr = errValueTooLarge
		return 0, s.readErr
	}
	if s.readErr = s.takeTurns(); s.readErr != nil {
		return 0, s.readErr
	}
	n, s.readErr = s.body.Read(p[:min(int64(len(p)), room)])
	s.received += int64(n)
	s.flattener.Flatten(p[:n])
	if n > 0 {
		s.connection.LastContact.Touch()
		if s.idleTimeout > 0 {
			s.watchdog.Reset(s.idleTimeout)
		}
	}
	return n, s.readErr
}

// shrinkBuffer starts a new decoder if no further event has begun, or an idle watch would keep room for its largest
// object.
func (s *stream) shrinkBuffer(lastBytes int) {
	s.hasGrown = s.hasGrown || lastBytes > maxIdleBufferBytes
	if s.hasGrown && len(bytes.TrimSpace(s.decoder.UnreadBuffer())) == 0 {
		s.decoder, s.valueStart, s.received, s.hasGrown = jsontext.NewDecoder(s, payload.Lenient), 0, 0, false
	}
}

// explain tells a stream that broke from one that is not what was asked for.
func (s *stream) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.readErr != nil && !errors.Is(s.readErr, io.EOF):
		return s.readErr
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return io.ErrUnexpectedEOF
	default:
		return ErrNotKubernetes
	}
}

func (s *stream) expect(kind jsontext.Kind) error {
	token, err := s.decoder.ReadToken()
	if err == nil && token.Kind() != kind {
		return ErrNotKubernetes
	}
	return s.explain(err)
}

func (s *stream) readValue() ([]byte, error) {
	value, err := s.decoder.ReadValue()
	s.valueStart = s.decoder.InputOffset()
	endTurn(&s.largeObject)
	return value, s.explain(err)
}

func (s *stream) readObject() (*payload.Object, error) {
	object, err := s.scanner.Scan(s.decoder)
	s.valueStart = s.decoder.InputOffset()
	endTurn(&s.largeObject)
	return object, s.explain(err)
}

// readMembers reads an object. It calls member with the decoder at each value, which member must read.
func (s *stream) readMembers(member func(name string) error) error {
	if err := s.expect('{'); err != nil {
		return err
	}
	for s.decoder.PeekKind() == '"' {
		name, err := s.decoder.ReadToken()
		if err != nil {
			return s.explain(err)
		}
		if err := member(name.String()); err != nil {
			return err
		}
	}
	return s.expect('}')
}

// readList calls item with each object of a list.
func (s *stream) readList(item func(*payload.Object) error) (metav1.ListMeta, error) {
	var metadata metav1.ListMeta
	var hasItems, isList bool
	err := s.readMembers(func(name string) error {
		if name == "items" {
			hasItems = true
			if s.decoder.PeekKind() != 'n' {
				return s.readItems(item)
			}
		}
		value, err := s.readValue()
		isList = isList || name == "kind" && bytes.HasSuffix(value, []byte(`List"`))
		if err == nil && name == "metadata" && json.Unmarshal(value, &metadata) != nil {
			return ErrNotKubernetes
		}
		return err
	})
	// Taking something else for an empty list would delete every mirror.
	switch {
	case err != nil:
	case !hasItems:
		err = ErrNotKubernetes
	case !isList && metadata.ResourceVersion == "":
		err = errNoKindOrVersion
	}
	return metadata, err
}

func (s *stream) readItems(item func(*payload.Object) error) error {
	if err := s.expect('['); err != nil {
		return err
	}
	for s.decoder.PeekKind() != ']' {
		object, err := s.readObject()
		if err != nil {
			return err
		}
		err = ErrNotKubernetes
		if object.Name != "" {
			err = item(object)
		}
		object.Release()
		if err != nil {
			return err
		}
	}
	return s.expect(']')
}

// readEvent calls handle with the next event of a watch, or returns io.EOF at its end.
func (s *stream) readEvent(handle func(watch.EventType, *payload.Object) error) error {
	if s.decoder.PeekKind() == 0 {
		_, err := s.decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return io.EOF
		}
		return s.explain(err)
	}
	var eventType watch.EventType
	var object *payload.Object
	defer func() { object.Release() }()
	err := s.readMembers(func(name string) (err error) {
		if name == "object" {
			object, err = s.readObject()
			return err
		}
		value, err := s.readValue()
		if name == "type" {
			eventType = watch.EventType(bytes.Trim(value, `"`))
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case object == nil || !slices.Contains(eventTypes, eventType):
		return ErrNotKubernetes
	}
	err = handle(eventType, object)
	endTurn(&s.longEvent)
	s.shrinkBuffer(object.Bytes)
	return err
}
