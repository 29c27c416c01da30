package store

import (
	"strings"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// An old version loses its content when that is withdrawn (withdraw.go), or to make room (hot.go). Either way it is
// served only in the event of its deletion, and only to a watcher that does not select by content. A later page of a
// list has the object as it is now, and a watcher skips a withdrawn version. Any other read gets ErrExpired.

// LacksContent reports whether this is such a version.
func (o *Object) LacksContent() bool { return o != nil && o.lacksContent }

// withoutContent returns the object without its data and annotations. The labels stay, since selectors need them.
func (o *Object) withoutContent() *Object {
	without := *o
	without.data, without.fields, without.lacksContent = payload.Payload{}, payload.Payload{}, true
	// Annotations follow the labels, and are the last member of the metadata.
	if metadata, _, found := strings.Cut(o.metadataTemplate(), annotationsOpening); found {
		text := append(o.appendFilled(nil, metadata), '}')
		without.setText(o.appendFilled(text, o.bodyTemplate()), len(text))
	}
	return &without
}
