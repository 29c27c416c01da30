package feed

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Handler is told what a feed reads. One call ends before the next begins, except for Urgency and a Failed event.
type Handler interface {
	// Handle may block the feed until ctx ends. An error ends the attempt, and counts as its fault.
	Handle(ctx context.Context, event *Event) error
	// Urgency is asked before a list, and after a refusal.
	Urgency() Urgency
	// Party returns who pays for the feed now. It is asked often, from any goroutine.
	Party() share.Party
}

// Urgency says how much depends on a feed.
type Urgency int

// The urgencies.
const (
	Normal Urgency = iota
	// Urgent is for a feed that can bring many mirrors back. Its retries have a queue of their own.
	Urgent
	// Replacing is Urgent, for a feed that takes objects over from others. It lists only once it has shown that it
	// can watch.
	Replacing
	// Optional is Replacing, while those others are all live. A refusal is retried only once in a while.
	Optional
)

// EventType is the step that a feed has come to.
type EventType int

// The steps, in the order in which one attempt takes them. It may end after any.
const (
	// ListPlanned comes before the wait for a turn, and ListBegan just before the request.
	ListPlanned EventType = iota
	ListBegan
	Listed
	ListEnded
	// Watching follows the list. With a new credential it comes without one, and the objects are as they were.
	Watching
	Changed
	// Interrupted is the end of a list or of the watches, whether or not another list follows at once.
	Interrupted
	// AttemptEnded has the Fault of every attempt, and Failed only one that has lasted or is new.
	AttemptEnded
	Failed
)

// Event is valid only until Handle returns.
type Event struct {
	Type EventType
	// Name and Object are for Listed and Changed. Object is nil for one that has left the query.
	Name   types.NamespacedName
	Object *payload.Object
	// MayNotMatch is source.Object's.
	MayNotMatch bool
	// State has the Fault of AttemptEnded and Failed, and is live from ListEnded to Changed.
	State source.State
	// Contents describes all that has been reported since ListBegan, this event included.
	Contents Contents
	// Position is how far the feed has read. It is empty for the events that end something.
	Position Position
}

// Position is a resourceVersion.
type Position string

// IsBefore is false for versions that have no order.
func (p Position) IsBefore(other Position) bool { return isOlder(string(p), string(other)) }

// Contents is equal for two feeds only if they have the same versions of the same objects.
type Contents struct {
	Objects int
	digest  uint64
}

// BytesPerObject is the memory that a feed takes for each object, to verify it by.
const BytesPerObject = 40
