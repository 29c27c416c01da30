package payload

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Source is one version of a remote object.
type Source struct {
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Document is the object as a mirror with no projection shows it.
	Document Payload

	metadata span   // in Document
	identity string // the identityPaths, as one JSON object
}

// Size estimates the memory that the Source holds.
func (s *Source) Size() int64 {
	const overhead = 400
	return int64(overhead + len(s.Document.Text()) + len(s.identity) + len(s.ResourceVersion))
}

// Metadata returns the entries with the given keys from the source's "labels" or "annotations".
func (s *Source) Metadata(field string, keys []string) map[string]string {
	if len(keys) == 0 {
		return nil
	}
	t := borrowTree()
	defer trees.Put(t)
	metadata := t.parse(View(s.metadataText()))
	entries, found := t.member(metadata, field), map[string]string{}
	for _, key := range keys {
		if value := t.member(entries, key); t.kindOf(value) == '"' {
			found[key] = t.stringOf(value)
		}
	}
	return found
}

// HasMetadataOf reports whether the two Documents have the same names, labels and annotations, among other metadata.
func (s *Source) HasMetadataOf(other *Source) bool { return s.metadataText() == other.metadataText() }

func (s *Source) metadataText() string { return s.Document.Text()[s.metadata.start:s.metadata.end] }

// withIdentity returns the object with its identityPaths put back, in no particular order.
func (s *Source) withIdentity() []byte {
	document := View(s.Document.Text())
	if s.identity == "{}" {
		return document
	}
	at := s.metadata.start + 1
	return slices.Concat(document[:at], View(s.identity[1:len(s.identity)-1]), []byte{','}, document[at:])
}
