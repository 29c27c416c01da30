package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// block has every space that is legal before its first entry's name, so that blaming one of those fails a test.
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

func TestLegalTabsAndSpacesAreNotBlamedForOtherErrors(t *testing.T) {
	for _, content := range []string{
		block + "  unknown: a\u00a0b\n",
		block + "  dataOnly: maybe\n",
		block + " misplaced: a\n",
		block + "  projection: {\n\tinclude: [\n",
		"{\n\t\"kind\": \"MirrorConfiguration\"\n\t\"mirrors\": []\n}",
	} {
		_, err := parse(content)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "U+")
	}
}

func TestAStrayCharacterIsNamedWithItsPlace(t *testing.T) {
	// In each edit, ~ stands for the character.
	indentation := [][2]string{
		{"  namespace: team", "~namespace: team"},
		{"  namespace: team", "~~namespace: team"},
		{"  namespace: team", "  ~namespace: team"},
		{"  labels:", "~labels:"},
		{"    tier: web", "~tier: web"},
		{"    apiVersion: v1", "~~~~apiVersion: v1"},
		{"    kind: ConfigMap", "  ~kind: ConfigMap"},
		{"    name: b", "~~~~name: b"},
		{"- {name: east", "~- {name: east"},
		{"- {name: east", "-~{name: east"},
	}
	elsewhere := [][2]string{
		{"kind: MirrorConfiguration", "kind:~MirrorConfiguration"},
		{"kind: MirrorConfiguration", "kind: MirrorConfiguration~"},
		{"- annotations:", "-~annotations:"},
		{"- annotations:", "~- annotations:"},
		{"  labels:", "~  labels:"},
		{"namespace: team", "namespace:~team"},
		{"namespace: team", "namespace~: team"},
		{"namespace: team", "namespace: team~# ours"},
		{"namespace: team", `namespace: "te~am"`},
		{"namespace: team", `namespace: "team"~`},
		{"namespace: team", "namespace: team\n    ~"},
		{"  name: a", "  name: a~"},
		{"optional: true", "optional: true~"},
		{"clusters: [east]", "clusters: ~[east]"},
		{"clusters: [east]", "clusters: [~east]"},
		{"tier: web", "tier:~web"},
		{"tier: web", "tier: web~"},
		{"sourceResource:", "sourceResource:~"},
		{"apiVersion: v1\n", "apiVersion: v1~\n"},
		{"kind: ConfigMap", "kind: ConfigMap~"},
		{"namespace: apps", "namespace: ~apps"},
	}
	for char, name := range charNames {
		edits := indentation
		if char != '\t' {
			edits = append(edits, elsewhere...)
		}
		for _, edit := range edits {
			if isZeroWidth(char) && strings.Count(edit[1], " ") < strings.Count(edit[0], " ") {
				continue // It cannot pass for the space that is missing.
			}
			content := strings.Replace(block, edit[0], edit[1], 1)
			before, _, _ := strings.Cut(content, "~")
			line, column := strings.Count(before, "\n")+1, len(before)-strings.LastIndex(before, "\n")
			_, err := parse(strings.ReplaceAll(content, "~", string(char)))
			const pattern = `^f0.yaml:%d: (not valid YAML: )?column %d has %s \(U\+%04X\)`
			want := fmt.Sprintf(pattern, line, column, name, char)
			assert.Regexp(t, want, fmt.Sprint(err), "%q", edit[1])
		}
	}
}

func TestAStrayCharacterIsPlacedInEveryKindOfFile(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(header + "a\u00a0: b\n")
	require.NoError(t, err)
	for content, want := range map[string]string{
		utf16:                                   ":3: column 2 has a no-break space (U+00A0); use plain spaces",
		"\ufeffkind\u200b: a\r\n":               ":1: column 5 has a zero-width space (U+200B); remove it",
		clean + "---\n" + header + "é\u3000: b": ":13: column 2 has a special space (U+3000)",
		"{\n\t\"kind\u00a0\": \"a\"\n}":         ":2: column 7 has a no-break space",
		"\nkind:\u00a0a\n":                      ":2: a document must be a map with apiVersion and kind: column 6",
	} {
		_, err := parse(content)
		assert.ErrorContains(t, err, want)
	}
}
