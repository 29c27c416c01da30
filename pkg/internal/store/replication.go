package store

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.io/inputmirror/pkg/internal/payload"
)

// This file is how one store keeps a copy of another, down to the bytes and versions.

// ParseObject undoes AppendMembers. It keeps fields that it does not know, so that replicas of
// different releases still agree.
func ParseObject(text []byte) (*Object, error) {
	var parts struct {
		Metadata struct {
			Namespace       string `json:"namespace"`
			Name            string `json:"name"`
			ResourceVersion uint64 `json:"resourceVersion,string"`
		} `json:"metadata"`
		Spec   jsontext.Value `json:"spec"`
		Status struct {
			Data jsontext.Value `json:"data"`
		} `json:"status"`
	}
	if err := json.Unmarshal(text, &parts, payload.Lenient); err != nil {
		return nil, fmt.Errorf("an object is not valid JSON: %w", errors.Unwrap(err)) // The outer error may quote data.
	}
	metadata := &parts.Metadata
	version := strconv.FormatUint(metadata.ResourceVersion, 10)
	_, rest, laidOut := bytes.Cut(text, []byte(versionOpening+version+versionClosing))
	var data payload.Payload
	if raw := parts.Status.Data; laidOut && raw != nil {
		beforeData, isLast := bytes.CutSuffix(rest[:max(0, len(rest)-len(raw)-len(objectClosing))], []byte(dataOpening))
		data, rest, laidOut = payload.New(raw), bytes.TrimSuffix(beforeData, []byte(",")), isLast
	}
	head := append([]byte(metadataOpening), rest...)
	if !data.IsZero() {
		head = append(head, objectClosing...)
	}
	specAt := bytes.Index(head, append([]byte(specOpening), parts.Spec...))
	if !laidOut || specAt < 0 {
		return nil, errors.New("an object is not laid out as a store writes it")
	}
	object := assemble(Key(metadata.Namespace, metadata.Name), head, specAt, data)
	object.version = metadata.ResourceVersion
	return object, nil
}

// Replace makes the store hold these objects at this version, with no history.
func (s *Store) Replace(objects []*Object, version uint64) {
	tree := newTree()
	var bytes, bytesWithoutData int64
	for _, object := range objects {
		tree.ReplaceOrInsert(object)
		bytes += object.Size()
		bytesWithoutData += object.sizeWithoutData()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for affected := range s.idleCursors {
		s.wakeScope(affected) // Their next Read returns ErrExpired.
	}
	s.objects, s.bytesWithoutData, s.log = tree, bytesWithoutData, log{start: version}
	s.current, s.kept, s.floors, s.copyFloor = nil, nil, nil, 0
	s.replacedBytes.Add(s.bytes.Swap(bytes))
	s.wakeWaiters()
}

// Renumber gives every object a new version, after this one, and drops the history. It is for a copy that has
// missed changes: clients may have seen later versions of its objects, and must not see those fall.
func (s *Store) Renumber(version uint64) {
	var objects []*Object
	for object := range s.Current().Objects(Selection{}, "") {
		renumbered := *object
		version++
		renumbered.version = version
		objects = append(objects, &renumbered)
	}
	s.Replace(objects, version)
}

// Replay makes the change of an Event of the other store. For a deletion, the object has the Event's version.
func (s *Store) Replay(object *Object, deleted, withdraws bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object.version <= s.log.latest() {
		return fmt.Errorf("version %d does not follow %d", object.version, s.log.latest())
	}
	previous, _ := s.objects.Get(object)
	c := change{version: object.version, previous: previous, withdraws: withdraws}
	if !deleted {
		c.next = object
	}
	s.commit(c)
	return nil
}

// ReplaySweep follows a HideHistory of the other store that hid something. Which objects is not known here,
// so all earlier versions expire for new requests.
func (s *Store) ReplaySweep(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version > s.log.latest() {
		s.copyFloor = s.log.latest()
		s.commit(change{version: version, withdraws: true})
	}
}
