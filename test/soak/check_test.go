package soak

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCheck(t *testing.T) {
	var (
		named     = Object{Name: "named", Version: 10, Digest: "a", Serial: 1, Synced: true}
		member    = Object{Name: "member", Version: 11, Digest: "b", Serial: 2, Synced: true}
		recreated = Object{Name: "member", Version: 13, Digest: "c", Serial: 4, Synced: true}
		forged    = Object{Name: "named", Version: 10, Digest: "x", Serial: 1, Synced: true}
		older     = Object{Name: "named", Version: 9, Digest: "y", Serial: 1, Synced: true}
		unsynced  = Object{Name: "named", Version: 14, Digest: "z", Serial: 1}
	)
	saw := func(kind Kind, version uint64, objects ...Object) Observation {
		return Observation{kind, version, objects, time.Unix(100, 0)}
	}
	early := func(o Observation) Observation {
		o.Received = time.Unix(2, 0)
		return o
	}
	final := saw(Listed, 20, named, recreated)
	type stream = []Observation

	for name, test := range map[string]struct {
		stream stream
		want   []Property
	}{
		"a consumer that lags": {
			stream{early(saw(Listed, 10, named)), early(saw(Missing, 0, member)), saw(Listed, 12, named), final}, nil,
		},
		"an informer": {
			stream{saw(Found, 0, member), saw(Found, 0, named), saw(Missing, 0, member), saw(Found, 0, recreated)}, nil,
		},

		"two objects at one version": {stream{saw(Found, 0, forged), final}, []Property{OneContent}},
		"two lists at one version":   {stream{saw(Listed, 12, named, member), final}, []Property{OneContent}},
		"a skipped event":            {stream{saw(Listed, 10, named), saw(Bookmark, 13), final}, []Property{OneContent}},

		"a later page with a mirror as it is now": {stream{saw(Listed, 11, named, recreated), final}, nil},

		"a relist that goes back": {stream{saw(Listed, 21, named, recreated), final}, []Property{Rising}},
		"a repeated event": {
			stream{saw(Listed, 13, named, recreated), saw(Changed, 13, recreated)}, []Property{Rising},
		},
		"an object that goes back": {stream{final, saw(Found, 0, older)}, []Property{Rising}},

		"a delete event for a member": {
			stream{saw(Listed, 13, named, recreated), saw(Deleted, 14, recreated), final}, []Property{NoFalseDelete},
		},
		"a list without what others saw": {stream{saw(Listed, 14, named), final}, []Property{NoFalseDelete}},
		"a 404 before the deletion": {
			stream{saw(Found, 0, member), early(saw(Missing, 0, member)), final}, []Property{NoFalseDelete},
		},
		"a 404 for a named mirror": {stream{saw(Missing, 0, named), final}, []Property{NoFalseDelete}},

		"old data at the end": {stream{saw(Listed, 11, named, member)}, []Property{Convergence}},
		"unsynced at the end": {stream{saw(Listed, 14, unsynced, recreated)}, []Property{Convergence}},
		"a silent consumer":   {nil, []Property{Convergence}},
	} {
		t.Run(name, func(t *testing.T) {
			violations := Check(History{
				Named: []string{"named"},
				Edits: []Edit{
					{"named", 1, false, time.Unix(0, 0)}, {"member", 2, false, time.Unix(1, 0)},
					{"member", 3, true, time.Unix(3, 0)}, {"member", 4, false, time.Unix(4, 0)},
				},
				Streams: map[string]stream{
					"sound": {
						saw(Listed, 10, named), saw(Changed, 11, member), saw(Deleted, 12, member), saw(Changed, 13, recreated),
					},
					"tested": test.stream,
				},
			})
			assert.Equal(t, test.want, broken(violations), "%v", violations)
		})
	}
}

func broken(violations []Violation) (properties []Property) {
	for _, v := range violations {
		if !slices.Contains(properties, v.Property) {
			properties = append(properties, v.Property)
		}
	}
	return properties
}
