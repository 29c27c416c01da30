package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/internal/model/payload"
)

type fixture struct {
	Kinds []string
	Spec  json.RawMessage
	Cases []struct {
		Want                   string
		Metadata, Spec, Status json.RawMessage
	}
}

var shortCondition = regexp.MustCompile(`"(\w+)=(\w*)/?(\w*)"`)

func sourceOf(kind string, metadata, spec, status []byte) *Source {
	group, kind := path.Split(kind)
	or := func(text []byte) string { return cmp.Or(string(text), "{}") }
	status = shortCondition.ReplaceAll(status, []byte(`{"type":"$1","status":"$2","reason":"$3"}`))
	return Read(payload.Value(fmt.Sprintf(`{"apiVersion":"%sv1","kind":%q,"metadata":%s,"spec":%s,"status":%s}`,
		group, kind, cmp.Or(string(metadata), `{"generation":2}`), or(spec), or(status))))
}

func checkFixtures(t *testing.T, name string) (sources []*Source) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".yaml")
	require.NoError(t, err)
	var fixtures []fixture
	require.NoError(t, yaml.UnmarshalStrict(text, &fixtures))
	for _, f := range fixtures {
		for _, kind := range f.Kinds {
			for _, c := range f.Cases {
				if c.Spec == nil {
					c.Spec = f.Spec
				}
				s := sourceOf(kind, c.Metadata, c.Spec, c.Status)
				verdict := s.Verdict()
				got := verdict.Reason
				if strings.Contains(c.Want, ":") {
					got += ": " + verdict.Message
				}
				assert.Equal(t, c.Want, got, "%s with %s: %s", kind, c.Status, verdict.Message)
				sources = append(sources, s)
			}
		}
	}
	return sources
}

func TestConventions(t *testing.T) { assert.NotEmpty(t, checkFixtures(t, "conventions")) }

func TestEachRuleHasAFixtureThatPasses(t *testing.T) {
	for name, table := range map[string]rules{"builtin": builtIn, "wellknown": wellKnown} {
		// A copy of the table tells which entry each fixture reaches.
		marked, unused := rules{}, map[string]bool{}
		for group, kinds := range table {
			marked[group] = map[string]rule{}
			for kind := range kinds {
				marked[group][kind], unused[group+"/"+kind] = rule{needs: group + "/" + kind}, true
			}
		}
		for _, s := range checkFixtures(t, name) {
			if entry, found := marked.find(s.group, s.kind); found && s.Verdict() == healthy {
				delete(unused, entry.needs)
			}
		}
		assert.Empty(t, unused)
	}
}

func TestAnExpressionWaitsOnlyForTheConditionsThatItNames(t *testing.T) {
	s := sourceOf("example.com/Route", nil, nil, []byte(`{"parents":[{"conditions":[`+
		`{"type":"Accepted","observedGeneration":1},{"type":"Other","observedGeneration":2}]}]}`))
	assert.True(t, s.IsUnobserved("c.type == 'Accepted'"))
	assert.False(t, s.IsUnobserved("c.type == 'Other'"))
}

// Any status has a verdict, whose message has at most one of its words and nothing else of it.
func TestNoStatusLeaksMoreThanAWord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var value func(depth int) string
	value = func(depth int) string {
		var parts []string
		switch choice := random.IntN(4); {
		case depth == 0 || choice == 0:
			return pick(`"True"`, `"False"`, `"SecretFailed"`, `"SecretReady"`, `"failed secret 1"`, `"Secret\nError"`, `""`,
				`"`+strings.Repeat("Secret", 11)+`Failed"`, `"Sécret"`, "1", "-1e400", "true", "null")
		case choice == 1:
			for range random.IntN(3) {
				parts = append(parts, value(depth-1))
			}
			return "[" + strings.Join(parts, ",") + "]"
		}
		for range random.IntN(5) {
			parts = append(parts, `"`+pick("conditions", "conditions", "type", "status", "reason", "message", "phase", "health",
				"containerStatuses", "state", "waiting", "observedGeneration", "secret", "parents", "")+`":`+value(depth-1))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	leak, shown := regexp.MustCompile(`(?i)\S*s.cret\S*`), 0
	for range 30000 {
		kind := pick("Pod", "apps/Deployment", "batch/Job", "example.com/A", "argoproj.io/Application",
			"gateway.networking.k8s.io/HTTPRoute", "mirror.example.io/InputMirror", "PersistentVolume")
		status := value(4)
		verdict := sourceOf(kind, nil, nil, []byte(status)).Verdict()
		words := leak.FindAllString(verdict.Message, -1)
		require.NotEmpty(t, verdict.Reason, status)
		require.True(t, len(words) == 0 || len(words) == 1 && isWord(words[0]), "%q from %s", verdict.Message, status)
		shown += len(words)
	}
	assert.Positive(t, shown)
}
