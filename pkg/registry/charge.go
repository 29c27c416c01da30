package registry

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/internal/store"
)

// These estimates err on the high side.
const (
	// pointerBytes is a place in a slice that has grown, and handleBytes adds an item to that.
	pointerBytes = 16
	handleBytes  = 40
	// Decoded metadata takes decodedBytes, and copiesOfText times its JSON. Any converted text takes the latter.
	decodedBytes = 700
	copiesOfText = 3
)

var errOverShare = apierrors.NewTooManyRequests("your other requests take your share of the server's memory", 1)

// charge counts a response of these objects against the reader's share of the memory.
func charge(ctx context.Context, f *format, objects []*store.Object) error {
	var total, largest, metadata int64
	for _, object := range objects {
		total, largest, metadata = total+object.Size(), max(largest, object.Size()), metadata+object.MetadataSize()
	}
	bytes := int64(len(objects))*handleBytes + min(total, 2*writeChunk)
	if f.reformatted {
		bytes += writeChunk + copiesOfText*largest
	}
	if f.view == metadataView && !f.direct {
		bytes += int64(len(objects))*decodedBytes + copiesOfText*metadata
	}
	reader := readers.From(ctx)
	if !reader.Reserve(bytes) {
		return errOverShare
	}
	reader.Hold(total)
	return nil
}
