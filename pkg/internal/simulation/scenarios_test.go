package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
)

// This file has histories that are written by hand. The promises are checked in them too, and leave room for several
// outcomes. These name the one that is wanted.

// scenarios has steps, and between them "expect NAME OUTCOME". For a target the outcome is its tokens, or "gone".
// For a mirror it is the reasons of Synced and TargetWritten, or "gone". In the first world, east's sources a and b
// are versions 1 and 2, north's 3 and 4, and west's 5 and 6.
var scenarios = map[string]string{
	"a cluster that answers 404 is unreachable": `
		entry p1; entry p2 clusters=east,west merge=AllClusters optional health; wait 1s
		cluster east fault=404; wait 60s
		expect p1-m ClusterUnreachable Written; expect p1-t @1+ @1; expect p2-t @1+ @1 @5+ @5`,
	"a kind is absent after a grace period": `
		entry p1; entry p2 source=any; wait 1s; cluster east fault=no-kind; wait 9s
		expect p1-m KindNotServed Written; expect p1-t @1+ @1; expect p2-t.a @1+ @1
		wait 11s; expect p1-m KindNotServed SourceNotFound; expect p1-t gone; expect p2-m.a gone; expect p2-t.a gone`,
	"another fault starts the wait for a kind again": `
		entry p1; wait 1s; cluster east fault=no-kind; wait 2s; cluster east fault=503; wait 20s
		cluster east fault=no-kind; wait 9s; expect p1-t @1+ @1; wait 30s; expect p1-t gone`,
	"a source that is deleted and created touches no target": `
		entry p1 clusters=east,west; entry p2 source=any; entry t1 clusters=all merge=AllClusters; wait 1s
		delete east a; wait 9s
		expect p1-m Synced Pending; expect p1-t @1+ @1; expect p2-t.a @1+ @1; expect t1-t @1+ @1 @3+ @3 @5+ @5
		put east a; wait 250ms; expect p1-t @7+ @7; expect p2-t.a @7+ @7
		delete east a; wait 11s; expect p1-t @5+ @5; expect p2-t.a gone; expect t1-t @3+ @3 @5+ @5`,
	"a cluster that leaves and comes back touches no target": `
		entry p1 clusters=all; entry t1 clusters=east; entry t2 clusters=all merge=AllClusters hideTwo; wait 1s
		cluster east declared=no; wait 9s
		expect p1-m.east gone; expect p1-t.east @1+ @1; expect t1-t @1+ @1; expect t2-t @1 @3 @5
		cluster east declared; wait 3s; cluster east declared=no; wait 9s; expect t1-t @1+ @1
		wait 2s; expect p1-t.east gone; expect t1-t gone; expect t2-t @3 @5`,
	"a target is held for one period from the first loss": `
		entry p1 clusters=all merge=AllClusters hideTwo; wait 1s
		delete east a; wait 6s; delete west a; wait 5s; expect p1-t @3`,
	"a new leader starts the wait again": `
		entry p1 source=any; wait 2s; delete east a; wait 8s; leader resigns; wait 9s; expect p1-t.a @1+ @1
		wait 3s; expect p1-t.a gone`,
	"a merge without a source is retained or deleted, and never emptied": `
		entry p1 merge=AllClusters retain; entry p2 merge=AllClusters; entry t1 merge=AllClusters optional; wait 1s
		delete east a; wait 12s; expect p1-m Synced SourceNotFound; expect p1-t @1+ @1; expect p2-t gone; expect t1-t`,
	"a withdrawal that is taken back does not begin the wait for a loss again": `
		entry t1; wait 2s; cluster east declared=no; wait 7s; grant team targets=no; wait 250ms; grant team targets; wait 6s
		expect t1-t gone`,
	"a loss right after another has been followed has its own wait": `
		entry p1 clusters=all merge=AllClusters hideTwo; wait 1s; delete east a; wait 10s; delete west a; wait 5s
		expect p1-t @3 @5`,
	"a fallback is not synced on the last leader's word once its own cluster fails": `
		delete east a; entry p1 clusters=east,west; wait 2s; cluster east fault=frozen; leader resigns
		cluster west fault=503; wait 7s; expect p1-m Pending Written`,
	"a withdrawal reaches the renamed target of a definition that is over the quota": `
		entry t1 source=shared; entry t2; wait 2s; grant team tight; wait 2s; entry t2 hideTwo targetName=u; wait 3s`,
	"a refused edit that no leader saw accepted withdraws the targets that it renames": `
		entry t2 source=any clusters=prod merge=no target=Secret hideTwo=no fallback health; all die; wait 1s
		entry t2 hideTwo clusters=west; wait 2500ms; grant team clusters=east; wait 6s; grant team clusters=all
		grant team clusters=east; wait 16s`,
	"an invalid definition's target is emptied when one of its clusters is withdrawn": `
		entry t1 clusters=all merge=AvailableClusters; wait 6s; entry t1 broken; all die; grant team clusters=west
		wait 16s; expect t1-t`,
	"a target that the server has deleted is not restored from last known data": `
		delete east a; delete east b; entry p1 source=shared merge=AllClusters; wait 2500ms; entry p1 source=b; wait 250ms
		cluster east fault=404; wait 6s; expect p1-t gone`,
	"an old copy does not know which cluster a mirror is from": `
		entry t1 source=any clusters=west,east; wait 6s; follower cut; cluster east fault=frozen; delete west a
		leader resigns; wait 4s; cluster east fault=ok`,
	"a retained target whose source is gone is left as it is": `
		entry p1 retain; wait 1s; delete east a; wait 12s; entry p1 hideTwo; wait 3s; cluster east fault=down; wait 6s
		expect p1-t @1+ @1`,
	"an old copy does not go back": `
		entry p1 clusters=east,west merge=AllClusters hideTwo; wait 2s; follower cut; put east a; wait 2s
		cluster east fault=down; leader dies; wait 15s; put west a; wait 1s
		expect p1-m ClusterUnreachable Pending; expect p1-t @5 @7`,
	"a current copy goes on through an outage": `
		entry p1 clusters=east,west merge=AllClusters hideTwo; wait 2s; cluster east fault=down; wait 5s
		leader dies; put west a; wait 9s; expect p1-m ClusterUnreachable Written; expect p1-t @1 @7`,
	"a withdrawal does not wait for another cluster": `
		entry t1 clusters=all merge=AvailableClusters hideTwo; wait 1s; cluster east fault=403; wait 16s
		expect t1-t @1 @3 @5; cluster west open=no; wait 2s; expect t1-t; cluster east fault=ok; wait 9s; expect t1-t @1 @3`,
	"a withdrawal does not wait for the grace period": `
		entry p1 source=any; entry t1 clusters=all; wait 1s; delete east a; cluster west declared=no; wait 1s
		entry p1 hideTwo; grant team clusters=east; wait 2s; expect p1-t.a @1; expect t1-t.west gone`,
	"a withdrawal reaches a target that waits for its successor": `
		entry p1; wait 1s; cluster east fault=down; wait 4s; entry p1 targetName=u hideTwo; wait 2s; expect p1-t @1
		cluster east fault=ok; wait 10s; expect p1-t gone; expect p1-u @1`,
	"a definition over the quota keeps its target after an invalid edit": `
		entry t1 source=any clusters=west,east; entry t2; wait 2s; entry t2 broken; grant team tight; wait 15s
		expect t2-m gone; expect t2-t @1+ @1`,
	"a removed entry that only an old copy has goes once no unit is rejected": `
		entry p2; entry p1 broken; follower dies; wait 16s; follower cut; remove p2; wait 6s; leader resigns; wait 7s
		remove p1; entry p1; wait 3s; expect p2-m gone; wait 11s; expect p2-t gone`,
	"a withdrawal holds over the quota": `
		grant team tight clusters=east,west; entry t1 clusters=all; wait 1s
		grant team clusters=all; wait 1s; entry t1 hideTwo; wait 2s; expect t1-t.east @1
		grant team clusters=east,north; wait 2s; expect t1-t.west gone`,
	"a withdrawal is finished by the next leader, beside a rejected unit": `
		entry p1; entry t1; wait 2s; entry p2 broken; remove p1; grant team exists=no; wait 250ms; all die; wait 14s
		expect p1-t gone; expect t1-t gone`,
	"a narrower selector hides what it cannot vouch for": `
		entry p1 source=any; wait 1s; cluster east fault=down; wait 4s; entry p1 source=shared; wait 2s; expect p1-t.a`,
	"a wider selector hides nothing": `
		entry p1 source=shared; wait 1s; cluster east fault=down; wait 4s; entry p1 source=any; wait 3s
		expect p1-m.a ClusterUnreachable Written; expect p1-t.a @1+ @1`,
	"a target that cannot lose a key is made again": `
		entry p1 retain; wait 1s; tamper p1 freeze; entry p1 hideTwo; wait 2s; expect p1-t @1`,
	"a failing filter keeps a mirror and makes none": `
		put east b export=unset; entry p1 source=any filter; entry p2 source=any filter merge=AllClusters perSource; wait 1s
		put east a export=unset; wait 15s
		expect p1-m.a ExpressionFailed Written; expect p1-m.b gone; expect p2-m.b gone; expect p1-t.a @1+ @1`,
	"a target is not written while a required key is missing": `
		entry p1 requireTwo; entry p2 requireTwo merge=AllClusters; wait 1s; put east a lacksTwo; wait 15s
		expect p1-m FieldMissing Pending; expect p1-t @1+ @1; expect p2-m Synced Pending; expect p2-t @1+ @1`,
}

func TestScenarios(t *testing.T) {
	for name, text := range scenarios {
		t.Run(name, func(t *testing.T) {
			inFirstWorld(t, func(t *testing.T, s *simulation) {
				s.start()
				s.play(t, text)
			})
		})
	}
}

func (s *simulation) play(t *testing.T, text string) {
	for step := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' }) {
		if words := strings.Fields(step); words[0] == "expect" {
			assert.Equal(t, strings.Join(words[2:], " "), s.outcomeOf(words[1]), "%s at %v", words[1], s.now.real)
		} else {
			s.run(step)
		}
		s.locked(func() { require.Nil(t, s.violation) })
	}
}

func (s *simulation) outcomeOf(name string) string {
	var words []string
	if p := placeOf("", name); slices.Contains([]string{"m", "n"}, p.name) {
		m := s.last.mirrors[p]
		if m == nil {
			return "gone"
		}
		for _, condition := range []string{"Synced", "TargetWritten"} {
			words = append(words, meta.FindStatusCondition(m.Status.Conditions, condition).Reason)
		}
		return strings.Join(words, " ")
	}
	o := s.targetsOnHost()[placeOf("ConfigMap", name)]
	if o == nil {
		return "gone"
	}
	for _, value := range o.tokens() {
		words = append(words, strings.TrimSuffix(value.String(), ";"))
	}
	return strings.Join(words, " ")
}

func TestAFailingFilterShowsWithoutTheSourcesName(t *testing.T) {
	inFirstWorld(t, func(t *testing.T, s *simulation) {
		s.start()
		s.play(t, "put east b export=unset; entry p1 source=any filter; wait 1s")
		assert.Equal(t,
			[]string{`299 - "mirrors may be missing, because a filter fails on some source of the entry platform/p1-m.$(name)"`},
			s.lastLeader.list(s.ctx, "all", nil).warnings)
		stats, _ := s.lastLeader.Stats()
		assert.Zero(t, stats.MirrorsByReason["ExpressionFailed"])

		s.play(t, "put east b export=no; wait 1s")
		assert.Empty(t, s.lastLeader.list(s.ctx, "all", nil).warnings)
	})
}
