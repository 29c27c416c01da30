package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/store"
)

const everyTeam = "- {name: shared, namespaceSelector: {matchLabels: {team: 'true'}}, clusters: [east], " +
	"target: {kind: ConfigMap, annotations: {example.com/owner: platform}}, " +
	"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: shared}}\n"

func (s *simulation) labelNamespace(name string, isTeam bool, edits ...func(*object)) {
	next := &object{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": fmt.Sprint(isTeam)}}}
	for _, edit := range edits {
		edit(next)
	}
	s.host.set(objectID{namespaces, "", name}, next)
}

// copies returns each target called shared, as namespace=value.
func (s *simulation) copies() (found []string) {
	s.host.locked(func() {
		for id, o := range s.host.objects {
			if id.resource == configMaps && id.name == "shared" {
				found = append(found, id.namespace+"="+o.Data["v"])
			}
		}
	})
	slices.Sort(found)
	return found
}

func (a *apiServer) openWatches() (count int) {
	a.locked(func() {
		for watch := range a.watches {
			if watch.ctx.Err() == nil {
				count++
			}
		}
	})
	return count
}

func TestOneEntryFollowsTheHostsNamespaces(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		expect := func(after time.Duration, want string) {
			t.Helper()
			s.wait(after)
			assert.Equal(t, want, strings.Join(s.copies(), " "))
		}
		s.put("shared", map[string]string{"v": "1"})
		s.put("other", map[string]string{"v": "own"})
		for _, name := range []string{"a", "b", "c", serverNamespace} {
			s.labelNamespace(name, name != "c")
		}
		s.labelNamespace("going", true, func(o *object) { o.DeletionTimestamp = new(metav1.Now()) })
		s.configure("own", "mirrors:\n"+everyTeam)
		expect(2*time.Second, "a=1 b=1")
		assert.Equal(t, "platform", s.host.get(objectID{configMaps, "a", "shared"}).Annotations["example.com/owner"])

		written := len(*writes)
		s.labelNamespace("c", true)
		expect(time.Second, "a=1 b=1 c=1")
		assert.Len(t, *writes, written+1, "the other namespaces are left alone")
		s.labelNamespace("a", false)
		expect(2*time.Second, "b=1 c=1")

		t.Log("An entry that names a namespace wins there, and that is no problem.")
		s.configure("named", "mirrors: [{namespace: b, "+copyOf("shared", "other", "target: {kind: ConfigMap}, ")+"}]")
		expect(2*time.Second, "b=own c=1")
		assert.NotContains(t, s.host.get(objectID{configMaps, "b", "shared"}).Annotations, "example.com/owner")
		stats, _ := s.leader().Stats()
		assert.Zero(t, stats.MirrorsByReason["NameClash"])
		s.configure("named", "")
		expect(2*time.Second, "b=1 c=1")

		t.Log("While the namespaces are not known, nothing is taken away.")
		s.refuse("list", namespaces, forbiddenError)
		s.disturb("all", "die")
		expect(2*time.Minute, "b=1 c=1")
		assert.Equal(t, 2, strings.Count(s.textOfMirrors(), `"name":"shared","namespace"`))
		assert.Contains(t, must(s.leader().Enter(t.Context())).Incomplete("inputmirrors", store.Select("b", nil, nil))[0],
			"namespaces")
		s.labelNamespace("b", false)
		s.put("shared", map[string]string{"v": "2"})
		s.host.locked(func() { s.host.refuse = nil })
		expect(time.Minute, "c=2")
	})
}

func TestManyNamespacesShareTheirWatches(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		const teams = 300
		s.host.isBoundEverywhere.Store(true)
		s.put("shared", map[string]string{"v": "1"})
		for i := range teams {
			s.labelNamespace(fmt.Sprint("team-", i), true)
		}
		s.wait(time.Second)
		onHost := s.host.openWatches()
		s.configure("own", "mirrors:\n"+everyTeam)
		s.wait(15 * time.Second)
		require.Len(t, s.copies(), teams)
		assert.Equal(t, 1, s.remotes["east"].openWatches())
		assert.Equal(t, onHost+1, s.host.openWatches())

		s.labelNamespace("new", true)
		s.wait(time.Second)
		assert.Contains(t, s.copies(), "new=1")

		t.Log("A new leader finds what the last one has left.")
		s.labelNamespace("team-0", false)
		s.disturb("all", "die")
		s.wait(time.Minute)
		assert.Len(t, s.copies(), teams)
		assert.NotContains(t, s.copies(), "team-0=1")
	})
}
