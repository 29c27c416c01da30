package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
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
			Data   jsontext.Value `json:"data"`
			Fields jsontext.Value `json:"fields"`
		} `json:"status"`
	}
	if err := json.Unmarshal(text, &parts, payload.Lenient); err != nil {
		return nil, fmt.Errorf("an object is not valid JSON: %w", errors.Unwrap(err)) // The outer error may quote data.
	}
	metadata := &parts.Metadata
	version := strconv.FormatUint(metadata.ResourceVersion, 10)
	_, rest, laidOut := bytes.Cut(text, []byte(versionOpening+version+versionClosing))
	var data, fields payload.Payload
	if raw := parts.Status.Data; laidOut && raw != nil {
		beforeData, isLast := bytes.CutSuffix(rest[:max(0, len(rest)-len(raw)-len(objectClosing))], []byte(dataOpening))
		data, rest, laidOut = payload.New(raw), bytes.TrimSuffix(beforeData, []byte(",")), isLast
	}
	if raw := parts.Status.Fields; laidOut && raw != nil {
		beforeFields, isLast := bytes.CutSuffix(rest[:max(0, len(rest)-len(raw))], []byte(fieldsOpening))
		fields, rest, laidOut = payload.New(raw), bytes.TrimSuffix(beforeFields, []byte(",")), isLast && !data.IsZero()
	}
	head := append([]byte(metadataOpening), rest...)
	if !data.IsZero() {
		head = append(head, objectClosing...)
	}
	specAt := bytes.Index(head, append([]byte(specOpening), parts.Spec...))
	if !laidOut || specAt < 0 {
		return nil, errors.New("an object is not laid out as a store writes it")
	}
	object := assemble(naming.Key(metadata.Namespace, metadata.Name), head, specAt, data).WithFields(fields)
	object.version = metadata.ResourceVersion
	return object, nil
}

// Replace makes the store hold these objects at this version, with no history.
func (s *Store) Replace(objects []*Object, version uint64) {
	tree := newTree()
	var bytes int64
	var withoutData footprint
	for _, object := range objects {
		tree.ReplaceOrInsert(object)
		bytes += object.Size()
		withoutData.add(object, 1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for affected := range s.idleCursors {
		s.wakeScope(affected) // Their next Read returns ErrExpired.
	}
	s.objects, s.withoutData, s.log = tree, withoutData, log{start: version, expired: version}
	s.current, s.kept, s.floors, s.copyFloor = nil, nil, nil, 0
	s.replacedBytes.Add(s.bytes.Swap(bytes))
	s.advanced.Send()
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

// Replayed is an Event of the other store. For a deletion, the Object has the Event's Version.
type Replayed struct {
	Event
	// Evicted is set if the Object came without the data that it had.
	Evicted bool
}

// Replay makes the changes in one step. They must leave no object without its content in the collection.
func (s *Store) Replay(events ...Replayed) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range events {
		c, isNew := change{version: event.Version, withdraws: event.Withdraws}, event.Version > s.log.latest()
		switch {
		case event.Type == watch.Bookmark && !isNew:
			continue
		case !isNew:
			return fmt.Errorf("version %d does not follow %d", event.Version, s.log.latest())
		case event.Type == watch.Bookmark && event.Withdraws:
			// A sweep has hidden something. Which objects is not known here, so all earlier versions expire.
			s.copyFloor = s.log.latest()
		case event.Type == watch.Deleted:
			c.previous, _ = s.objects.Get(event.Object)
		case event.Type != watch.Bookmark:
			c.previous, _ = s.objects.Get(event.Object)
			c.next, event.Object.lacksContent = event.Object, event.Evicted
		}
		s.commit(c)
	}
	return nil
}

// mayBeSwept reports whether a copy's change could show something that the other store has since hidden.
func (s *Store) mayBeSwept(c change) bool {
	if _, hasKey := c.key(); !hasKey || c.version > s.copyFloor {
		return false
	}
	current, _ := s.objects.Get(cmp.Or(c.next, c.previous))
	return c.next == nil || c.next != current
}
