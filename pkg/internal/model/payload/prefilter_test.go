package payload

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePrefilterRulesOutOnlyWhatWouldNotPass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() string { return pick("replicas", "readyreplicas", "a.replicas", "a", ":", "{", "", "é", `a\`) }
	text := func() string { return pick("0", "true", "example.com/app:7", `replicas":0`, ":0", `a\`) }
	var value func(depth int) json.RawMessage
	value = func(depth int) (encoded json.RawMessage) {
		switch kind := random.IntN(5); {
		case depth == 0 || kind < 2 && depth < 3:
			encoded, _ = json.Marshal(map[string]json.RawMessage{name(): value(depth + 1), name(): value(depth + 1)})
		case kind == 2 && depth < 3:
			encoded, _ = json.Marshal([]json.RawMessage{value(depth + 1), value(depth + 1)})
		case kind == 3:
			encoded = json.RawMessage(pick("0", "10", "true", "null"))
		default:
			encoded, _ = json.Marshal(text())
		}
		return encoded
	}

	passing, ruledOut := 0, 0
	for range 20000 {
		document, path, wanted := New(value(0)), pick(name(), name()+"."+name()), text()
		passes := func(text string) bool { return text == wanted }
		quoted, _ := json.Marshal(wanted)
		filter := NewPrefilter(path, passes, pick("", string(quoted[1:len(quoted)-1])))
		if passed, _ := document.Value().Any(path, passes); passed {
			require.True(t, filter.MayPass(document), "%s=%s in %s", path, wanted, document.Text())
			passing++
		} else if !filter.MayPass(document) {
			ruledOut++
		}
	}
	assert.Greater(t, passing, 100)
	assert.Greater(t, ruledOut, 5000)
}

func TestThePrefilterRulesOutAValueThatIsOnlyElsewhere(t *testing.T) {
	filter := NewPrefilter("spec.replicas", func(text string) bool { return strings.HasPrefix(text, "0") }, "0")
	assert.False(t, filter.MayPass(New([]byte(`{"spec":{"replicas":10,"surge":0}}`))))
}
