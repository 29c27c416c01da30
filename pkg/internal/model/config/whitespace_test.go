package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// block has tabs and special spaces in each place where they are legal.
const block = header + "# a\u00a0comment\twith both\n" + east + "mirrors:\n" +
	"- annotations:\n" +
	"    plain: Note:\u00a0text\n" +
	"    quoted: \"a\u00a0b\"\n" +
	"    script: |\n      a\n      \tb\n      \u00a0c\n" + `  name: a
  namespace: team
  optional: true
  clusters: [east]
  labels:
    tier: web
  sourceResource:
    apiVersion: v1
    kind: ConfigMap
    namespace: apps
    name: b
`

func TestLegalTabsAndSpacesLoad(t *testing.T) {
	got, err := parse(block)
	require.NoError(t, err)
	want := map[string]string{"plain": "Note:\u00a0text", "quoted": "a\u00a0b", "script": "a\n\tb\n\u00a0c\n"}
	assert.Equal(t, want, got.Mirrors[0].Annotations)
}

func TestAnErrorComesWithAHintAtAStrayCharacter(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(header + "a\u00a0: b\n")
	require.NoError(t, err)
	for content, want := range map[string]string{
		utf16:                       ":3: hint: column 2 has U+00A0, which is not a plain space",
		"\ufeffkind\u200b: a\r\n":   ":1: hint: column 5 has U+200B",
		header + "é\u3000: b":       ":3: hint: column 2 has U+3000",
		header + "mirrors:\n\t- a":  ":4: hint: column 1 has U+0009",
		"{\n\t\"kind\u00a0\": 1\n}": ":2: hint: column 7 has U+00A0",
		"\nkind:\u00a0a\n":          ":2: hint: column 6 has U+00A0",
	} {
		_, err := parse(content)
		assert.ErrorContains(t, err, want)
	}
}

func TestHintsAreFewAndLeaveOutComments(t *testing.T) {
	for content, want := range map[string]int{
		header + "a: b # c\u00a0d\n":                 0,
		header + strings.Repeat("a\u00a0: b\n", 100): 3,
	} {
		_, err := parse(content)
		require.Error(t, err)
		assert.Equal(t, want, strings.Count(err.Error(), "hint:"))
	}
}
