package simulation

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file tests what targets cost the host, with entries that the model does not know.

// withoutModel gives work a way to configure entries in the namespace "platform", and each write of a target.
func withoutModel(t *testing.T, work func(*testing.T, *simulation, *[]revision)) {
	inFirstWorld(t, func(t *testing.T, s *simulation) {
		var writes []revision
		s.host.onWrite = func(change revision) { writes = append(writes, change) }
		s.start()
		work(t, s, &writes)
	})
}

func (s *simulation) configureEntries(entries ...string) {
	s.configure("own", "clusters: [{name: hub, host: true}]\nmirrors:\n- {namespace: platform, "+
		strings.Join(entries, "}\n- {namespace: platform, ")+"}")
}

func copyOf(name, source, more string) string {
	return fmt.Sprintf("name: %s, clusters: [east], %s"+
		"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: %s}", name, more, source)
}

func (s *simulation) put(name string, data map[string]string) {
	s.remotes["east"].set(objectID{configMaps, "apps", name}, &object{Data: data})
}

func (s *simulation) target(resource, name string) *object {
	return s.host.get(objectID{resource, "platform", name})
}

func (s *simulation) mirrorNamed(name string) *mirror {
	all := s.lastLeader.list(s.ctx, "all", nil).Items
	return all[slices.IndexFunc(all, func(m *mirror) bool { return m.Name == name })]
}

const toConfigMap = "target: {kind: ConfigMap}, "

func TestLargeTargetsKeepToTheRateAndDelayNoOther(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		const targets, size, seconds, mebibyte = 12, 900_000, 8, 1 << 20
		entries := []string{copyOf("small", "a", toConfigMap), copyOf("hidden", "b", toConfigMap)}
		for i := range targets {
			entries = append(entries, copyOf(fmt.Sprint("large", i), "large", toConfigMap))
		}
		s.configureEntries(entries...)
		for i := range seconds {
			s.put("large", map[string]string{"v": strings.Repeat(strconv.Itoa(i), size)})
			s.put("a", map[string]string{"v": strconv.Itoa(i)})
			s.wait(time.Second)
			require.Equal(t, strconv.Itoa(i), s.target(configMaps, "small").Data["v"])
		}
		written := 0
		for _, change := range *writes {
			written += len(change.next.text)
		}
		assert.Greater(t, written, 32*mebibyte)
		assert.Less(t, written, (32+seconds)*mebibyte)
		assert.True(t, slices.ContainsFunc(s.lastLeader.list(s.ctx, "all", nil).Items,
			func(m *mirror) bool { return !m.says("TargetWritten") }), "one that waits is not called written")

		entries[1] = copyOf("hidden", "b", toConfigMap+"projection: {exclude: [/data/two]}, ")
		s.configureEntries(entries...)
		s.wait(prompt)
		assert.NotContains(t, s.target(configMaps, "hidden").Data, "two")

		s.wait(targets * time.Second)
		for i := range targets {
			assert.Equal(t, strconv.Itoa(seconds-1), s.target(configMaps, fmt.Sprint("large", i)).Data["v"][:1])
		}
	})
}

func TestAnEntryNeverReadsItsOwnTargets(t *testing.T) {
	collect := func(prefix string) string {
		return "name: " + prefix + ".$(name), clusters: [hub], " + toConfigMap +
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: platform, selector: {}}"
	}
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		names := func() (names []string) {
			for _, change := range *writes {
				names = append(names, change.name)
			}
			return names
		}
		s.host.set(objectID{configMaps, "platform", "seed"}, &object{Data: map[string]string{"v": "1"}})
		s.configureEntries(collect("x"))
		s.wait(5 * time.Second)
		version := s.mirrorNamed("x.seed").ResourceVersion
		s.disturb("leader", "resigns")
		s.wait(5 * time.Second)
		assert.Equal(t, []string{"x.seed"}, names())
		assert.Equal(t, map[string]string{"x.seed": version}, versionsOf(s.lastLeader.list(s.ctx, "all", nil).Items))

		t.Log("Two that read each other's stop at the depth that mirrors of mirrors do.")
		s.configureEntries(collect("x"), collect("y"))
		s.wait(time.Minute)
		assert.ElementsMatch(t, []string{
			"x.seed", "y.x.seed", "x.y.x.seed", "y.x.y.x.seed", "y.seed", "x.y.seed", "y.x.y.seed", "x.y.x.y.seed",
		}, names())
		deepest := s.mirrorNamed("y.x.y.x.seed")
		assert.Equal(t, "3", deepest.Labels["mirror.example.io/depth"])
		assert.True(t, deepest.says("TargetWritten"))
	})
}

func TestOthersMarksAreNoFaultAndCauseNoWrite(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		s.host.locked(func() {
			s.host.mutate = func(o *object) {
				metav1.SetMetaDataAnnotation(&o.ObjectMeta, "changed-at", time.Now().String())
				metav1.SetMetaDataLabel(&o.ObjectMeta, "changed-at", strconv.FormatInt(time.Now().Unix(), 10))
			}
		})
		s.configureEntries(copyOf("stamped", "a", toConfigMap))
		s.wait(time.Second)
		const edits = 5
		for i := range edits {
			s.put("a", map[string]string{"v": strconv.Itoa(i)})
			s.wait(0)
			require.True(t, s.mirrorNamed("stamped").says("TargetWritten"), s.mirrorNamed("stamped"))
			s.wait(time.Second)
		}
		assert.Len(t, *writes, 1+edits)
	})
}

func TestATargetOfManyBinaryKeysHasASmallRecord(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		many := &object{Data: map[string]string{"text": "1"}, BinaryData: map[string][]byte{}}
		for i := range 4200 {
			many.BinaryData[fmt.Sprintf("%064x", i)] = []byte{0}
		}
		s.remotes["east"].set(objectID{configMaps, "apps", "many"}, many)
		const toSecret = "target: {kind: Secret}, "
		s.configureEntries(copyOf("many", "many", toSecret+"projection: {include: [/binaryData, /data/text]}, "))
		s.wait(time.Second)
		assert.Less(t, len(toJSON(s.target(secrets, "many").Annotations)), 1<<10)

		s.remotes["east"].setFault(down)
		s.start()
		s.wait(5 * time.Second)
		assert.Len(t, s.target(secrets, "many").Data, 4201, "an outage takes nothing")
		s.configureEntries(copyOf("many", "many", toSecret+"projection: {exclude: [/binaryData]}, "))
		s.wait(prompt)
		assert.NotContains(t, s.target(secrets, "many").Data, fmt.Sprintf("%064x", 1))
	})
}

func TestBytesReachATargetAsTheyAre(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		const blob = "/wCA"
		s.put("a", map[string]string{"v": blob})
		const toFields = "target: {kind: Secret, from: Fields}, "
		s.configureEntries(
			copyOf("plain", "a", toFields+`fields: {raw: "dyn(base64.decode(object.data.v))", text: object.data.v}, `),
			copyOf("merged", "a", toFields+`merge: AllClusters, fields: `+
				`{raw: "items.map(i, base64.decode(i.object.data.v))[?0]", text: "items[0].object.data.v"}, `))
		s.wait(2 * time.Second)
		s.remotes["east"].setFault(down)
		s.disturb("leader", "resigns")
		s.wait(10 * time.Second)
		for _, name := range []string{"plain", "merged"} {
			want := map[string]string{"raw": blob, "text": base64.StdEncoding.EncodeToString([]byte(blob))}
			assert.Equal(t, want, s.target(secrets, name).Data, name)
			assert.True(t, s.mirrorNamed(name).says("TargetWritten"), name)
		}
		assert.Len(t, *writes, 2)
	})
}
