package soak

import (
	"fmt"
	"maps"
	"slices"
)

// Property is a guarantee that a History can break.
type Property string

// The properties that Check proves.
const (
	OneContent    Property = "a version names one content"
	Rising        Property = "versions never fall"
	NoFalseDelete Property = "no mirror that exists is reported deleted"
	WholeMerge    Property = "a merged mirror is never shortened"
	Convergence   Property = "every consumer converges"
)

// Violation is one breach of a Property.
type Violation struct {
	Property Property
	Consumer string
	Detail   string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s: %s", v.Property, v.Consumer, v.Detail)
}

// Check returns every violation in a history whose consumers have had time to catch up.
func Check(h History) []Violation {
	return slices.Concat(
		checkObjects(h), checkCollections(h), checkOrder(h), checkDeletions(h), checkMerges(h), checkConvergence(h),
	)
}

func (h History) consumers() []string { return slices.Sorted(maps.Keys(h.Streams)) }

func violation(property Property, consumer string, o Observation, format string, args ...any) Violation {
	return Violation{
		property, consumer,
		fmt.Sprintf("%s at %s: ", o.Kind, o.Received.Format("15:04:05.000")) + fmt.Sprintf(format, args...),
	}
}

// checkObjects keys on the version alone, since each change has its own.
func checkObjects(h History) (found []Violation) {
	type claim struct{ consumer, content string }
	claims := map[uint64]claim{}
	for _, consumer := range h.consumers() {
		for _, o := range h.Streams[consumer] {
			note := func(version uint64, content string) {
				if first, ok := claims[version]; !ok {
					claims[version] = claim{consumer, content}
				} else if first.content != content {
					found = append(found,
						violation(OneContent, consumer, o, "%d is %s, but %s saw %s", version, content, first.consumer, first.content))
				}
			}
			if o.Kind == Deleted {
				note(o.Version, o.Objects[0].Name+" deleted")
			}
			for _, object := range o.present() {
				note(object.Version, object.Name+" "+object.Digest)
			}
		}
	}
	return found
}

// checkCollections compares lists, and also the states that watchers build, which exposes a skipped event.
func checkCollections(h History) (found []Violation) {
	type claim struct {
		consumer string
		state    view
	}
	claims := map[uint64]claim{}
	for _, consumer := range h.consumers() {
		state := view{}
		for _, o := range h.Streams[consumer] {
			if state.apply(o); o.Version == 0 || o.hasLaterPage() {
				continue
			}
			if first, ok := claims[o.Version]; !ok {
				claims[o.Version] = claim{consumer, maps.Clone(state)}
			} else if !maps.Equal(first.state, state) {
				found = append(found, violation(OneContent, consumer, o, "the collection at %d has %v where %s has %v",
					o.Version, state.without(first.state), first.consumer, first.state.without(state)))
			}
		}
	}
	return found
}

// hasLaterPage reports whether a list shows a withdrawn mirror as it was after the list began.
func (o Observation) hasLaterPage() bool {
	isLater := func(object Object) bool { return object.Version > o.Version }
	return o.Kind == Listed && slices.ContainsFunc(o.Objects, isLater)
}

func (v view) without(other view) view {
	rest := maps.Clone(v)
	maps.DeleteFunc(rest, func(name string, object Object) bool { return other[name] == object })
	return rest
}

// checkOrder spans resumes and relists, since a stream is all that one consumer saw.
func checkOrder(h History) (found []Violation) {
	for _, consumer := range h.consumers() {
		var collection uint64
		objects := map[string]uint64{}
		for _, o := range h.Streams[consumer] {
			if o.Version != 0 {
				repeated := o.Version == collection && (o.Kind == Changed || o.Kind == Deleted)
				if o.Version < collection || repeated {
					found = append(found, violation(Rising, consumer, o, "%d follows %d", o.Version, collection))
				}
				collection = o.Version
			}
			for _, object := range o.present() {
				if object.Version < objects[object.Name] {
					found = append(found,
						violation(Rising, consumer, o, "%s at %d follows %d", object.Name, object.Version, objects[object.Name]))
				}
				objects[object.Name] = object.Version
			}
		}
	}
	return found
}

func checkMerges(h History) (found []Violation) {
	for _, consumer := range h.consumers() {
		for _, o := range h.Streams[consumer] {
			for _, object := range o.present() {
				if object.Items != 0 && object.Items != h.Items {
					found = append(found, violation(WholeMerge, consumer, o, "%s has %d items", object.Name, object.Items))
				}
			}
		}
	}
	return found
}

func checkConvergence(h History) (found []Violation) {
	want := map[string]int{}
	for _, edit := range h.Edits {
		want[edit.Name] = edit.Serial
		if edit.Deleted {
			delete(want, edit.Name)
		}
	}
	for _, name := range h.Named {
		if _, ok := want[name]; !ok {
			want[name] = 0
		}
	}
	for _, consumer := range h.consumers() {
		state := view{}
		for _, o := range h.Streams[consumer] {
			state.apply(o)
		}
		got := map[string]int{}
		for name, object := range state {
			got[name] = object.Serial
			if object.Serial != 0 && !object.Synced {
				found = append(found, Violation{Convergence, consumer, name + " ends unsynced"})
			}
		}
		if !maps.Equal(got, want) {
			found = append(found,
				Violation{Convergence, consumer, fmt.Sprintf("ends with %v, but the sources are %v", got, want)})
		}
	}
	return found
}
