package simulation

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/internal/base/share"
)

// This file tests what one tenant can do to another, with definitions that the model does not know.

// withTenants runs one replica, and grants the namespaces first, second and victim with these limits.
func withTenants(t *testing.T, limits string, work func(*testing.T, *simulation)) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		s.host.onWrite = func(revision) {}
		for i := range s.processes {
			if p := s.processes[i].Load(); p != s.lastLeader {
				p.kill()
			}
		}
		s.grantTenants(limits)
		work(t, s)
	})
}

func (s *simulation) grantTenants(limits string) {
	s.configure("tenants", "grants: [{name: all, namespaces: [first, second, victim], clusterSelector: {}, "+
		"targets: [ConfigMap], resources: [{kinds: [ConfigMap], namespaces: [apps]}], "+limits+"}]")
	s.wait(time.Second)
}

func specOf(source, more string) string {
	return "clusters: [east], sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, " + source + "}, " + more
}

func (s *simulation) define(tenant, name, spec string) {
	s.host.set(objectID{definitions, tenant, name}, &object{Spec: must(yaml.YAMLToJSON([]byte("{" + spec + "}")))})
}

func (s *simulation) statusOf(tenant, name string) (patch string) {
	s.host.locked(func() { patch = s.host.statuses[tenant+"/"+name] })
	return patch
}

// textOfMirrors returns a list of everything as it is sent.
func (s *simulation) textOfMirrors() string {
	response := s.lastLeader.get(s.ctx, "all", nil)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// setText stores an object that Go could not encode, from one with the string "@" in it.
func (a *apiServer) setText(id objectID, o *object, text string) {
	o.raw = text
	a.set(id, o)
}

func TestAnAbsurdObjectFailsAlone(t *testing.T) {
	deep := strings.Repeat("[", 12000) + strings.Repeat("]", 12000)
	withTenants(t, "", func(t *testing.T, s *simulation) {
		s.host.setText(objectID{definitions, "first", "deep"}, &object{Spec: []byte(`{"x":"@"}`)}, deep)
		s.remotes["east"].setText(objectID{configMaps, "apps", "deep"}, &object{Spec: []byte(`"@"`)}, deep)
		s.remotes["east"].setText(objectID{configMaps, "apps", "huge"}, &object{Spec: []byte(`"@"`)}, "1e999")
		s.define("victim", "all", specOf("selector: {}", "name: m-$(name)"))
		for range 2 {
			s.wait(5 * time.Second)
			require.Equal(t, http.StatusOK, s.lastLeader.list(s.ctx, "all", nil).code)
			assert.True(t, s.mirrorNamed("m-a").says("Synced"))
			assert.False(t, s.mirrorNamed("m-deep").says("Synced") || s.mirrorNamed("m-huge").says("Synced"))
			assert.Contains(t, s.textOfMirrors(), "a source is nested more than 256 deep")
			assert.Contains(t, s.textOfMirrors(), "does not fit a float64")
			assert.Contains(t, s.statusOf("first", "deep"), "it is nested more than 256 deep")
			s.start()
		}
	})
}

func TestANamespaceWithoutAGrantHasNothingCompiledUntilItGetsOne(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		const count = 200
		for i := range count {
			s.define("team", fmt.Sprint("d", i), specOf("name: a", fmt.Sprintf("fields: {f: '%d'}", i)))
		}
		s.host.set(objectID{namespaces, "", "team"}, &object{})
		s.wait(2 * time.Second)
		s.define("team", "long", specOf("name: a", `fields: {f: "'`+strings.Repeat("x", 3000)+`'"}`))
		s.define("team", "broken", specOf("name: a", "fields: {f: '('}"))
		s.wait(30 * time.Second)
		assert.Contains(t, s.statusOf("team", "broken"), "has no grant")
		assert.Less(t, s.lastLeader.Ledger().Account("team").Usage().Memory, int64(count*1300))

		s.enter(world{}) // So that the next world differs in the namespace's label.
		s.enter(firstWorld())
		s.wait(10 * time.Second)
		assert.True(t, s.mirrorNamed("long").says("Synced"))
		assert.Len(t, s.lastLeader.list(s.ctx, "all", nil).Items, count+1)
		assert.Contains(t, s.statusOf("team", "broken"), `"reason":"Invalid"`)
	})
}

func TestATenantOverALimitReadsWhichAndRecoversAlone(t *testing.T) {
	withTenants(t, "maxMirrors: 20, maxBytes: 1Mi", func(t *testing.T, s *simulation) {
		merge := func(kibibytes int) string {
			return specOf("name: a", fmt.Sprintf(`merge: AllClusters, fields: {f: "'%s'.replace('x', '%s')"}`,
				strings.Repeat("x", kibibytes), strings.Repeat("y", 1024)))
		}
		s.define("first", "older", merge(600))
		s.wait(time.Second)
		s.define("first", "newer", merge(601))
		s.define("victim", "own", merge(602))
		s.wait(2 * time.Second)
		assert.Regexp(t, `QuotaExceeded.*maxBytes`, s.statusOf("first", "newer"))
		assert.Equal(t, []bool{true, false, true}, []bool{
			s.mirrorNamed("older").says("Synced"), s.mirrorNamed("newer").says("Synced"), s.mirrorNamed("own").says("Synced"),
		})
		s.host.set(objectID{definitions, "first", "older"}, nil)
		s.wait(3 * time.Second)
		assert.True(t, s.mirrorNamed("newer").says("Synced"))

		t.Log("The same goes for the definitions themselves.")
		const count = 12
		for i := range count {
			s.define("second", fmt.Sprint("d", 10+i),
				specOf("name: a", fmt.Sprintf(`fields: {f: "[%d%s]"}`, i, strings.Repeat(",1", 1000))))
		}
		s.wait(2 * time.Second)
		last := fmt.Sprint("d", 10+count-1)
		assert.Regexp(t, `QuotaExceeded.*more memory than its maxMirrors allows`, s.statusOf("second", last))
		for i := range count - 1 {
			s.host.set(objectID{definitions, "second", fmt.Sprint("d", 10+i)}, nil)
		}
		s.wait(2 * time.Second)
		assert.True(t, s.mirrorNamed(last).says("Synced"))
	})
}

func TestAMirrorWhoseWorkIsStuckSaysSoAndStillHidesWhatIsWithdrawn(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		s.put("a", map[string]string{"v": "0", "secret": "hunter2"})
		s.define("first", "plain", specOf("name: a", "projection: {include: [/data/v]}"))
		s.define("first", "merged", specOf("name: a", "merge: AllClusters"))
		s.define("victim", "own", specOf("name: a", "projection: {include: [/data/v]}"))
		s.wait(time.Second)
		require.Contains(t, s.textOfMirrors(), "hunter2")
		var stuck []*share.Job
		for range max(runtime.GOMAXPROCS(0)/2, 1) {
			stuck = append(stuck, s.lastLeader.processor.Start(s.ctx, "first"))
		}
		s.define("first", "merged", specOf("name: a", "merge: AllClusters, projection: {include: [/data/v]}"))
		s.wait(prompt)
		assert.NotContains(t, s.textOfMirrors(), "hunter2")

		s.put("a", map[string]string{"v": "1"})
		s.wait(time.Second)
		assert.Contains(t, string(s.mirrorNamed("own").Status.Data), `"v":"1"`)
		s.wait(11 * time.Second)
		assert.False(t, s.mirrorNamed("plain").says("Synced") || s.mirrorNamed("merged").says("Synced"))
		assert.Regexp(t, `QuotaExceeded.*share of the processor`, s.statusOf("first", "merged"))

		for _, job := range stuck {
			job.End()
		}
		s.wait(2 * time.Second)
		for _, name := range []string{"plain", "merged"} {
			assert.True(t, s.mirrorNamed(name).says("Synced"), name)
			assert.Contains(t, string(s.mirrorNamed(name).Status.Data), `"v":"1"`)
		}
	})
}

func TestOneNamespacesHungWebhookDelaysNoOtherTarget(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		for i := range 100 {
			s.define("first", fmt.Sprint("t", i), specOf("name: a", "target: {kind: ConfigMap}"))
		}
		s.define("victim", "own", specOf("name: b", "target: {kind: ConfigMap}"))
		s.wait(15 * time.Second)
		s.host.locked(func() { s.host.hangsIn = "first" })
		s.put("a", map[string]string{"v": "1"})
		s.wait(3 * time.Second)
		s.put("b", map[string]string{"v": "1"})
		s.wait(tick)
		assert.Equal(t, "1", s.host.get(objectID{configMaps, "victim", "own"}).Data["v"])
		assert.False(t, s.mirrorNamed("t0").says("TargetWritten"))
	})
}

func TestATargetTooLongToKeepIsStillWrittenAndWithdrawn(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		id := objectID{configMaps, "first", "own"}
		s.define("first", "own", specOf("name: a", "target: {kind: ConfigMap}"))
		s.wait(time.Second)
		padded := s.host.get(id).clone()
		padded.Annotations["padding"] = strings.Repeat("x", 100_000)
		s.host.set(id, padded)
		s.put("a", map[string]string{"v": "1"})
		s.wait(3 * time.Second)
		assert.Equal(t, map[string]string{"v": "1"}, s.host.get(id).Data)
		assert.Len(t, s.host.get(id).Annotations["padding"], 100_000)
		assert.True(t, s.mirrorNamed("own").says("TargetWritten"))

		reads := 0
		s.host.locked(func() {
			s.host.refuse = func(info *request.RequestInfo) *apierrors.StatusError {
				if info.Name == "own" && info.Resource == configMaps {
					reads++
				}
				return nil
			}
		})
		s.wait(time.Minute)
		s.host.locked(func() { assert.Zero(t, reads, "it is not read while nothing changes") })
		s.host.set(objectID{definitions, "first", "own"}, nil)
		s.wait(prompt)
		assert.Nil(t, s.host.get(id))
	})
}

func TestManyWatchesOfOneTenantAllGetALongEvent(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		const count = 60
		for i := range count {
			selector := fmt.Sprintf("selector: {matchExpressions: [{key: x%d, operator: DoesNotExist}]}", i)
			s.define("first", fmt.Sprint("d", i),
				specOf(selector, fmt.Sprintf("name: d%d.$(name), projection: {include: [/data/v]}", i)))
		}
		s.wait(2 * time.Second)
		s.remotes["east"].locked(func() { s.remotes["east"].pause = 100 * time.Millisecond })
		before := s.remotes["east"].watchesOpened()
		s.put("a", map[string]string{"v": "long", "text": strings.Repeat("x", 100_000)})
		s.wait(2 * time.Second)
		assert.Equal(t, count, strings.Count(s.textOfMirrors(), `"v":"long"`))
		assert.Greater(t, s.remotes["east"].watchesOpened()-before, count/2, "those without a turn are ended and resumed")
	})
}

func TestANewProcessTakesEveryDefinitionThatTheLastOneDid(t *testing.T) {
	withTenants(t, "maxMirrors: 100", func(t *testing.T, s *simulation) {
		s.host.locked(func() { s.host.keepsStatuses = true })
		const count = 10
		for _, elements := range []int{0, 880} { // The edits take the extra room that only an edit has.
			for i := range count {
				fields := fmt.Sprintf(`fields: {f: "[%d%s]"}`, i, strings.Repeat(",1", elements))
				s.define("first", fmt.Sprint("d", i), specOf("name: a", fields))
			}
			s.wait(3 * time.Second)
		}
		require.Greater(t, s.lastLeader.Ledger().Account("first").Usage().Memory, int64(2<<20))
		s.start()
		s.wait(5 * time.Second)
		for i := range count {
			assert.True(t, s.mirrorNamed(fmt.Sprint("d", i)).says("Synced"), i)
		}
	})
}

func TestEditsLeaveRoomForOthersDefinitions(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		s.budget = 24 << 20
		s.start()
		for _, elements := range []int{0, 880, 1} {
			for i := range 60 {
				if elements != 1 || i >= 30 {
					fields := fmt.Sprintf(`fields: {f: "[%d%s]"}`, i, strings.Repeat(",1", elements*(60-i)/30))
					s.define("first", fmt.Sprint("d", 10+i), specOf("name: a", fields))
				}
			}
			s.wait(5 * time.Second)
		}
		s.define("victim", "own", specOf("name: a", `fields: {f: "[0`+strings.Repeat(",1", 400)+`]"}`))
		s.wait(5 * time.Second)
		assert.Contains(t, s.statusOf("first", "d39"), "no memory for more definitions")
		assert.True(t, s.mirrorNamed("own").says("Synced"))
	})
}

func TestAWithdrawalOfALongTargetWaitsForNoRetry(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		id, data := objectID{configMaps, "first", "own"}, map[string]string{}
		for i := range 1000 {
			data[fmt.Sprint("some.setting.name.", i)] = "x"
		}
		s.put("a", data)
		s.define("first", "own", specOf("name: a", "target: {kind: ConfigMap}"))
		s.wait(5 * time.Second)
		s.host.locked(func() {
			s.host.refuse = func(info *request.RequestInfo) *apierrors.StatusError {
				if info.Namespace == "first" && info.Verb == "update" {
					return apierrors.NewBadRequest("no")
				}
				return nil
			}
		})
		s.put("a", map[string]string{"v": "refused"})
		s.wait(65 * time.Second)
		require.Len(t, s.host.get(id).Data, len(data))
		s.host.set(objectID{definitions, "first", "own"}, nil)
		s.wait(prompt)
		assert.Nil(t, s.host.get(id))
	})
}

func TestTargetsThatGrowWhileTheyWaitDelayNoOther(t *testing.T) {
	withTenants(t, "", func(t *testing.T, s *simulation) {
		for i := range 300 {
			s.define("first", fmt.Sprint("t", i), specOf("name: a", "target: {kind: ConfigMap}"))
		}
		s.define("victim", "own", specOf("name: b", "target: {kind: ConfigMap}"))
		s.wait(15 * time.Second)
		s.put("a", map[string]string{"v": "small"})
		s.wait(100 * time.Millisecond)
		s.put("a", map[string]string{"v": strings.Repeat("x", 1_000_000)})
		for i := range 4 {
			s.put("b", map[string]string{"v": fmt.Sprint(i)})
			s.wait(time.Second)
			assert.Equal(t, fmt.Sprint(i), s.host.get(objectID{configMaps, "victim", "own"}).Data["v"])
		}
	})
}
