package payload

import (
	"encoding/binary"
	"hash/maphash"
	"maps"
	"sync"
	"unsafe"
	"weak"
)

// Package unique does the same job, but its overhead for each text is about as large as a small mirror's data.
// Here a text is one allocation that starts with its length, and needs no cleanup function.

const lengthBytes = 4

var (
	internSeed = maphash.MakeSeed()
	// There are many tables so that removing the dead entries of one is quick.
	internTables [256]internTable
)

type internTable struct {
	// mu guards the fields below.
	mu     sync.Mutex
	byHash map[uint64]weak.Pointer[byte]
	// pruneAt is the size at which the texts that have been collected are removed.
	pruneAt int
}

// intern returns the one copy of text, which lives for as long as anything points to it.
func intern(text []byte) unsafe.Pointer {
	hash := maphash.Bytes(internSeed, text)
	table := &internTables[hash%uint64(len(internTables))]
	table.mu.Lock()
	defer table.mu.Unlock()
	// Of two texts with one hash, the earlier only loses its entry.
	if known := unsafe.Pointer(table.byHash[hash].Value()); known != nil && internedText(known) == string(text) {
		return known
	}
	if len(table.byHash) >= table.pruneAt {
		table.prune()
	}
	held := make([]byte, lengthBytes+len(text))
	binary.LittleEndian.PutUint32(held, uint32(len(text)))
	copy(held[lengthBytes:], text)
	table.byHash[hash] = weak.Make(&held[0])
	return unsafe.Pointer(&held[0])
}

func (t *internTable) prune() {
	if t.byHash == nil {
		t.byHash = map[uint64]weak.Pointer[byte]{}
	}
	maps.DeleteFunc(t.byHash, func(_ uint64, text weak.Pointer[byte]) bool { return text.Value() == nil })
	t.pruneAt = 16 + len(t.byHash)*3/2
}

func internedText(held unsafe.Pointer) string {
	length := binary.LittleEndian.Uint32(unsafe.Slice((*byte)(held), lengthBytes))
	return unsafe.String((*byte)(held), lengthBytes+length)[lengthBytes:]
}
