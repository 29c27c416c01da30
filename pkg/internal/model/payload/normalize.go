package payload

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient makes jsontext accept what encoding/json accepts.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type span struct{ start, end int32 }

func spanFrom(start int, text []byte) span { return span{int32(start), int32(len(text))} }

func (s span) in(text []byte) []byte { return text[s.start:s.end] }

// member is one member of an object that is still being read.
type member struct {
	name span // in normalizer.names, unquoted
	text span // in normalizer.out: the name, the value and a comma
}

// normalizer writes JSON in normal form as it reads it: compact, with sorted names, and escaped as by encoding/json.
// It remembers only the members of the objects that are open, so it needs a small multiple of the text's size.
type normalizer struct {
	from                *jsontext.Decoder
	out, names, scratch []byte
	members             []member
	// kept is for the Scanner.
	kept []byte
	// start and limit are offsets in the input. Past limit, the value is too large.
	start, limit int64
	// outerDepth is the decoder's outside the object.
	outerDepth               int
	tooNested, hasHugeNumber bool
}

func (n *normalizer) reset(from *jsontext.Decoder, start, maxBytes int64) {
	n.from, n.start, n.limit = from, start, start+maxBytes
	n.outerDepth, n.tooNested, n.hasHugeNumber = from.StackDepth()-1, false, false
	n.out, n.names, n.members = n.out[:0], n.names[:0], n.members[:0]
}

func (n *normalizer) tooLarge() bool { return n.from.InputOffset() > n.limit }

// readValue appends the next value, without the paths in skip. Once it is too large, only those in keep are read.
func (n *normalizer) readValue(skip, keep *pathSet) error {
	kind := n.from.PeekKind()
	if kind != '{' && kind != '[' {
		value, err := n.from.ReadValue()
		if err != nil {
			return err
		}
		if keep == nil && n.tooLarge() {
			value = []byte("null")
		}
		n.hasHugeNumber = n.hasHugeNumber || kind == '0' && isHuge(value)
		n.out = appendScalar(n.out, value)
		return nil
	}
	if n.from.StackDepth()-n.outerDepth >= MaxNesting {
		n.tooNested, n.out = true, append(n.out, "null"...)
		return n.from.SkipValue()
	}
	if _, err := n.from.ReadToken(); err != nil {
		return err
	}
	if kind == '[' {
		return n.readArray()
	}
	opened := n.openObject()
	if err := n.readMembers(skip, keep); err != nil {
		return err
	}
	n.closeObject(opened)
	return nil
}

func isHuge(number []byte) bool {
	const safeDigits = 300
	if len(number) < safeDigits && !bytes.ContainsAny(number, "eE") {
		return false
	}
	_, err := strconv.ParseFloat(string(number), 64)
	return err != nil
}

func (n *normalizer) readArray() error {
	n.out = append(n.out, '[')
	for n.from.PeekKind() != ']' {
		if n.tooLarge() {
			if err := n.from.SkipValue(); err != nil {
				return err
			}
			continue
		}
		if err := n.readValue(nil, nil); err != nil {
			return err
		}
		n.out = append(n.out, ',')
	}
	n.out = closeContainer(n.out, ']')
	_, err := n.from.ReadToken()
	return err
}

// readMembers reads on to the end of an object.
func (n *normalizer) readMembers(skip, keep *pathSet) error {
	for n.from.PeekKind() != '}' {
		quoted, err := n.from.ReadValue()
		if err != nil {
			return err
		}
		nameAt, textAt := len(n.names), len(n.out)
		n.names = appendUnquoted(n.names, quoted)
		name := spanFrom(nameAt, n.names)
		skipBelow, keepBelow := skip.below(name.in(n.names)), keep.below(name.in(n.names))
		if keep.coversAll() {
			keepBelow = keep
		}
		if skipBelow.coversAll() || keepBelow == nil && n.tooLarge() {
			n.names = n.names[:nameAt]
			if err := n.from.SkipValue(); err != nil {
				return err
			}
			continue
		}
		n.out = append(appendScalar(n.out, quoted), ':')
		if err := n.readValue(skipBelow, keepBelow); err != nil {
			return err
		}
		n.endMember(name, textAt)
	}
	_, err := n.from.ReadToken()
	return err
}

func (n *normalizer) endMember(name span, textAt int) {
	n.out = append(n.out, ',')
	n.members = append(n.members, member{name, spanFrom(textAt, n.out)})
}

// addString adds a member to the object that is open.
func (n *normalizer) addString(name, value string) {
	nameAt, textAt := len(n.names), len(n.out)
	n.names = append(n.names, name...)
	n.scratch, _ = jsontext.AppendQuote(n.scratch[:0], value) // Invalid UTF-8 is replaced.
	n.out = append(append(append(n.out, '"'), name...), `":`...)
	n.out = appendScalar(n.out, n.scratch)
	n.endMember(spanFrom(nameAt, n.names), textAt)
}

// objectStart is where an object begins in each of the normalizer's buffers.
type objectStart struct{ out, names, members int }

func (n *normalizer) openObject() objectStart {
	n.out = append(n.out, '{')
	return objectStart{len(n.out), len(n.names), len(n.members)}
}

// closeObject sorts the members by name. Of those that share a name it keeps the last, as encoding/json does.
func (n *normalizer) closeObject(start objectStart) {
	members := n.members[start.members:]
	byName := func(a, b member) int { return bytes.Compare(a.name.in(n.names), b.name.in(n.names)) }
	inOrder := true
	for i := 1; i < len(members) && inOrder; i++ {
		inOrder = byName(members[i-1], members[i]) < 0
	}
	if !inOrder && !n.tooLarge() {
		slices.SortFunc(members, func(a, b member) int {
			if order := byName(a, b); order != 0 {
				return order
			}
			return int(b.text.start - a.text.start)
		})
		n.scratch = n.scratch[:0]
		for _, m := range slices.CompactFunc(members, func(a, b member) bool { return byName(a, b) == 0 }) {
			n.scratch = append(n.scratch, m.text.in(n.out)...)
		}
		n.out = append(n.out[:start.out], n.scratch...)
	}
	n.out = closeContainer(n.out, '}')
	n.names, n.members = n.names[:start.names], n.members[:start.members]
}

// closeContainer replaces the comma that follows the last child, if there is a child.
func closeContainer(text []byte, closing byte) []byte {
	if text[len(text)-1] == ',' {
		text = text[:len(text)-1]
	}
	return append(text, closing)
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

func appendUnquoted(dst, quoted []byte) []byte {
	// The decoder has checked the syntax. What is left is invalid UTF-8, which this replaces.
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}
