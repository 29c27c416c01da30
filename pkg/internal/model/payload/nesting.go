package payload

import "bytes"

// MaxNesting is the depth of the deepest object or field that is served. Go's decoders fail a whole list at 10,000.
const MaxNesting = 256

// Flattener keeps a stream of JSON within a depth, so that one absurd object does not fail the decoder of them all.
// What is deeper becomes spaces. That leaves the object valid, and still too nested.
type Flattener struct {
	depth               int
	inString, isEscaped bool
}

// flatDepth has room for the list or event around an object.
const flatDepth = MaxNesting + 8

// Flatten changes the next part of the stream in place.
func (f *Flattener) Flatten(text []byte) {
	for i := 0; i < len(text); {
		start, wasDeep := i, f.depth > flatDepth
		if f.inString {
			i += f.skipString(text[i:])
		} else {
			i += f.skipOthers(text[i:])
		}
		if wasDeep {
			copy(text[start:i], bytes.Repeat([]byte{' '}, i-start))
		} else if f.depth > flatDepth {
			text[i-1] = '0' // This is the bracket that opens the part.
		}
	}
}

// skipString returns how much of text belongs to the string that is open.
func (f *Flattener) skipString(text []byte) int {
	if f.isEscaped {
		f.isEscaped = false
		return 1
	}
	end := bytes.IndexByte(text, '"')
	if end < 0 {
		end = len(text)
	}
	backslashes := 0
	for backslashes < end && text[end-1-backslashes] == '\\' {
		backslashes++
	}
	if end == len(text) {
		f.isEscaped = backslashes%2 == 1
		return end
	}
	f.inString = backslashes%2 == 1
	return end + 1
}

// skipOthers stops after a quote, or a bracket that crosses flatDepth.
func (f *Flattener) skipOthers(text []byte) int {
	for i, c := range text {
		switch c {
		case '"':
			f.inString = true
			return i + 1
		case '[', '{':
			if f.depth++; f.depth == flatDepth+1 {
				return i + 1
			}
		case ']', '}':
			if f.depth--; f.depth == flatDepth {
				return i + 1
			}
		}
	}
	return len(text)
}

// IsTooNested reports whether the value is deeper than MaxNesting.
func (v Value) IsTooNested() bool {
	f := Flattener{depth: flatDepth - MaxNesting}
	for len(v) > 0 && f.depth <= flatDepth {
		if f.inString {
			v = v[f.skipString(v):]
		} else {
			v = v[f.skipOthers(v):]
		}
	}
	return f.depth > flatDepth
}
