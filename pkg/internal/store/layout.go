package store

import "example.io/inputmirror/pkg/apis/mirror/v1alpha1"

// Layout of an encoded object
//
// An object is encoded once, as compact JSON, and is then cut and joined as text. Three packages write parts of it.
// In the order in which they are served:
//
//	Text                                        Held in                    Written by
//	{"kind":"…","apiVersion":"…",               not stored                 registry, for each response
//	"metadata":{"resourceVersion":"…",          Object.version             appendVersion, for each response
//	"name":"…",…},"spec":…,"status":{…,         Object.template, .values   NewObject, Revise
//	"conditions":[…]                            Object.tail                NewObject
//	,"fields":…                                 Object.fields              definition
//	,"data":…                                   Object.data                payload
//	}}                                          Object.tail                NewObject
//
// Object.metadataEnd is the offset in the template just after the metadata's closing brace. Without conditions, tail is
// only objectClosing. Without data, that member is left out. The split lets versions of one object share their values,
// and lets different objects share template, tail and data.
//
// The code finds the parts by searching for the constants below, so it relies on these rules:
//
//   - There is no whitespace between tokens, and no raw newline. Followers read one watch event per line.
//   - The members are metadata, spec and status, in that order.
//   - The stored metadata has no resourceVersion. Annotations follow the labels, and are its last member.
//   - Labels are valid, so they hold no comma, no brace and nothing that JSON escapes.
//   - Conditions are the last stored member of the status, and fields and data are served after them.
//     There are no fields without data.
//   - Both are in the normal form of package payload, and are copied as they are.
//
// ParseObject splits the served text again, so the layout is also the format in which replicas copy each other,
// including replicas of different releases.
const (
	objectOpening      = `{"metadata":`
	metadataOpening    = objectOpening + `{`
	versionOpening     = `"metadata":{"resourceVersion":"`
	versionClosing     = `",`
	labelsOpening      = `"labels":{`
	annotationsOpening = `,"annotations":{`
	specOpening        = `,"spec":`
	statusOpening      = `,"status":`
	clustersOpening    = `"clusters":[`
	targetOpening      = `"target":{`
	conditionsOpening  = `"conditions":[`
	fieldsOpening      = `"fields":`
	dataOpening        = `"data":`
	objectClosing      = `}}` // closes the status and the object

	// ownLabelPrefix begins the labels that the server computes.
	ownLabelPrefix = v1alpha1.GroupName + "/"
)
