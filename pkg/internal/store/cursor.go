package store

import (
	"cmp"

	"k8s.io/apimachinery/pkg/watch"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/naming"
)

const (
	// readBatch bounds how long a reader holds the store's lock.
	readBatch = 256
	// BatchBytes is the size at which a batch of events ends, since a client that stalls keeps it in memory.
	BatchBytes = 256 << 10
)

// Event is a change as one Selection sees it.
type Event struct {
	Type   watch.EventType
	Object *Object
	// Version is that of the change. For a deletion it is later than the object's.
	Version uint64
	// Withdraws is set if the change hid data from the history.
	Withdraws bool
}

// Cursor is one watcher's place in the log. It is for one goroutine.
//
// A cursor that has read everything is idle, and is indexed by its scope. Only a change in that scope wakes it.
// Changes elsewhere cannot make it expire, so idle watchers add nothing to the cost of a write.
type Cursor struct {
	// ForCopy asks for every change: those that only move the version, as Bookmarks with no Object, and those whose
	// Object LacksContent.
	ForCopy bool

	store     *Store
	selection Selection
	ready     notify.Signal
	batch     []change
	// unseen has the keys whose addition was skipped.
	unseen sets.Set[string]

	// These are guarded by the store's lock.
	after uint64
	idle  bool
}

// Resume returns a cursor over the changes after version, or ErrExpired. The caller must Close it.
func (s *Store) Resume(selection Selection, version uint64) (*Cursor, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	later, err := s.log.after(version)
	if err != nil || version < s.copyFloor || s.log.mayGoBack(selection.scope, version, later) {
		return nil, ErrExpired
	}
	return s.Follow(selection, version), nil
}

// mayGoBack reports whether a page of this version may have shown an object as it is now, while the log has an earlier
// version of it to send.
func (l *log) mayGoBack(within scope, version uint64, later []change) bool {
	versions := map[string]int{}
	for _, c := range later {
		o := c.previous
		if o != nil && o.version <= version && (o.lacksContent || l.isWithdrawn(o)) && within.contains(o.key) {
			versions[o.key] = 0
		}
		if len(versions) == 0 || c.next == nil || l.isWithdrawn(c.next) {
			continue
		}
		if sent, isPatched := versions[c.next.key]; isPatched {
			if sent > 0 {
				return true
			}
			versions[c.next.key]++
		}
	}
	return false
}

// Follow returns a cursor over the changes after a version that the store has just reported.
// The caller must Close it.
func (s *Store) Follow(selection Selection, version uint64) *Cursor {
	c := &Cursor{store: s, selection: selection, after: version, ready: notify.NewSignal(), unseen: sets.New[string]()}
	c.ready.Send()
	return c
}

// Ready receives when Read has something to do.
func (c *Cursor) Ready() <-chan struct{} { return c.ready }

// Read appends the next events, if there are any, and returns the version up to which all have been read.
// It returns ErrExpired if the log has dropped changes that this cursor has not read, or data that it needs.
func (c *Cursor) Read(events []Event) ([]Event, uint64, error) {
	defer c.selection.job.End()
	version, err := c.fillBatch()
	for _, change := range c.batch {
		event := c.skipWithdrawn(change, c.eventOf(change))
		if event.Object.LacksContent() && event.Type != watch.Deleted && !c.ForCopy ||
			c.selection.cannotJudge(change.previous) || c.selection.cannotJudge(change.next) {
			err = ErrExpired
		}
		if event.Type != "" {
			events = append(events, event)
		}
	}
	clear(c.batch)
	c.batch = c.batch[:0]
	return events, version, cmp.Or(c.selection.job.Err(), err)
}

// skipWithdrawn returns an event with no Type in place of one that would show a withdrawn version.
func (c *Cursor) skipWithdrawn(change change, event Event) Event {
	switch {
	case c.ForCopy || event.Object == nil:
	case change.isSkipped && event.Type != watch.Deleted:
		if event.Type == watch.Added {
			c.unseen.Insert(event.Object.key)
		}
		return Event{}
	case c.unseen.Has(event.Object.key):
		if c.unseen.Delete(event.Object.key); event.Type == watch.Deleted {
			return Event{}
		}
		event.Type = watch.Added
	}
	return event
}

// eventOf returns an event with no Type for a change that the selection does not see.
func (c *Cursor) eventOf(change change) Event {
	event := Event{Object: change.next, Version: change.version, Withdraws: change.withdraws}
	switch was, is := c.selection.Matches(change.previous), c.selection.Matches(change.next); {
	case was && is:
		event.Type = watch.Modified
	case is:
		event.Type = watch.Added
	case was:
		event.Type, event.Object = watch.Deleted, change.previous
	case change.previous == nil && change.next == nil:
		event.Type = watch.Bookmark
	default:
		event.Object = nil
	}
	return event
}

func (c *Cursor) fillBatch() (uint64, error) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.idle {
		return s.log.latest(), nil
	}
	unread, err := s.log.after(c.after)
	if err != nil {
		return 0, ErrExpired
	}
	var bytes int64
	for i, change := range unread {
		if i == readBatch || bytes >= BatchBytes {
			c.ready.Send()
			return c.after, nil
		}
		if key, ok := change.key(); ok && c.selection.scope.contains(key) || !ok && c.ForCopy {
			if s.mayBeSwept(change) {
				return 0, ErrExpired
			}
			if change.previous != nil && change.version <= s.copyFloor {
				change.previous = change.previous.withoutContent()
			}
			c.batch = append(c.batch, s.log.shown(change))
			bytes += max(change.previous.Size(), change.next.Size())
		}
		c.after = change.version
	}
	c.idle = true
	if s.idleCursors[c.selection.scope] == nil {
		s.idleCursors[c.selection.scope] = map[*Cursor]struct{}{}
	}
	s.idleCursors[c.selection.scope][c] = struct{}{}
	return c.after, nil
}

// Close releases the cursor.
func (c *Cursor) Close() {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.idleCursors[c.selection.scope], c)
	if len(s.idleCursors[c.selection.scope]) == 0 {
		delete(s.idleCursors, c.selection.scope)
	}
}

// wakeCursors wakes the cursors whose scope contains key. Call it before the change is added to the log.
func (s *Store) wakeCursors(key string) {
	namespace, name := naming.SplitKey(key)
	for _, affected := range [...]scope{{}, {namespace: namespace}, {name: name}, {namespace, name}} {
		s.wakeScope(affected)
	}
}

func (s *Store) wakeScope(affected scope) {
	for c := range s.idleCursors[affected] {
		c.after, c.idle = s.log.latest(), false
		c.ready.Send()
	}
	clear(s.idleCursors[affected])
}
