package feed

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/payload"
)

const (
	// keptEdits is how many of the latest edits are remembered, so that one is left when the others' objects go.
	keptEdits = 16
	// keptDeletions is how many of the latest deletions a sample has.
	keptDeletions = 3
)

var seed = maphash.MakeSeed()

// nameHash stands for the name of an object.
type nameHash uint64

func hashOf(name types.NamespacedName) nameHash { return nameHash(maphash.Comparable(seed, name)) }

// version stands for one state of one object. The zero value is its absence.
type version struct{ uid, resourceVersion uint32 }

func versionOf(object *payload.Object) version {
	return version{
		uint32(maphash.String(seed, string(object.UID))) | 1, uint32(maphash.String(seed, object.ResourceVersion)),
	}
}

// isOlder is false unless both versions are numbers.
func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// versions is what a feed has reported, in hashes, so that it is small and holds nothing for the collector to visit.
type versions struct {
	// mu guards all fields, since a verification runs beside the watch.
	mu     sync.Mutex
	byName map[nameHash]version
	digest uint64
	// edited has objects that exist and deleted has ones that do not, each with the latest last.
	edited, deleted []types.NamespacedName
	// newest is the resourceVersion of the one object in edited, while a list is looking for that.
	newest string
	// changed has the objects that have had an event since the current verification began. It is nil between them.
	changed sets.Set[nameHash]
}

// reset returns what was held.
func (v *versions) reset() map[nameHash]version {
	v.mu.Lock()
	defer v.mu.Unlock()
	held := v.byName
	v.byName, v.digest, v.edited, v.deleted, v.newest = map[nameHash]version{}, 0, nil, nil, ""
	return held
}

func (v *versions) contents() Contents {
	v.mu.Lock()
	defer v.mu.Unlock()
	return Contents{len(v.byName), v.digest}
}

// add takes an object of a list.
func (v *versions) add(object *payload.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.set(hashOf(object.NamespacedName), versionOf(object))
	if v.edited == nil || isOlder(v.newest, object.ResourceVersion) {
		v.edited, v.newest = append(v.edited[:0], object.NamespacedName), strings.Clone(object.ResourceVersion)
	}
}

// change takes an event.
func (v *versions) change(object *payload.Object, isPresent bool) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	name, key, next := object.NamespacedName, hashOf(object.NamespacedName), versionOf(object)
	if v.changed != nil {
		v.changed.Insert(key)
	}
	held, wasPresent := v.byName[key]
	if wasPresent && held.uid != next.uid && object.UID != "" {
		return errDiverged // In one cluster, a deletion would have come between.
	}
	isSame := func(other types.NamespacedName) bool { return other == name }
	switch {
	case isPresent:
		v.set(key, next)
		v.deleted = slices.DeleteFunc(v.deleted, isSame)
		v.edited = keepLast(append(slices.DeleteFunc(v.edited, isSame), name), keptEdits)
	case wasPresent:
		v.set(key, version{})
		v.edited = slices.DeleteFunc(v.edited, isSame)
		v.deleted = keepLast(append(v.deleted, name), keptDeletions)
	}
	return nil
}

func keepLast(names []types.NamespacedName, count int) []types.NamespacedName {
	return slices.Delete(names, 0, max(len(names)-count, 0))
}

// set needs the lock.
func (v *versions) set(key nameHash, next version) {
	type entry struct {
		nameHash
		version
	}
	if held, found := v.byName[key]; found {
		v.digest -= maphash.Comparable(seed, entry{key, held})
	}
	if next == (version{}) {
		delete(v.byName, key)
		return
	}
	v.byName[key] = next
	v.digest += maphash.Comparable(seed, entry{key, next})
}

func (v *versions) get(key nameHash) version {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.byName[key]
}

func (v *versions) keys() sets.Set[nameHash] {
	v.mu.Lock()
	defer v.mu.Unlock()
	return sets.KeySet(v.byName)
}

// sample returns the objects in which an earlier state of the cluster is likeliest to differ: the last that was
// edited, and the last that were deleted. It returns nil if the first is not known.
func (v *versions) sample() map[types.NamespacedName]version {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.edited) == 0 {
		return nil
	}
	last := v.edited[len(v.edited)-1]
	sample := map[types.NamespacedName]version{last: v.byName[hashOf(last)]}
	for _, name := range v.deleted {
		sample[name] = version{}
	}
	return sample
}

// offerNewest names the last edited object, if deletions have left none.
func (v *versions) offerNewest(name types.NamespacedName) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, exists := v.byName[hashOf(name)]; exists && len(v.edited) == 0 {
		v.edited = append(v.edited, name)
	}
}

func (v *versions) trackChanges(into sets.Set[nameHash]) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.changed = into
}

// haveChanged reports whether each of the objects has had an event since trackChanges.
func (v *versions) haveChanged(keys sets.Set[nameHash]) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed.IsSuperset(keys)
}
