// Package store holds the objects of one resource in memory, with their recent history.
//
// Objects are immutable and already encoded, in a copy-on-write ordered tree. Each change is one entry
// of a log that all watchers read through cursors, and that is undone to rebuild earlier snapshots.
// So a write costs the same however many readers there are, and no reader can hold up another.
//
// Versions rise by one within a term and jump between terms. A version that is not in the log is
// answered with ErrExpired: the store never guesses what another process may have served.
package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/third_party/forked/golang/btree"

	"example.io/inputmirror/pkg/internal/base/notify"
)

// ErrExpired means that the store does not have the history that a request needs.
var ErrExpired = errors.New("the version is not in the store's history")

// Store is safe for one writer and any number of readers.
type Store struct {
	// bytes is the Size of all objects, and replacedBytes that of all which have ever been replaced or deleted.
	bytes, replacedBytes atomic.Int64

	// mu guards the fields below, and the position and idle flag of every Cursor.
	mu      sync.RWMutex
	objects *btree.BTree[*Object]
	log     log
	// withoutData is the footprint of all objects. The log needs that much to hold one status change of each.
	withoutData  footprint
	historyBytes int64

	// hidden is the writer's rule for what the history may not show, or nil.
	hidden func(*Object) bool
	// sweepBefore is the last change that the rule has been applied to, from the newest back. It is 0 when that is done.
	sweepBefore uint64
	// mustNotifyFollowers is set once a sweep has hidden something. A change at its end then tells them.
	mustNotifyFollowers bool
	// floors has the oldest version of each namespace that has no withdrawn object, with "" for all namespaces.
	floors map[string]uint64
	// copyFloor is the oldest version that a copy may be read at. See Replay.
	copyFloor uint64

	// current is the snapshot of the latest version, if one has been asked for. kept are those that are being paged.
	current     *Snapshot
	kept        []*Snapshot
	idleCursors map[scope]map[*Cursor]struct{}
	advanced    notify.Broadcast
}

// New returns an empty store at version 0. Its log keeps historyBytes, plus one change of status of every object.
func New(historyBytes int64) *Store {
	return &Store{objects: newTree(), historyBytes: historyBytes, idleCursors: map[scope]map[*Cursor]struct{}{}}
}

func newTree() *btree.BTree[*Object] {
	return btree.New(32, func(a, b *Object) bool { return a.key < b.key })
}

// NextTerm returns the first version of a term that follows highestSeen, and that follows the terms
// of earlier processes as long as the clock has not gone back.
func NextTerm(highestSeen uint64, now time.Time) uint64 {
	const unseenChanges = 1 << 30 // The last writer may have gone on after highestSeen.
	return max(highestSeen+unseenChanges, uint64(now.UnixNano()))
}

// Version returns the version of the collection.
func (s *Store) Version() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.log.latest()
}

// Oldest returns the version at which the history begins.
func (s *Store) Oldest() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.log.start
}

// Len returns the number of objects.
func (s *Store) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.objects.Len()
}

// Bytes estimates the memory of the current objects, as if they shared nothing.
func (s *Store) Bytes() int64 { return s.bytes.Load() }

// ReplacedBytes is the size of all objects that have ever been replaced or deleted.
func (s *Store) ReplacedBytes() int64 { return s.replacedBytes.Load() }

// Get returns the object with the key, or nil.
func (s *Store) Get(key string) *Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.find(key)
}

// probes are recycled, or they would leave gaps between the stored objects, which are of the same size.
var probes = sync.Pool{New: func() any { return new(Object) }}

func (s *Store) find(key string) *Object {
	probe := probes.Get().(*Object)
	defer probes.Put(probe)
	probe.key = key
	object, _ := s.objects.Get(probe)
	return object
}

// WaitFor returns once the store has reached version, or with the context's error.
func (s *Store) WaitFor(ctx context.Context, version uint64) error {
	for {
		s.mu.Lock()
		if s.log.latest() >= version {
			s.mu.Unlock()
			return nil
		}
		advanced := s.advanced.Next()
		s.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Advance moves the collection to version, if that is later, and changes no object.
func (s *Store) Advance(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version > s.log.latest() {
		s.commit(change{version: version})
	}
}

// Set makes next the object with the key, or deletes that object if next is nil.
// It does nothing if the content is the same. The store takes ownership of next.
func (s *Store) Set(key string, next *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, changed := s.changeTo(key, next, s.log.latest()+1)
	if changed {
		s.commit(c)
	}
}

func (s *Store) changeTo(key string, next *Object, version uint64) (c change, changed bool) {
	previous := s.find(key)
	if previous == next || previous != nil && next != nil && previous.sameContent(next) {
		return change{}, false
	}
	if next != nil {
		next.version = version
	}
	return change{version: version, previous: previous, next: next}, true
}

func (s *Store) commit(c change) {
	if c.previous != nil && c.next != nil {
		c.next.shareWith(c.previous)
	}
	apply(s.objects, c.previous, c.next)
	s.withoutData.add(c.next, 1)
	s.withoutData.add(c.previous, -1)
	if key, ok := c.key(); ok {
		s.wakeCursors(key)
	} else {
		s.wakeScope(scope{}) // Copies must learn of it.
		if !c.withdraws {
			s.log.term = c.version
		}
	}
	s.bytes.Add(c.next.Size() - c.previous.Size())
	s.replacedBytes.Add(c.previous.Size())
	s.current = nil
	s.notePinned(c.previous)
	if c.previous != nil && (c.withdraws || s.isWithdrawn(c.previous, c.next)) {
		c.withdraws = true
		s.withdraw(&c)
	}
	s.log.append(c, s.historyBytes+(s.withoutData.bytes+int64(s.objects.Len())*changeBytes)*5/4)
	s.log.track(c, s.historyBytes)
	s.dropExpiredSnapshots()
	s.advanced.Send()
}

func apply(objects *btree.BTree[*Object], from, to *Object) {
	if to != nil {
		objects.ReplaceOrInsert(to)
	} else if from != nil {
		objects.Delete(from)
	}
}

// Compact forgets the history before version.
func (s *Store) Compact(version uint64) {
	s.forget(func(oldest change) bool { return oldest.version <= version })
}

// ExpireHistory forgets changes as they grow old, until ctx ends, so that a quiet store does not keep deleted data.
func (s *Store) ExpireHistory(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		cutoff := time.Now().Add(-historyAge).Unix()
		s.forget(func(oldest change) bool { return oldest.unixSeconds < cutoff })
	}, historyAge/10)
}

func (s *Store) forget(unwanted func(oldest change) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.log.changes)
	if s.log.dropWhile(unwanted); len(s.log.changes) < before {
		s.log.expired = s.log.start
	}
	if len(s.log.changes) < before/2 {
		s.log.changes = slices.Clone(s.log.changes) // This frees the dropped part.
	}
	maps.DeleteFunc(s.floors, func(_ string, floor uint64) bool { return floor <= s.log.start })
	s.dropExpiredSnapshots()
}
