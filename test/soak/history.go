// Package soak mixes seeded faults with source edits against three real replicas, records what
// consumers see, and checks the record against the guarantees of list and watch.
//
// Check is a pure function of a History. The run that makes one is in the test files.
package soak

import "time"

// History is everything that a run recorded.
type History struct {
	// Named lists the mirrors that exist whether or not their source does.
	Named []string
	// Items is how many a merged mirror has.
	Items int
	// Edits are in the order in which they were made.
	Edits []Edit
	// Streams holds what each consumer saw, in the order in which it saw it.
	Streams map[string][]Observation
}

// Edit is one write to the source of a mirror.
type Edit struct {
	Name string
	// Serial rises from 1 over all edits. Unless the source is deleted, it is also the data written.
	Serial  int
	Deleted bool
	// Sent is taken before the request, so nobody can know of the edit earlier.
	Sent time.Time
}

// Kind says how an Observation was made.
type Kind string

// Lists, events and bookmarks carry the collection's version. Gets and informers' handlers do not.
const (
	Listed   Kind = "list"
	Changed  Kind = "change event"
	Deleted  Kind = "delete event"
	Bookmark Kind = "bookmark"
	Found    Kind = "read"
	Missing  Kind = "report of absence"
)

// Observation is one answer or event.
type Observation struct {
	Kind Kind
	// Version is that of the collection, or 0.
	Version uint64
	// Objects is the whole list, or the one object concerned. Of one that is gone, only the name counts.
	Objects  []Object
	Received time.Time
}

// Object is one state of a mirror.
type Object struct {
	Name    string
	Version uint64
	// Digest covers every field.
	Digest string
	// Serial is that of the edit whose data it shows, or 0 if it has no data.
	Serial int
	Synced bool
	// Items is 0 unless it is merged, and has data.
	Items int
}

// view is what a consumer believes, by name.
type view map[string]Object

func (v view) apply(o Observation) {
	if o.Kind == Listed {
		clear(v)
	}
	for _, object := range o.Objects {
		if o.gone() {
			delete(v, object.Name)
		} else {
			v[object.Name] = object
		}
	}
}

func (o Observation) gone() bool { return o.Kind == Deleted || o.Kind == Missing }

// present returns the objects that the observation shows to exist.
func (o Observation) present() []Object {
	if o.gone() {
		return nil
	}
	return o.Objects
}
