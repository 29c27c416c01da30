package store

import (
	"iter"
	"slices"
	"sync"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// maxCachedSnapshots bounds the cache that saves a paginated list from rebuilding its snapshot for each page.
const maxCachedSnapshots = 8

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
	if cached := s.cachedSnapshot(s.log.latest()); cached != nil {
		return cached
	}
	snapshot := &Snapshot{version: s.log.latest(), objects: s.objects.Clone()}
	s.cacheSnapshot(snapshot)
	return snapshot
}

// At returns the collection as it was at version, or ErrExpired. Only the namespace may be read from it,
// or all if that is empty.
func (s *Store) At(version uint64, namespace string) (*Snapshot, error) {
	s.mu.Lock()
	if version < s.floors[namespace].snapshot {
		s.mu.Unlock()
		return nil, ErrExpired
	}
	if cached := s.cachedSnapshot(version); cached != nil {
		s.mu.Unlock()
		return cached, nil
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
	s.cacheSnapshot(snapshot)
	s.dropExpiredSnapshots()
	return snapshot, nil
}

func (s *Store) cachedSnapshot(version uint64) *Snapshot {
	if i := slices.IndexFunc(s.snapshots, func(cached *Snapshot) bool { return cached.version == version }); i >= 0 {
		return s.snapshots[i]
	}
	return nil
}

func (s *Store) cacheSnapshot(snapshot *Snapshot) {
	if len(s.snapshots) == maxCachedSnapshots {
		s.snapshots = slices.Delete(s.snapshots, 0, 1)
	}
	s.snapshots = append(s.snapshots, snapshot)
}

func (s *Store) dropExpiredSnapshots() {
	s.snapshots = slices.DeleteFunc(s.snapshots, func(cached *Snapshot) bool { return cached.version < s.log.start })
}

// Version returns the version of the collection that the snapshot shows.
func (s *Snapshot) Version() uint64 { return s.version }

// Objects yields the selected objects in key order, starting at the key from.
func (s *Snapshot) Objects(selection Selection, from string) iter.Seq[*Object] {
	first, end := selection.scope.keyRange()
	return func(yield func(*Object) bool) {
		// Find the end first, so that the scan compares pointers instead of keys.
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
