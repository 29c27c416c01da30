package config

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"example.io/inputmirror/pkg/internal/base/text"
)

// DefaultMaxBytes is the default of --max-config-bytes.
const DefaultMaxBytes = 16 << 20

// These keep the time and memory of parsing in proportion to the text.
const (
	// A file may expand to maxExpansion times its text, plus expansionAllowance.
	maxExpansion       = 16
	expansionAllowance = 1 << 20
	// pointerStepBytes is what a step of a JSON Pointer counts as. Compiled, it takes a map of its own.
	pointerStepBytes = 32
	// An element of a list counts as at least its memory divided by maxMemoryPerByte.
	maxMemoryPerByte = 4

	// A file may make one YAML node, of about 170 bytes, for each maxBytesPerNode of --max-config-bytes.
	maxBytesPerNode = 16
	nodesPerComment = 4
	minNodeLimit    = 1 << 16

	maxErrorsPerFile = 100
	maxErrors        = 1000
	maxMessageBytes  = 450
)

// TooLargeError refuses a configuration for its size.
type TooLargeError struct {
	Name     string
	MaxBytes int64
}

func (e TooLargeError) Error() string {
	return fmt.Sprintf("%s: the configuration is larger than %d bytes (--max-config-bytes)", e.Name, e.MaxBytes)
}

// tagDirective declares a prefix, which the YAML library copies into each node that uses it.
var tagDirective = regexp.MustCompile(`%TAG[ \t]+!`)

// checkParsingCost refuses text that would take the YAML library too much memory, since it cannot be interrupted.
func checkParsingCost(file *File, maxBytes int64) error {
	text := file.text()
	if problem := superlinearSyntax(text); problem != "" {
		return file.errorAt(0, problem)
	}
	limit := max(maxBytes/maxBytesPerNode, minNodeLimit)
	if mostNodes(text) > limit {
		return file.errorAt(0, fmt.Sprintf(
			"the file may hold more than %d keys and values; split it, or raise --max-config-bytes", limit))
	}
	return nil
}

// superlinearSyntax names what the YAML library would not read in proportion to the text, if anything.
func superlinearSyntax(text []byte) string {
	if tagDirective.Match(text) {
		return "%TAG directives are not supported"
	}
	// For each block that ends, the library goes back over the comments before that end.
	const maxCommentVisits = 1 << 25
	var comments, indentation, deepest int64
	for i, char := range text {
		switch char {
		case ' ', '\t', '-', '?', ':':
			indentation++
			deepest = max(deepest, indentation)
		default:
			indentation = 0
		}
		if char == '#' && (i == 0 || text[i-1] != '#') {
			comments++
		}
	}
	if comments*deepest > maxCommentVisits {
		return "the file has too many comments for how far it is indented; split it"
	}
	return ""
}

// mostNodes returns the most memory that the text could take, in nodes, if none of its punctuation were quoted.
func mostNodes(text []byte) int64 {
	var nodes int64
	for i, char := range text {
		next := byte(' ')
		if i+1 < len(text) {
			next = text[i+1]
		}
		switch char {
		case ':', '?', ',', '{': // Each can make a key and its value.
			nodes += 2
		case '[', '&':
			nodes++
		case '-':
			if next <= ' ' || next > unicode.MaxASCII {
				nodes++
			}
		case '#':
			if next != '#' {
				nodes += nodesPerComment
			}
		}
	}
	return nodes
}

// shorten cuts the middle out of a long message, since the field is at its start and the cure at its end.
func shorten(message string) string { return text.CutMiddle(message, maxMessageBytes) }

// printable keeps an error that repeats a key or a name to one line of plain text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
