package store

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// historyAge matches etcd's compaction interval, which is what clients are built to expect.
const historyAge = 5 * time.Minute

// change is one step of the history. With neither object, it only moves the version.
type change struct {
	version        uint64
	previous, next *Object
	unixSeconds    int64
	// withdraws is set if the change hid data from the history: its previous object's, or with none, any older.
	withdraws bool
	// isSkipped is set by log.shown if next has been withdrawn. Watchers go on to the change that replaced it.
	isSkipped bool
}

const changeBytes = int64(unsafe.Sizeof(change{}))

func compareVersion(c change, version uint64) int { return cmp.Compare(c.version, version) }

func (c change) key() (string, bool) {
	if object := cmp.Or(c.next, c.previous); object != nil {
		return object.key, true
	}
	return "", false
}

// replacedData returns the data that the change took out of use, if it did.
func (c change) replacedData() (payload.Payload, bool) {
	if c.previous == nil || c.next != nil && c.next.data == c.previous.data {
		return payload.Payload{}, false
	}
	return c.previous.data, true
}

// replacedFields is zero unless the change took some out of use.
func (c change) replacedFields() payload.Payload {
	if c.previous == nil || c.next != nil && c.next.fields == c.previous.fields {
		return payload.Payload{}
	}
	return c.previous.fields
}

// log is every change after the version start.
type log struct {
	start uint64
	// expired is the part of start that is due to age, or to another process. The rest is due to size.
	expired uint64
	// term is the first version of the current writer. A new one hides much that it cannot vouch for, and readers
	// from before it list again rather than get by without that.
	term    uint64
	changes []change
	// footprint is that of the changes, and of what only they hold.
	footprint
	// withdrawn has the last version of each key that was. All its earlier ones count as withdrawn too.
	withdrawn map[string]uint64
	// replaced is by key, and hotObjects counts those in it that are hot. See hot.go.
	replaced   map[string]*replacedVersions
	hotObjects int64
}

// account adds a change to bytes, or with a sign of -1 takes it away.
func (l *log) account(c change, sign int) {
	l.bytes += int64(sign) * changeBytes
	l.add(c.previous, sign)
	if data, replaced := c.replacedData(); replaced {
		l.addShared(data, sign)
	}
	l.addShared(c.replacedFields(), sign)
}

func (l *log) latest() uint64 {
	if len(l.changes) == 0 {
		return l.start
	}
	return l.changes[len(l.changes)-1].version
}

// after returns the changes that follow version. The slice is valid only while the store is locked.
func (l *log) after(version uint64) ([]change, error) {
	if version == l.start {
		return l.changes, nil
	}
	i, found := slices.BinarySearchFunc(l.changes, version, compareVersion)
	if !found {
		return nil, ErrExpired
	}
	return l.changes[i+1:], nil
}

func (l *log) append(c change, budget int64) {
	l.account(c, 1)
	l.dropWhile(func(change) bool { return l.bytes > budget })
	c.unixSeconds = time.Now().Unix()
	l.changes = append(l.changes, c)
}

func (l *log) dropWhile(unwanted func(oldest change) bool) {
	for len(l.changes) > 0 && unwanted(l.changes[0]) {
		l.start = l.changes[0].version
		l.account(l.changes[0], -1)
		if key, ok := l.changes[0].key(); ok {
			l.untrack(key, l.start)
		}
		if previous := l.changes[0].previous; previous != nil && l.withdrawn[previous.key] == previous.version {
			delete(l.withdrawn, previous.key)
		}
		l.changes[0] = change{}
		l.changes = l.changes[1:]
	}
	if l.bytes == 0 {
		l.changes, l.uses, l.withdrawn = nil, nil, nil
	}
}
