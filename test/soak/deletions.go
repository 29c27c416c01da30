package soak

import (
	"maps"
	"slices"
)

// checkDeletions allows for a server that lags behind the sources. A selector's member may be absent
// until it has first been served. After that, only a deletion later than the data served excuses it.
func checkDeletions(h History) (found []Violation) {
	deletions := map[string][]Edit{}
	for _, edit := range h.Edits {
		if edit.Deleted {
			deletions[edit.Name] = append(deletions[edit.Name], edit)
		}
	}
	served := servedVersions(h)
	names := slices.Concat(h.Named, slices.Collect(maps.Keys(served)))
	slices.Sort(names)
	names = slices.Compact(names)

	for _, consumer := range h.consumers() {
		seen := map[string]int{}
		var collection uint64
		for _, o := range h.Streams[consumer] {
			collection = max(collection, o.Version)
			for _, name := range o.absent(names) {
				serial := max(seen[name], served[name].latestSerial(collection))
				excused := serial == 0 || slices.ContainsFunc(deletions[name], func(deletion Edit) bool {
					return deletion.Serial > serial && deletion.Sent.Before(o.Received)
				})
				if !excused || slices.Contains(h.Named, name) {
					found = append(found, violation(NoFalseDelete, consumer, o,
						"%s is gone at %d, though it was served with edit %d", name, collection, serial))
				}
			}
			for _, object := range o.present() {
				seen[object.Name] = max(seen[object.Name], object.Serial)
			}
		}
	}
	return found
}

// serials maps the versions of one mirror to the edits that they show.
type serials map[uint64]int

func servedVersions(h History) map[string]serials {
	served := map[string]serials{}
	for _, stream := range h.Streams {
		for _, o := range stream {
			for _, object := range o.present() {
				if served[object.Name] == nil {
					served[object.Name] = serials{}
				}
				served[object.Name][object.Version] = max(served[object.Name][object.Version], object.Serial)
			}
		}
	}
	return served
}

func (s serials) latestSerial(upTo uint64) (latest int) {
	for version, serial := range s {
		if version <= upTo {
			latest = max(latest, serial)
		}
	}
	return latest
}

// absent returns the mirrors that the observation says do not exist, given all that ever did.
func (o Observation) absent(names []string) []string {
	switch {
	case o.gone():
		return []string{o.Objects[0].Name}
	case o.Kind == Listed:
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return slices.ContainsFunc(o.Objects, func(object Object) bool { return object.Name == name })
		})
	default:
		return nil
	}
}
