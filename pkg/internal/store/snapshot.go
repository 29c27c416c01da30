package store

import (
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"
)

const maxKeptSnapshots = 64

// Snapshot is the collection at one version.
type Snapshot struct {
	version uint64
	objects *btree.BTree[*Object]
	// pinnedBytes is the size of the objects that it holds and the store no longer does.
	// Once the snapshot is shared, the store's lock guards it.
	pinnedBytes int64
	// isPatched is set if some of its objects may be of later versions. See ForNextPage.
	isPatched bool

	// remaining remembers, by key range, how many objects a page left, so that paging does not count them again.
	remaining sync.Map
}

// Current returns the collection as it is now.
func (s *Store) Current() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.current = &Snapshot{version: s.log.latest(), objects: s.objects.Clone()}
	}
	return s.current
}

// At returns the collection as it was at version, or ErrExpired. Only the namespace may be read from it,
// or all if that is empty. Some of its objects may lack their content.
func (s *Store) At(version uint64, namespace string) (*Snapshot, error) {
	snapshot, later, err := s.startSnapshot(version, namespace)
	for _, c := range slices.Backward(later) {
		apply(snapshot.objects, c.next, c.previous)
		if c.previous != nil && c.previous.version <= version {
			snapshot.pinnedBytes += c.previous.Size()
		}
	}
	return snapshot, err
}

// ForNextPage is At for a list that has begun, which no change may fail. An object whose version has left the history
// is as it is now, or is left out if it has gone. Only a version that has grown old, or is of an earlier writer,
// may get ErrExpired.
func (s *Store) ForNextPage(version uint64, namespace string) (*Snapshot, error) {
	snapshot, later, err := s.startSnapshot(version, namespace)
	if err != nil {
		if snapshot, later, err = s.startPatchedSnapshot(version); err != nil {
			return nil, err
		}
	}
	undone := sets.New[string]()
	for _, c := range later { // The first change of each key has what that was at the version.
		key, hasKey := c.key()
		if !hasKey || undone.Has(key) {
			continue
		}
		if undone.Insert(key); c.previous.LacksContent() {
			snapshot.isPatched = true
			continue
		}
		apply(snapshot.objects, c.next, c.previous)
		snapshot.pinnedBytes += c.previous.Size()
	}
	return snapshot, nil
}

func (s *Store) startPatchedSnapshot(version uint64) (*Snapshot, []change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.log.after(version)
	if version < s.log.term || err != nil && (version < s.log.expired || version > s.log.start) {
		return nil, nil, ErrExpired
	}
	if version < s.copyFloor {
		later = nil
	}
	later = slices.Clone(later)
	for i, c := range later {
		if c.previous != nil && c.previous.version <= version {
			later[i] = s.log.shown(c)
		}
	}
	return &Snapshot{version: version, objects: s.objects.Clone(), isPatched: true}, later, nil
}

// IsExact reports whether every object is as it was at the Version.
func (s *Snapshot) IsExact() bool { return !s.isPatched }

// startSnapshot returns a snapshot, and the changes to undo in it.
func (s *Store) startSnapshot(version uint64, namespace string) (*Snapshot, []change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, err := s.log.after(version)
	if err != nil || version < max(s.floors[namespace], s.copyFloor) {
		return nil, nil, ErrExpired
	}
	if i := slices.IndexFunc(s.kept, func(kept *Snapshot) bool { return kept.version == version }); i >= 0 {
		return s.kept[i], nil, nil
	}
	return &Snapshot{version: version, objects: s.objects.Clone()}, slices.Clone(later), nil
}

// Keep says that more pages of a snapshot will be asked for. That spares them undoing the log, and they still
// find the version of a hot object that the log has lost.
func (s *Store) Keep(snapshot *Snapshot) {
	if snapshot.isPatched {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = append(slices.DeleteFunc(s.kept, func(kept *Snapshot) bool { return kept == snapshot }), snapshot)
	s.dropExpiredSnapshots()
}

// Keeps reports whether At would return a kept snapshot.
func (s *Store) Keeps(version uint64, namespace string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return version >= max(s.floors[namespace], s.copyFloor) &&
		slices.ContainsFunc(s.kept, func(kept *Snapshot) bool { return kept.version == version })
}

// notePinned charges an object that has been replaced to the kept snapshots which hold it.
func (s *Store) notePinned(replaced *Object) {
	for _, kept := range s.kept {
		if replaced != nil && replaced.version <= kept.version {
			kept.pinnedBytes += replaced.Size()
		}
	}
}

// dropExpiredSnapshots also keeps the rest within their limits. The least recently used go first.
func (s *Store) dropExpiredSnapshots() {
	s.kept = slices.DeleteFunc(s.kept, func(kept *Snapshot) bool { return kept.version < s.log.start })
	var pinned int64
	for i, kept := range slices.Backward(s.kept) {
		pinned += kept.pinnedBytes
		if pinned > s.historyBytes/2 || len(s.kept)-i > maxKeptSnapshots {
			s.kept = slices.Delete(s.kept, 0, i+1)
			return
		}
	}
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
			return o != beyond && selection.job.Err() == nil && (!selection.Matches(o) || yield(o))
		})
	}
}

// Sample stands for all the objects of a Shape. They have the same conditions, and the same labels under
// mirror.example.io/ but for the revision.
type Sample struct {
	*Object
	Count int
}

// Samples is far quicker than reading the labels or conditions of each object.
func (s *Snapshot) Samples() map[Shape]*Sample {
	samples := map[Shape]*Sample{}
	s.objects.Ascend(func(o *Object) bool {
		if sample := samples[o.Shape()]; sample != nil {
			sample.Count++
		} else {
			samples[o.Shape()] = &Sample{o, 1}
		}
		return true
	})
	return samples
}

// WithShapes yields the objects that have one of these, in key order.
func (s *Snapshot) WithShapes(shapes sets.Set[Shape]) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		s.objects.Ascend(func(o *Object) bool { return shapes.Len() > 0 && (!shapes.Has(o.Shape()) || yield(o)) })
	}
}

// Backward yields the objects with keys from first up to, but not including, end, beginning with the last.
func (s *Snapshot) Backward(first, end string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		s.objects.DescendLessOrEqual(&Object{key: end}, func(o *Object) bool {
			return o.key == end || o.key >= first && yield(o)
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
