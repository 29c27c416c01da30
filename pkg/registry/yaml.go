package registry

import (
	"bufio"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// writeYAML converts a handle's JSON to block YAML while it is being written. The stock encoder decodes
// the whole response first, which for a large list takes many seconds, and many times its size in memory.
func writeYAML(w io.Writer, h handle) error {
	in, stop := tokensOf(h)
	defer stop()
	y := &yamlWriter{in: in, out: bufio.NewWriterSize(w, writeChunk)}
	y.value(0, true)
	if y.err != nil {
		return y.err
	}
	return y.out.Flush()
}

type yamlWriter struct {
	in  *jsontext.Decoder
	out *bufio.Writer
	err error
}

// value writes the next value. Its first line goes on from the current one if sameLine is set,
// which holds after a dash, and otherwise it follows a colon.
func (y *yamlWriter) value(depth int, sameLine bool) {
	kind := y.in.PeekKind()
	if kind != '{' && kind != '[' {
		y.finishLine(sameLine, y.scalar())
		return
	}
	y.skipToken()
	if end := y.in.PeekKind(); end == '}' || end == ']' {
		y.finishLine(sameLine, []byte{byte(kind), byte(end)})
	} else if !sameLine {
		y.write("\n")
	}
	for next := y.in.PeekKind(); y.err == nil && next != '}' && next != ']'; next = y.in.PeekKind() {
		if !sameLine {
			y.indent(depth)
		}
		sameLine = false
		if kind == '[' {
			y.write("- ")
		} else {
			y.key(depth)
		}
		y.value(depth+1, kind == '[')
	}
	y.skipToken()
}

func (y *yamlWriter) key(depth int) {
	const longestSimpleKey = 1000
	name := y.scalar()
	if len(name) <= longestSimpleKey {
		y.writeBytes(name)
		y.write(":")
		return
	}
	y.write("? ")
	y.finishLine(true, name)
	y.indent(depth)
	y.write(":")
}

// reservedWords are the words that YAML 1.1 reads as a boolean or null.
var reservedWords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

// scalar returns bytes that are valid until the next read.
func (y *yamlWriter) scalar() []byte {
	text, err := y.in.ReadValue()
	if err != nil {
		y.err = err
	}
	if len(text) == 0 || text[0] != '"' {
		return text
	}
	inner := text[1 : len(text)-1]
	plain := len(inner) > 0 && isLetter(inner[0])
	for _, c := range inner {
		if c == '\\' || c > '~' {
			// Go's escapes are all YAML's too, which JSON's surrogate pairs and raw control characters are not.
			unquoted, _ := jsontext.AppendUnquote(nil, text)
			return strconv.AppendQuote(nil, string(unquoted))
		}
		plain = plain && (isLetter(c) || '-' <= c && c <= '9' || c == '_')
	}
	if plain && (len(inner) > len("false") || !slices.Contains(reservedWords, strings.ToLower(string(inner)))) {
		return inner
	}
	return text
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func (y *yamlWriter) finishLine(sameLine bool, text []byte) {
	if !sameLine {
		y.write(" ")
	}
	y.writeBytes(text)
	y.write("\n")
}

func (y *yamlWriter) indent(depth int) {
	for range depth {
		y.write("  ")
	}
}

func (y *yamlWriter) skipToken() {
	if _, err := y.in.ReadToken(); err != nil {
		y.err = err
	}
}

func (y *yamlWriter) write(text string) { y.writeBytes(payload.Bytes(text)) }

func (y *yamlWriter) writeBytes(text []byte) {
	if _, err := y.out.Write(text); err != nil {
		y.err = err
	}
}
