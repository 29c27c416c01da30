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

// log is every change after the version start.
type log struct {
	start   uint64
	changes []change
	// footprint is that of the changes, and of what only they hold.
	footprint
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
		l.changes[0] = change{}
		l.changes = l.changes[1:]
	}
	if l.bytes == 0 {
		l.changes, l.uses = nil, nil
	}
}
