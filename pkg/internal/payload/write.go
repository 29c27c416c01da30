package payload

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// write appends the parts of n that include selects and exclude does not, and reports whether there were any.
// A nil include selects everything, and a nil exclude nothing.
func (t *tree) write(n node, include, exclude *pathSet) bool {
	if exclude != nil && exclude.whole {
		return false
	}
	if include != nil && include.whole {
		include = nil
	}
	kind := t.kindOf(n)
	if kind != '{' && kind != '[' {
		if include == nil {
			t.out = appendScalar(t.out, t.textOf(n))
		}
		return include == nil
	}

	start, empty := len(t.out), true
	t.out = append(t.out, kind)
	for i, child := range t.childrenOf(n) {
		token := t.nameOf(child)
		if kind == '[' && (include != nil || exclude != nil) {
			token = strconv.AppendInt(nil, int64(i), 10)
		}
		childInclude := include.below(token)
		if include != nil && childInclude == nil {
			continue
		}
		before := len(t.out)
		if !empty {
			t.out = append(t.out, ',')
		}
		if kind == '{' {
			t.writeName(child)
		}
		if t.write(child, childInclude, exclude.below(token)) {
			empty = false
		} else {
			t.out = t.out[:before]
		}
	}
	t.out = append(t.out, kind+2) // '}' and ']' are two past their openers
	if n.text == t.traced.text {
		t.tracedOut = spanFrom(start, t.out)
	}
	return include == nil || !empty
}

func (t *tree) writeName(member node) {
	t.out = append(appendScalar(t.out, t.text[member.quotedName.start:member.quotedName.end]), ':')
}

var goEscaping = json.JoinOptions(Lenient, jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// appendScalar appends a value, with a string escaped as encoding/json would.
func appendScalar(dst, text []byte) []byte {
	if text[0] != '"' || hasOneSpelling(text) {
		return append(dst, text...)
	}
	dst, _ = jsontext.AppendFormat(dst, text, goEscaping) // The decoder has checked the syntax.
	return dst
}

func hasOneSpelling(quoted []byte) bool {
	const lineSeparatorLead = 0xE2 // U+2028 and U+2029 start with this byte.
	for _, special := range [...]byte{'\\', '<', '>', '&', lineSeparatorLead} {
		if bytes.IndexByte(quoted, special) >= 0 {
			return false
		}
	}
	return utf8.Valid(quoted)
}
