package simulation

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// releasedWorld is the one in which chart 0.2.0's server wrote testdata/host-0.2.0.json, which has the roster and the
// targets. Never change either.
var releasedWorld = []string{
	"entry p1 source=shared clusters=prod target=Secret",
	"entry p2 clusters=east,west merge=AllClusters retain",
	"entry t1 source=any clusters=east,west filter hideTwo",
	"entry t2 clusters=all merge=AvailableClusters target=Secret type=example.com/x",
}

func TestWhatAReleaseStoredIsTakenOver(t *testing.T) {
	text, err := os.ReadFile("testdata/host-0.2.0.json")
	require.NoError(t, err)
	for name, scenario := range map[string]struct{ before, after string }{
		"with every cluster up": {"cluster east fault=ok", "expect p1-m.east.a Synced Written; expect t2-m Synced Written"},
		"with one down": {"cluster east fault=down", `expect p1-m.east.a ClusterUnreachable Pending
			expect t1-m.b ClusterUnreachable Pending; entry p1 hideTwo; wait 2s; expect t1-t.a @1`},
		"with a unit and a definition rejected": {"entry p1 broken; entry t1 broken",
			"expect p1-m.east.a DefinitionInvalid Pending; expect t1-m.a DefinitionInvalid Pending"},
	} {
		t.Run(name, func(t *testing.T) {
			inFirstWorld(t, func(t *testing.T, s *simulation) {
				var stored []*object
				require.NoError(t, json.Unmarshal(text, &stored))
				for _, step := range releasedWorld {
					s.take(step)
				}
				for _, o := range stored {
					s.host.set(objectID{strings.ToLower(o.Kind) + "s", o.Namespace, o.Name}, o)
				}
				before := s.targetsOnHost()
				require.Len(t, before, 10)
				for step := range strings.SplitSeq(scenario.before, ";") {
					s.take(step)
				}
				s.start()
				s.play(t, "wait 30s")
				after := s.targetsOnHost()
				for p, o := range before {
					require.Contains(t, after, p)
					assert.Equal(t, []string{string(o.UID), o.Type}, []string{string(after[p].UID), after[p].Type}, p)
					assert.Equal(t, o.Data, after[p].Data, p)
				}
				assert.LessOrEqual(t, s.writes, len(before))
				s.play(t, scenario.after)
			})
		})
	}
}
