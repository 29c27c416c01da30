package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// These match a line up to a character that looks like a space, or like nothing, and that YAML reads as neither.
var (
	specialSpace      = regexp.MustCompile(`^[^#]*?([^\P{Zs} ]|\p{Cf})`)
	tabOrSpecialSpace = regexp.MustCompile(`^[ -]*\t|` + specialSpace.String())
)

// spaceHints points at the first few lines that match, or returns nil. Such characters are legal in places, so this
// is only for a file that has an error. The parser never names them.
func (f *File) spaceHints(suspect *regexp.Regexp) error {
	const maxHints = 3
	var hints []error
	number := 0
	for line := range bytes.Lines(f.text()) {
		number++
		if f.Name == "" || len(hints) == maxHints { // Without a name there are no lines to point at.
			break
		}
		if match := suspect.Find(line); match != nil {
			char, _ := utf8.DecodeLastRune(match)
			hints = append(hints, f.errorAt(number,
				fmt.Sprintf("hint: column %d has %U, which is not a plain space", utf8.RuneCount(match), char)))
		}
	}
	return errors.Join(hints...)
}
