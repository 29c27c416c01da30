package payload

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func nested(depth int, innermost string) string {
	return strings.Repeat(`{"a\\":[`, depth/2) + strings.Repeat("[", depth%2) + innermost +
		strings.Repeat("]", depth%2) + strings.Repeat("]}", depth/2)
}

func TestFlatteningChangesOnlyWhatIsTooDeepHoweverTheStreamIsCut(t *testing.T) {
	const awkward = `"[[\"{\\\\\"]\\"`
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		depth := []int{3, flatDepth - 1, flatDepth, flatDepth + 1, 12000}[random.IntN(5)]
		original := "[" + nested(depth, awkward) + "," + awkward + "]"
		text, flattener := []byte(original), Flattener{}
		for rest := text; len(rest) > 0; {
			n := min(1+random.IntN(1<<random.IntN(12)), len(rest))
			flattener.Flatten(rest[:n])
			rest = rest[n:]
		}
		require.True(t, json.Valid(text), "seed %d", seed)
		require.Equal(t, depth < flatDepth, string(text) == original, "seed %d", seed)
		require.True(t, bytes.HasSuffix(text, []byte(","+awkward+"]")), "seed %d", seed)
	}
}

func TestAnObjectThatClientsCouldNotTakeIsMarked(t *testing.T) {
	scan := func(members string) *Object {
		object, err := (&Scanner{MaxBytes: 1 << 20}).Scan(jsontext.NewDecoder(strings.NewReader("{" + members + "}")))
		require.NoError(t, err)
		return object
	}
	for depth, isTooNested := range map[int]bool{MaxNesting: false, MaxNesting + 1: true} {
		assert.Equal(t, isTooNested, scan(`"spec":`+nested(depth-1, "1")).TooNested, depth)
		assert.Equal(t, isTooNested, Value(nested(depth, `"[["`)).IsTooNested(), depth)
	}
	for number, isHuge := range map[string]bool{
		"1e308": false, "1e-999": false, `"1e999"`: false, "-1E309": true, strings.Repeat("9", 309): true,
	} {
		assert.Equal(t, isHuge, scan(`"spec":[`+number+"]").HasHugeNumber, number)
	}
	long := strings.Repeat("x", 1<<10)
	first, second := scan(`"metadata":{"name":"`+long+`1"}`), scan(`"metadata":{"name":"`+long+`2"}`)
	assert.True(t, first.HasLongIdentity)
	assert.Less(t, len(first.Name), 253)
	assert.NotEqual(t, first.Name, second.Name)
	assert.False(t, scan(`"metadata":{"name":"`+long+`"}`).HasLongIdentity)
}
