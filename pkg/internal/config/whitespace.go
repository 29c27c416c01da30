package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// strayChar is a character that looks like a space, or like nothing, and that YAML reads as neither.
// Such characters are legal in places, so they are looked for only to explain an error.
type strayChar struct {
	char         rune
	line, column int
}

var charNames = map[rune]string{
	'\t':     "a tab",
	'\u00a0': "a no-break space",
	'\u2007': "a figure space",
	'\u200b': "a zero-width space",
	'\u202f': "a narrow no-break space",
	'\ufeff': "a zero-width no-break space",
}

func (s strayChar) String() string {
	name, cure := "a special space", "use plain spaces"
	if isZeroWidth(s.char) {
		name, cure = "an invisible character", "remove it"
	}
	return fmt.Sprintf("column %d has %s (%U); %s", s.column, cmp.Or(charNames[s.char], name), s.char, cure)
}

func isZeroWidth(r rune) bool { return unicode.Is(unicode.Cf, r) }

func isSpecialSpace(r rune) bool {
	return r > unicode.MaxASCII && (unicode.Is(unicode.Zs, r) || isZeroWidth(r))
}

// sourceLines returns a file's lines as an editor shows them: decoded, and with no byte order mark.
func sourceLines(file *File) []string {
	text, _, _ := transform.Bytes(textunicode.BOMOverride(transform.Nop), file.Content) // Bad bytes are replaced.
	return strings.Split(string(text), "\n")
}

// strays returns the special spaces that caused the document's errors: those in a key, or in a refused value.
func (d *document) strays() (strays []strayChar) {
	if len(d.errs) == 0 {
		return nil
	}
	refused := map[string]bool{}
	for _, err := range d.errs {
		refused[fmt.Sprint(err.BadValue)] = true
	}
	var walk func(parent *yaml.Node)
	walk = func(parent *yaml.Node) {
		for i, node := range parent.Content {
			isKey := parent.Kind == yaml.MappingNode && i%2 == 0
			if isKey || d.mistyped[node] || refused[node.Value] {
				stray, found := d.strayIn(node)
				if found {
					strays = append(strays, stray)
				}
			}
			walk(node)
		}
	}
	walk(d.node)
	return strays
}

// strayIn finds the first special space of a scalar in the source. A scalar can span lines.
func (d *document) strayIn(node *yaml.Node) (strayChar, bool) {
	index := strings.IndexFunc(node.Value, isSpecialSpace)
	if index < 0 {
		return strayChar{}, false
	}
	char, _ := utf8.DecodeRuneInString(node.Value[index:])
	lines := d.source()
	lastLine := len(lines)
	if node.Style&yaml.DoubleQuotedStyle != 0 {
		lastLine = min(node.Line, lastLine) // It may be written as an escape, and then a later one is not it.
	}
	for line, skip := node.Line, node.Column-1; line <= lastLine; line, skip = line+1, 0 {
		chars := []rune(lines[line-1])
		offset := slices.Index(chars[min(skip, len(chars)):], char)
		if offset >= 0 {
			return strayChar{char, line, skip + offset + 1}, true
		}
	}
	return strayChar{char, node.Line, node.Column}, true
}

// plainValue matches a line up to the start of an unquoted value. What follows is text, whatever spaces it has.
var plainValue = regexp.MustCompile(`^[ -]*[\w./-]+: +[\pL\pN]`)

// strayBehindSyntaxError finds the first line whose repair changes the parser's error.
// The parser's own line is often that of the enclosing block, and it never names the character.
func strayBehindSyntaxError(lines []string) (strayChar, bool) {
	var suspects []strayChar
	for i, line := range lines {
		line = cmp.Or(plainValue.FindString(line), line)
		indentation := len(line) - len(strings.TrimLeft(line, " \t-"))
		index := strings.IndexByte(line[:indentation], '\t')
		if index < 0 {
			index = strings.IndexFunc(line, isSpecialSpace)
		}
		if index >= 0 {
			char, _ := utf8.DecodeRuneInString(line[index:])
			suspects = append(suspects, strayChar{char, i + 1, utf8.RuneCountInString(line[:index]) + 1})
		}
	}
	if len(suspects) == 0 {
		return strayChar{}, false
	}
	original := parserError(lines)
	first := sort.Search(len(suspects), func(last int) bool {
		repaired := slices.Clone(lines)
		for _, suspect := range suspects[:last+1] {
			repaired[suspect.line-1] = strings.Map(toPlainSpace, lines[suspect.line-1])
		}
		return parserError(repaired) != original
	})
	if first == len(suspects) {
		return strayChar{}, false
	}
	return suspects[first], true
}

func toPlainSpace(r rune) rune {
	switch {
	case isZeroWidth(r):
		return -1
	case r == '\t' || isSpecialSpace(r):
		return ' '
	}
	return r
}

// parserError returns the text of the first syntax error, or "".
func parserError(lines []string) string {
	stream := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	for {
		err := stream.Decode(&yaml.Node{})
		if errors.Is(err, io.EOF) {
			return ""
		}
		if err != nil {
			return err.Error()
		}
	}
}
