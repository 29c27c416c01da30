package registry

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

type literalHandle []byte

func (h literalHandle) writeJSON(w io.Writer) error {
	_, err := w.Write(h)
	return err
}

func randomString(random *rand.Rand) string {
	var text string
	for range random.IntN(3) {
		text += pick(random, "a", "No", "null", "~", "1", "0x1", "1e3", ".", "-", " ", ": ", " #", "\n", "\t", "\"", "'",
			"\\", "<<", "---", "/", "2027-01-01", "\x00", "\x7f", "\u0085", "\u2028", "\ufeff", "é", "😀", "[", "{", "*", "&",
			"!", "|", "@", "`", strings.Repeat("k", 600))
	}
	return text
}

func randomValue(random *rand.Rand, depth int) any {
	kind := random.IntN(4)
	switch {
	case depth > 0 && kind == 0:
		object := map[string]any{}
		for range random.IntN(4) {
			object[randomString(random)] = randomValue(random, depth-1)
		}
		return object
	case depth > 0 && kind == 1:
		array := make([]any, random.IntN(4))
		for i := range array {
			array[i] = randomValue(random, depth-1)
		}
		return array
	default:
		return pick[any](random, nil, true, int64(9007199254740993), -1.5, randomString(random), randomString(random),
			randomString(random))
	}
}

func TestYAMLReadsBackAsTheSameValue(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		want, err := json.Marshal(map[string]any{"a": randomValue(random, 4), randomString(random): randomValue(random, 4)})
		require.NoError(t, err)
		var text bytes.Buffer
		require.NoError(t, writeYAML(&text, literalHandle(want)))
		got, err := yaml.YAMLToJSONStrict(text.Bytes())
		require.NoError(t, err, "seed %d:\n%s", seed, &text)
		require.Equal(t, string(want), string(got), "seed %d:\n%s", seed, &text)
	}
	require.Error(t, writeYAML(io.Discard, literalHandle(`{"a":[1,`)))
}
