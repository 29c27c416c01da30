package payload

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Value is one JSON value in normal form, so it is walked without being checked. An empty value is a missing one.
type Value []byte

// Kind returns the first byte, or 0 for a missing value.
func (v Value) Kind() byte {
	if len(v) == 0 {
		return 0
	}
	return v[0]
}

// child is a member of an object or an element of an array.
type child struct {
	// prefix is a member's quoted name and colon. It is empty for an element.
	prefix []byte
	index  int
	value  Value
}

// token returns the child's step in a JSON Pointer. It may use buffer for that.
func (c child) token(buffer []byte) []byte {
	if len(c.prefix) == 0 {
		return strconv.AppendInt(buffer, int64(c.index), 10)
	}
	quoted := c.prefix[:len(c.prefix)-1]
	if bytes.IndexByte(quoted, '\\') >= 0 {
		return appendUnquoted(nil, quoted)
	}
	return quoted[1 : len(quoted)-1]
}

// children yields nothing for a value that is not an object or an array.
func (v Value) children() iter.Seq[child] {
	return func(yield func(child) bool) {
		kind := v.Kind()
		if kind != '{' && kind != '[' {
			return
		}
		for index, rest := 0, v[1:]; len(rest) > 1; index++ {
			c := child{index: index}
			if kind == '{' {
				end := stringLength(rest) + len(":")
				c.prefix, rest = rest[:end], rest[end:]
			}
			end := valueLength(rest)
			c.value, rest = rest[:end], rest[end+len(","):]
			if !yield(c) {
				return
			}
		}
	}
}

// stringLength returns the length of the string at the start of text, with its quotes.
func stringLength(text []byte) int {
	for end := 1; ; {
		end += bytes.IndexByte(text[end:], '"') + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

// valueLength returns the length of the child at the start of text, which goes on to the end of its parent.
func valueLength(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// at returns the child with this token.
func (v Value) at(token string) Value {
	var buffer [20]byte
	for c := range v.children() {
		if string(c.token(buffer[:0])) == token {
			return c.value
		}
	}
	return nil
}

// member is at, for an object only.
func (v Value) member(name string) Value {
	if v.Kind() != '{' {
		return nil
	}
	return v.at(name)
}

func (v Value) has(pointer string) bool {
	for token := range jsontext.Pointer(pointer).Tokens() {
		v = v.at(token)
	}
	return len(v) > 0
}

// hasAny is has, for tokens that may be wildcards.
func (v Value) hasAny(tokens []string) bool {
	if len(tokens) == 0 || len(v) == 0 {
		return len(v) > 0
	}
	if tokens[0] != wildcard {
		return v.at(tokens[0]).hasAny(tokens[1:])
	}
	for c := range v.children() {
		if c.value.hasAny(tokens[1:]) {
			return true
		}
	}
	return false
}

// Text returns the content of a string, and "" for anything else.
func (v Value) Text() string {
	if v.Kind() != '"' {
		return ""
	}
	var buffer [64]byte
	return string(appendUnquoted(buffer[:0], v))
}

// appendFiltered appends the parts of v that include selects and exclude does not, and reports whether there were any.
// A nil include selects everything, and a nil exclude nothing.
func appendFiltered(dst []byte, v Value, include, exclude *pathSet) ([]byte, bool) {
	if include.coversAll() {
		include = nil
	}
	kind := v.Kind()
	isScalar := kind != '{' && kind != '['
	switch {
	case exclude.coversAll(), isScalar && include != nil:
		return dst, false
	case isScalar, include == nil && exclude == nil:
		return append(dst, v...), true
	}

	dst = append(dst, kind)
	start := len(dst)
	var buffer [20]byte
	for c := range v.children() {
		token := c.token(buffer[:0])
		includeBelow := include.below(token)
		if include != nil && includeBelow == nil {
			continue
		}
		end := len(dst)
		var kept bool
		dst, kept = appendFiltered(append(dst, c.prefix...), c.value, includeBelow, exclude.below(token))
		if kept {
			dst = append(dst, ',')
		} else {
			dst = dst[:end]
		}
	}
	return closeContainer(dst, v[len(v)-1]), include == nil || len(dst) > start
}
