package store

import (
	"slices"
)

// An object that is large and changes often would push all others out of the history. So the hot objects
// together get half of it, and beyond that they lose the data of their own oldest versions.
const (
	// minTrackedBytes is the size from which dropping data frees more than the change itself takes.
	minTrackedBytes = 4 << 10
	// An object is hot once the history has more than this much of it, in more than this many versions.
	hotBytes    = 1 << 20
	hotVersions = 3
)

// replacedVersions are the large versions of one object that the log holds, oldest first.
type replacedVersions struct {
	entries []replacedVersion
	bytes   int64
}

type replacedVersion struct {
	// replacedAt is the version of the change that replaced it.
	replacedAt uint64
	bytes      int64
}

func (r *replacedVersions) isHot() bool { return r.bytes > hotBytes && len(r.entries) > hotVersions }

// track notes the data that the last change replaced, and keeps its object within its share of historyBytes.
func (l *log) track(c change, historyBytes int64) {
	data, _ := c.replacedData()
	size := int64(len(data.Text()) + len(c.replacedFields().Text()))
	if size < minTrackedBytes {
		return
	}
	key := c.previous.key
	if l.replaced[key] == nil {
		if l.replaced == nil {
			l.replaced = map[string]*replacedVersions{}
		}
		l.replaced[key] = &replacedVersions{}
	}
	own := l.replaced[key]
	wasHot := own.isHot()
	own.entries, own.bytes = append(own.entries, replacedVersion{c.version, size}), own.bytes+size
	if !wasHot && own.isHot() {
		l.hotObjects++
	}
	// One version over the threshold is kept, so that the object stays hot and its share steady.
	for own.isHot() && own.bytes > max(historyBytes/2/l.hotObjects, 2*hotBytes) && len(own.entries) > hotVersions+1 {
		l.evict(own.entries[0].replacedAt)
		l.untrack(key, own.entries[0].replacedAt)
	}
}

// untrack forgets the object's oldest version, if this change replaced it.
func (l *log) untrack(key string, replacedAt uint64) {
	own := l.replaced[key]
	if own == nil || own.entries[0].replacedAt != replacedAt {
		return
	}
	wasHot := own.isHot()
	own.entries, own.bytes = own.entries[1:], own.bytes-own.entries[0].bytes
	if wasHot && !own.isHot() {
		l.hotObjects--
	}
	if len(own.entries) == 0 {
		delete(l.replaced, key)
	}
}

// evict drops the data that a change replaced, there and in the change that brought it.
func (l *log) evict(replacedAt uint64) {
	at, _ := slices.BinarySearchFunc(l.changes, replacedAt, compareVersion)
	original := l.changes[at].previous
	if original.lacksContent {
		return
	}
	without := original.withoutContent()
	l.edit(at, func(c *change) { c.previous = without })
	if at, found := slices.BinarySearchFunc(l.changes, original.version, compareVersion); found {
		l.edit(at, func(c *change) { c.next = without })
	}
}

func (l *log) edit(at int, edit func(*change)) {
	l.account(l.changes[at], -1)
	edit(&l.changes[at])
	l.account(l.changes[at], 1)
}
