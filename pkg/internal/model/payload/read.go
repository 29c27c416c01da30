package payload

import (
	"iter"
	"strings"
)

// This file is how other packages read a document without decoding all of it.

// Value returns the whole document.
func (p Payload) Value() Value { return Bytes(p.Text()) }

// Value returns all that is held of the object. It is valid until Release.
func (o *Object) Value() Value { return o.text }

// At follows the names of members.
func (v Value) At(names ...string) Value {
	for _, name := range names {
		v = v.member(name)
	}
	return v
}

// Children yields an object's members in the order of their names, or an array's elements without names.
// A name is valid for as long as the Value is.
func (v Value) Children() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for c := range v.children() {
			var name []byte
			if len(c.prefix) > 0 {
				name = c.token(nil)
			}
			if !yield(name, c.value) {
				return
			}
		}
	}
}

// Any reports whether a dotted path leads to a string, number or boolean whose text passes. A list on the way, or at
// the end, stands for each of its elements. A name may hold dots.
func (v Value) Any(path string, passes func(text string) bool) (passed, found bool) {
	switch kind := v.Kind(); {
	case kind != '[' && kind != '{' && kind != '"':
		found = path == "" && kind != 0 && kind != 'n'
		return found && passes(string(v)), found
	case kind == '"':
		return path == "" && passes(v.Text()), path == ""
	case kind == '{' && path == "":
		return false, true
	}
	for name, child := range v.Children() {
		rest := path
		if v.Kind() == '{' {
			if len(name) > len(path) || path[:len(name)] != string(name) {
				continue
			}
			var isStep bool
			if rest, isStep = strings.CutPrefix(path[len(name):], "."); !isStep && rest != "" {
				continue
			}
		}
		childPassed, childFound := child.Any(rest, passes)
		if childPassed {
			return true, true
		}
		found = found || childFound
	}
	return false, found
}

// Keep returns the object with only the members that pass, or nothing if none does.
func (p Payload) Keep(passes func(name string) bool) Payload {
	kept := []byte{'{'}
	for c := range p.Value().children() {
		if passes(string(c.token(nil))) {
			kept = append(append(append(kept, c.prefix...), c.value...), ',')
		}
	}
	if len(kept) == 1 {
		return Payload{}
	}
	return New(closeContainer(kept, '}'))
}
