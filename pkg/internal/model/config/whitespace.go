package config

import (
	"bytes"
	"cmp"
	"fmt"
	"math/bits"
	"regexp"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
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

func hasSpecialSpace(node *yaml.Node) bool { return strings.ContainsFunc(node.Value, isSpecialSpace) }

// strayFinder finds the special spaces that caused a file's errors.
type strayFinder struct {
	text     []byte
	mistyped map[position]bool
	found    int
}

// behind returns the special spaces of a document that are in a key, or in a refused value.
func (f *strayFinder) behind(root *yaml.Node, errs field.ErrorList) []strayChar {
	const maxStrays = 10 // It takes a pass over the file to place each.
	if len(errs) == 0 {
		return nil
	}
	refused := map[string]bool{}
	for _, err := range errs {
		refused[fmt.Sprint(err.BadValue)] = true
	}
	var strays []strayChar
	var walk func(parent *yaml.Node)
	walk = func(parent *yaml.Node) {
		for i, node := range parent.Content {
			isKey := parent.Kind == yaml.MappingNode && i%2 == 0
			if f.found < maxStrays && hasSpecialSpace(node) && (isKey || f.mistyped[positionOf(node)] || refused[node.Value]) {
				f.found++
				strays = append(strays, strayIn(f.text, node))
			}
			walk(node)
		}
	}
	walk(root)
	return strays
}

// strayIn finds where in the text a scalar has its first special space. A scalar can span lines.
func strayIn(text []byte, node *yaml.Node) strayChar {
	wanted, _ := utf8.DecodeRuneInString(node.Value[strings.IndexFunc(node.Value, isSpecialSpace):])
	// In double quotes it may be written as an escape, and then one on a later line is not it.
	firstLineOnly := node.Style&yaml.DoubleQuotedStyle != 0
	line, column := 1, 0
	for _, char := range string(text) {
		column++
		if char == wanted && (line > node.Line || line == node.Line && column >= node.Column) {
			return strayChar{wanted, line, column}
		}
		if char == '\n' {
			if firstLineOnly && line == node.Line {
				break
			}
			line++
			column = 0
		}
	}
	return strayChar{wanted, node.Line, node.Column}
}

// plainValue matches a line up to the start of an unquoted value. What follows is text, whatever spaces it has.
var plainValue = regexp.MustCompile(`^[ -]*[\w./-]+: +[\pL\pN]`)

// suspect is a line whose first stray character may be the cause of a syntax error.
type suspect struct {
	strayChar
	start, end int // of the line, in the text
}

func findSuspects(text []byte) []suspect {
	const maxSuspects = 1 << 16
	var suspects []suspect
	number, end := 0, 0
	for line := range bytes.Lines(text) {
		number++
		end += len(line)
		index := suspectIndex(line)
		if index < 0 {
			continue
		}
		char, _ := utf8.DecodeRune(line[index:])
		stray := strayChar{char, number, utf8.RuneCount(line[:index]) + 1}
		suspects = append(suspects, suspect{stray, end - len(line), end})
		if len(suspects) == maxSuspects {
			break
		}
	}
	return suspects
}

// suspectIndex returns where a line has a tab in its indentation, or a special space before its value, or -1.
func suspectIndex(line []byte) int {
	indentation := len(line) - len(bytes.TrimLeft(line, " \t-"))
	index := bytes.IndexByte(line[:indentation], '\t')
	if index >= 0 {
		return index
	}
	index = bytes.IndexFunc(line, isSpecialSpace)
	if index >= 0 && plainValue.Match(line[:index]) {
		return -1
	}
	return index
}

// strayBehindSyntaxError finds the first line whose repair changes the parser's error.
// The parser's own line is often that of the enclosing block, and it never names the character.
func strayBehindSyntaxError(text []byte) (strayChar, bool) {
	// The search parses the text several times, so a very large file has to do with the parser's own error.
	const maxNodesParsed, bytesPerNode = 2 << 20, 32
	suspects := findSuspects(text)
	parses := int64(1 + bits.Len(uint(len(suspects))))
	if len(suspects) == 0 || parses*(mostNodes(text)+int64(len(text)/bytesPerNode)) > maxNodesParsed {
		return strayChar{}, false
	}
	original := parserError(text)
	first := sort.Search(len(suspects), func(last int) bool {
		return parserError(repair(text, suspects[:last+1])) != original
	})
	if first == len(suspects) {
		return strayChar{}, false
	}
	return suspects[first].strayChar, true
}

// repair returns the text with plain spaces in the suspects' lines.
func repair(text []byte, suspects []suspect) []byte {
	repaired := make([]byte, 0, len(text))
	copied := 0
	for _, line := range suspects {
		repaired = append(repaired, text[copied:line.start]...)
		repaired = append(repaired, bytes.Map(toPlainSpace, text[line.start:line.end])...)
		copied = line.end
	}
	return append(repaired, text[copied:]...)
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
func parserError(text []byte) string {
	if problem := superlinearSyntax(text); problem != "" {
		return problem // A repair can bring it about.
	}
	for _, err := range yamlDocuments(text) {
		if err != nil {
			return err.Error()
		}
	}
	return ""
}
