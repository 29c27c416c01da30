// Package payload turns the JSON of remote objects into the bytes that mirrors serve.
//
// A Scanner puts an object into normal form, and a Projection cuts that down to a Payload. Neither
// decodes values: they move text, so numbers, nulls and unknown fields survive exactly. The output
// is what encoding/json writes for the same value, which makes its digest independent of the remote.
//
// pkg/internal/store/layout.go describes where these bytes go in a served object.
package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"unsafe"
)

// Payload is an immutable JSON document, or a part of one.
// Equal documents share their memory and compare equal with ==.
// The zero Payload is "no document".
type Payload struct {
	held unsafe.Pointer
}

// New returns the Payload that holds text.
func New(text []byte) Payload {
	return Payload{intern(text)}
}

// IsZero reports whether there is no document.
func (p Payload) IsZero() bool {
	return p == Payload{}
}

// Text returns the document, or "" if there is none.
func (p Payload) Text() string {
	if p.IsZero() {
		return ""
	}
	return internedText(p.held)
}

// Revision returns the Digest of the document.
func (p Payload) Revision() string {
	return Digest(Bytes(p.Text()))
}

// Digest returns the first 32 hex digits of the SHA-256 of the texts, one after the other.
func Digest(texts ...[]byte) string {
	var sum [sha256.Size]byte
	hash := sha256.New()
	for _, text := range texts {
		hash.Write(text)
	}
	return hex.EncodeToString(hash.Sum(sum[:0])[:16])
}

// Bytes returns the bytes of text without copying them. They must not be written to.
func Bytes(text string) []byte {
	return unsafe.Slice(unsafe.StringData(text), len(text))
}
