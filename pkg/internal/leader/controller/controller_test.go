package controller

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

const mirrors = v1alpha1.ResourceInputMirrors

func TestANamedEntryTakesANameFromATemplateAndGivesItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		template := unit("template", entry("$(name)", "", "east"))
		w := newWorld(t, template)
		w.set("east", "a", "east")
		w.set("west", "b", "west")
		w.configure(template, unit("named", entry("a", "b", "west")))
		assert.Equal(t, map[string]string{"a": "Synced west"}, w.shown())
		assert.Equal(t, 1, w.status.Stats().MirrorsByReason[v1alpha1.ReasonNameClash])
		w.set("east", "a", "edited")
		assert.Equal(t, map[string]string{"a": "Synced west"}, w.shown())
		w.configure(template)
		assert.Equal(t, map[string]string{"a": "Synced edited"}, w.shown())
	})
}

func TestANewLeaderKeepsTheMirrorsOfAUnitThatItCannotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good, typo := unit("good", entry("good", "a", "east")), unit("typo", entry("t-$(name)", "", "east"))
		w := newWorld(t, good, typo)
		w.set("east", "a", "1")
		w.stop()
		unknown := plan.Unit{Name: "typo", Rejected: true, Unknown: true}
		rival := unit("rival", entry("t-a", "a", "west"))
		w.configure(good, unknown, rival)
		w.start()
		w.set("east", "a", "2")
		assert.Equal(t, map[string]string{"good": "Synced 2", "t-a": "DefinitionInvalid 1"}, w.shown())
		assert.Empty(t, w.status.Misconfigured(mirrors, "team", "good"))
		assert.Empty(t, w.status.Misconfigured(mirrors, "other", ""))
		assert.NotEmpty(t, w.status.Misconfigured(mirrors, "team", ""))

		w.configure(unknown)
		assert.Equal(t, map[string]string{"t-a": "DefinitionInvalid 1"}, w.shown(), "the other units go on")
		w.configure(typo)
		assert.Equal(t, map[string]string{"t-a": "Synced 2"}, w.shown())
		assert.Empty(t, w.status.Misconfigured(mirrors, "", ""))
	})
}

func TestASelectorsMirrorsOutliveAFailoverDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, unit("u", entry("$(name)", "", "east")))
		w.set("east", "a", "1")
		w.stop()
		w.states["east"] = down(false)
		w.start()
		assert.Equal(t, map[string]string{"a": "ClusterUnreachable 1"}, w.shown())
		assert.Contains(t, w.status.Unknown(mirrors, "team", "b"), "cluster east")

		w.locked(func() { delete(w.values["east"], "a") })
		w.setState("east", source.State{APIVersion: "v1"})
		assert.Empty(t, w.shown())
		assert.Empty(t, w.status.Unknown(mirrors, "team", "b"))
	})
}

func TestDataGoesWhenADenialHasLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, unit("u", entry("a", "a", "east")))
		w.set("east", "a", "1")
		w.setState("east", source.State{
			Fault: source.Fault{Reason: v1alpha1.ReasonForbidden}, APIVersion: "v1", DeniedSince: time.Now(),
		})
		time.Sleep(denialGrace - time.Second)
		assert.Equal(t, map[string]string{"a": "Forbidden 1"}, w.shown())
		withData := w.mirrors.Version()
		time.Sleep(time.Second)
		assert.Equal(t, map[string]string{"a": "Forbidden "}, w.shown())
		_, err := w.mirrors.At(withData, "team")
		assert.Error(t, err)
	})
}

func TestAControllerThatCannotWorkIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, unit("u", entry("a", "a", "east")))
		time.Sleep(2 * stuckAfter)
		require.False(t, w.controller.Stuck(), "an idle one is not")

		blocked := make(chan struct{})
		w.controller.locked(func() {
			w.locked(func() { w.onObserve = func() { <-blocked } })
			w.controller.queue.push("team/a")
		})
		time.Sleep(stuckAfter + 2*heartbeatInterval)
		assert.True(t, w.controller.Stuck())
		close(blocked)
		synctest.Wait()
		assert.False(t, w.controller.Stuck())
	})
}

func TestAnEditGetsThroughInTheMiddleOfALargeReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		small := unit("small", entry("a", "a", "west"))
		w := newWorld(t, small)
		var many []config.Mirror
		for i := range 5000 {
			many = append(many, entry(fmt.Sprint("m", i), "x", "east"))
		}
		var groupsAtEdit atomic.Int64
		query := small.Accepted.Definitions[0].QueryOn(config.ClusterRef{Name: "west"})
		begun, editing := make(chan struct{}), make(chan struct{})
		awaitEditor := sync.OnceFunc(func() { // On a busy machine the reload could end before the editor has run at all.
			close(begun)
			<-editing
		})
		w.locked(func() {
			w.onObserve = func() {
				if w.mirrors.Get("team/a").Data().IsZero() {
					groupsAtEdit.Store(int64(len(w.controller.groups)))
				}
				awaitEditor()
			}
		})
		w.configure(small, unit("large", many...))
		<-begun
		w.locked(func() { w.values["west"]["a"] = "edited" })
		close(editing)
		w.controller.QueryChanged("west", query, []types.NamespacedName{inApps("a")}, false)
		assert.Len(t, w.shown(), len(many)+1)
		assert.Less(t, int(groupsAtEdit.Load()), len(many))
	})
}

// expected returns what the entries show when every cluster is live.
func (w *world) expected(entries []config.Mirror) map[string]string {
	want := map[string]string{}
	for _, named := range []bool{false, true} {
		for _, e := range entries {
			if named != (e.SourceResource.Name != "") {
				continue
			}
			if named {
				want[e.Name] = "SourceNotFound "
			}
			for _, ref := range slices.Backward(e.Clusters) {
				for name, value := range w.values[ref.Name] {
					if !named {
						want[name] = "Synced " + value
					} else if name == e.SourceResource.Name {
						want[e.Name] = "Synced " + value
					}
				}
			}
		}
	}
	return want
}

func TestTheMirrorsConvergeAfterAnyEditsReloadsOutagesAndFailovers(t *testing.T) {
	names, clusters := []string{"a", "b", "c"}, []string{"east", "west"}
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t, unit("u"))
			var entries []config.Mirror
			for i := range 40 {
				cluster := clusters[random.IntN(2)]
				switch random.IntN(8) {
				case 0, 1:
					entries = nil
					for _, name := range append(names, "$(name)") {
						sourceName := map[bool]string{true: names[random.IntN(3)]}[name != "$(name)"]
						lookup := [][]string{nil, clusters, {cluster}}[random.IntN(3)]
						if lookup != nil {
							entries = append(entries, entry(name, sourceName, lookup...))
						}
					}
					w.configure(unit("u", entries...))
				case 2:
					w.setState(cluster, down(true))
					w.setState(cluster, source.State{APIVersion: "v1"})
				case 3:
					w.shown()
					before := w.mirrors.Get("team/a")
					w.stop()
					w.startAs = []Start{Takeover, Handover}[random.IntN(2)]
					w.start()
					require.Same(t, before, w.mirrors.Get("team/a"), "seed %d: a failover changed a mirror", seed)
				default:
					w.set(cluster, names[random.IntN(3)], []string{"", fmt.Sprint(cluster, i)}[random.IntN(2)])
				}
				if random.IntN(3) == 0 {
					require.Equal(t, w.expected(entries), w.shown(), "seed %d", seed)
					w.requireSettled()
				}
			}
			w.configure(unit("u"))
			require.Empty(t, w.shown(), "seed %d", seed)
			require.Equal(t, newIndex(), w.controller.index, "seed %d", seed)
			require.Equal(t, map[string]int{v1alpha1.ReasonDefinitionInvalid: 0}, w.status.Stats().MirrorsByReason)
		})
	}
}

func TestAHandoverServesBeforeItIsDoneButNeverAnOldDefinition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const many = 6000
		bulk := unit("bulk", entry("m-$(name)", "", "east"))
		w := newWorld(t, bulk, unit("u", entry("z-removed", "a", "west"), entry("z-changed", "a", "west")))
		w.set("west", "a", "old")
		w.set("west", "b", "new")
		for i := range many {
			w.set("east", fmt.Sprint(i), "1")
		}
		w.stop()
		w.configure(bulk, unit("u", entry("z-changed", "b", "west"), entry("z-added", "b", "west")))
		w.startAs = Handover
		// The Controller is held up halfway, so it opens early or never.
		var observed atomic.Int64
		goOn := make(chan struct{})
		w.locked(func() {
			w.onObserve = func() {
				if observed.Add(1) == many {
					<-goOn
				}
			}
		})
		w.start()
		assert.Nil(t, w.mirrors.Get("team/z-removed"))
		assert.Equal(t, `"new"`, w.mirrors.Get("team/z-changed").Data().Text())
		assert.Equal(t, `"new"`, w.mirrors.Get("team/z-added").Data().Text())
		close(goOn)
		assert.Len(t, w.shown(), many+2)
	})
}

func TestALargeHandoverServesWithNoAnswerAndThenChecksEveryMirror(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const many = 3 * queuingSliceSize
		bulk := unit("bulk", entry("m-$(name)", "", "east"))
		w := newWorld(t, bulk, unit("u", entry("z-removed", "a", "west")))
		for i := range many {
			w.set("east", fmt.Sprint(i), "1")
		}
		w.stop()
		w.configure(bulk)
		w.startAs, w.states["east"] = LargeHandover, down(false)
		began := time.Now()
		w.start()
		assert.Zero(t, time.Since(began))
		assert.Nil(t, w.mirrors.Get("team/z-removed"))
		shown := slices.Collect(maps.Values(w.shown()))
		assert.Equal(t, slices.Repeat([]string{v1alpha1.ReasonClusterUnreachable + " 1"}, many), shown)
	})
}

func TestARecordedMirrorIsListedUntilItsClusterAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, unit("u", entry("$(name)", "", "east")))
		w.set("east", "a", "1")
		stored := w.mirrors.Get("team/a")
		template := &mirror.Template{
			Digest: stored.Label(v1alpha1.LabelDefinition), Spec: store.Decode[v1alpha1.InputMirror](stored).Spec,
		}
		w.stop()
		w.mirrors, w.states["east"] = store.New(0), down(false)
		w.records = map[string]mirror.Record{
			"team/a": {Template: template, Source: inApps("a")}, "team/gone": {Template: template, Source: inApps("gone")},
			"other/undefined": {Template: template, Source: inApps("undefined")},
		}
		w.start()
		assert.Equal(t, map[string]string{"a": "ClusterUnreachable ", "gone": "ClusterUnreachable "}, w.shown())
		w.setState("east", source.State{APIVersion: "v1"})
		assert.Equal(t, map[string]string{"a": "Synced 1"}, w.shown())
	})
}

func TestARecordedMirrorOutlastsTheRefusalOfAnotherCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataOnly := entry("a", "a", "east", "west")
		dataOnly.DataOnly = true
		w := newWorld(t, unit("u", dataOnly))
		w.stop()
		refused := source.State{Fault: source.Fault{Reason: v1alpha1.ReasonForbidden}, DeniedSince: time.Now()}
		w.states["east"], w.states["west"] = down(false), refused
		w.records = map[string]mirror.Record{"team/a": {Template: &mirror.Template{}, Source: inApps("a")}}
		w.start()
		time.Sleep(2 * denialGrace)
		assert.Equal(t, map[string]string{"a": "ClusterUnreachable "}, w.shown())
		w.setState("east", refused)
		assert.Empty(t, w.shown())
	})
}
