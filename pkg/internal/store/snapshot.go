package store

import (
	"iter"
	"slices"
	"sync"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// keptSnapshots spares the lists that are being paged from undoing the log for each page.
const keptSnapshots = 8

// Snapshot is the collection at one version.
type Snapshot struct {
	version uint64
	objects *btree.BTree[*Object]

	// remaining remembers, by key range, how many objects a page left, so that paging does not count them again.
	remaining sync.Map
}

// Current returns the collection as it is now.
func (s *Store) Current() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept := s.keptSnapshot(s.log.latest()); kept != nil {
		return kept
	}
	snapshot := &Snapshot{version: s.log.latest(), objects: s.objects.Clone()}
	s.keep(snapshot)
	return snapshot
}

// At returns the collection as it was at version, or ErrExpired. Only the namespace may be read from it,
// or all if that is empty.
func (s *Store) At(version uint64, namespace string) (*Snapshot, error) {
	s.mu.Lock()
	if version < s.cuts[namespace].snapshot {
		s.mu.Unlock()
		return nil, ErrExpired
	}
	if kept := s.keptSnapshot(version); kept != nil {
		s.mu.Unlock()
		return kept, nil
	}
	later, err := s.log.after(version)
	if err != nil {
		s.mu.Unlock()
		return nil, ErrExpired
	}
	later = slices.Clone(later)
	snapshot := &Snapshot{version: version, objects: s.objects.Clone()}
	s.mu.Unlock()

	for _, c := range slices.Backward(later) {
		apply(snapshot.objects, c.next, c.previous)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(snapshot)
	s.dropExpiredSnapshots()
	return snapshot, nil
}

func (s *Store) keptSnapshot(version uint64) *Snapshot {
	if i := slices.IndexFunc(s.snapshots, func(kept *Snapshot) bool { return kept.version == version }); i >= 0 {
		return s.snapshots[i]
	}
	return nil
}

func (s *Store) keep(snapshot *Snapshot) {
	if len(s.snapshots) == keptSnapshots {
		s.snapshots = slices.Delete(s.snapshots, 0, 1)
	}
	s.snapshots = append(s.snapshots, snapshot)
}

func (s *Store) dropExpiredSnapshots() {
	s.snapshots = slices.DeleteFunc(s.snapshots, func(kept *Snapshot) bool { return kept.version < s.log.start })
}

// Version returns the version of the collection that the snapshot shows.
func (s *Snapshot) Version() uint64 { return s.version }

// Objects yields the selected objects in key order, starting at the key from.
func (s *Snapshot) Objects(selection Selection, from string) iter.Seq[*Object] {
	first, end := selection.scope.keyRange()
	return func(yield func(*Object) bool) {
		// Finding the end first spares the scan from reading each key.
		var beyond *Object
		s.objects.AscendGreaterOrEqual(&Object{key: max(end, from)}, func(o *Object) bool {
			beyond = o
			return false
		})
		s.objects.AscendGreaterOrEqual(&Object{key: max(first, from)}, func(o *Object) bool {
			return o != beyond && (!selection.matches(o) || yield(o))
		})
	}
}

// Remaining counts the objects of a namespace, or of all, that follow a page which began at the key from.
func (s *Snapshot) Remaining(namespace, from string, page []*Object) int64 {
	type position struct{ namespace, from string }
	var total int64
	if known, ok := s.remaining.LoadAndDelete(position{namespace, from}); ok {
		total = known.(int64)
	} else if namespace == "" && from == "" {
		total = int64(s.objects.Len())
	} else {
		for range s.Objects(Select(namespace, nil, nil), from) {
			total++
		}
	}
	left := total - int64(len(page))
	s.remaining.Store(position{namespace, page[len(page)-1].key + "\x00"}, left)
	return left
}
