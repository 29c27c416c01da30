// Package text shortens messages. The result is valid UTF-8, which API servers and protobuf demand.
package text

import "strings"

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
