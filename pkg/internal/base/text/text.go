// Package text shortens messages. The result is valid UTF-8, which API servers and protobuf demand.
package text

import (
	"fmt"
	"strings"
	"unicode"
)

const ellipsis = "..."

// Cut returns at most limit bytes. A text that is longer ends in an ellipsis.
func Cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(text, "")
}

// CutMiddle is Cut for a text whose end matters as much as its start.
func CutMiddle(text string, limit int) string {
	if kept := (limit - len(ellipsis)) / 2; len(text) > limit {
		text = text[:kept] + ellipsis + text[len(text)-kept:]
	}
	return Cut(text, limit)
}

// Printable replaces each control character, line break and mark of direction with a space.
func Printable(text string) string {
	return strings.Map(func(c rune) rune {
		if ' ' <= c && c <= '~' || unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, text)
}

// Some joins up to limit names, and counts the rest.
func Some(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
