package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

const stepsPerHistory = 14

// generator draws steps. It favours the subjects that it has used, since faults sit where two things meet.
type generator struct {
	*rand.Rand
	slots []string
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) cluster() string { return g.pick("east", "east", "east", "west", "west", "north") }
func (g *generator) source() string  { return g.pick("a", "a", "b") }
func (g *generator) slot() string    { return g.pick(g.slots...) }

// entryChoices has the settings that are drawn from, each as often as it should come.
var entryChoices = [][]string{
	{"source=a", "source=a", "source=b", "source=any", "source=any", "source=shared"},
	{"clusters=east", "clusters=west", "clusters=east,west", "clusters=west,east", "clusters=east,north,west",
		"clusters=all", "clusters=prod"},
	{"merge=no", "merge=no", "merge=AllClusters", "merge=AvailableClusters"},
	{"target=ConfigMap", "target=ConfigMap", "target=ConfigMap", "target=Secret", "target=Secret", "target=no"},
	{"hideTwo=no", "hideTwo=no", "hideTwo"},
}

var rareChoices = []string{
	"perCluster", "perSource", "requireTwo", "filter", "filter", "fromFields", "optional", "fallback", "health", "health",
	"health", "retain", "bySelector", "bySelector", "bySelector",
}

func (g *generator) newEntry(slot string) string {
	words := []string{"entry", slot}
	for _, choices := range entryChoices {
		words = append(words, g.pick(choices...))
	}
	for _, choice := range rareChoices {
		if g.IntN(6) == 0 {
			words = append(words, choice)
		}
	}
	return strings.Join(words, " ")
}

func (g *generator) edit() string {
	switch g.IntN(8) {
	case 0, 1:
		return "hideTwo"
	case 2, 3:
		return g.pick(entryChoices[g.IntN(len(entryChoices))]...)
	case 4:
		return g.pick(entryChoices[1]...)
	case 5:
		return g.pick(rareChoices...) + g.pick("", "", "=no")
	default:
		return g.pick("name=n", "name=m", "targetName=u", "targetName=t", "broken", "type=example.com/x", "type=no")
	}
}

func (g *generator) step() string {
	switch n := g.IntN(100); {
	case n < 2:
		return fmt.Sprintf("agent %s %s", g.cluster(), g.pick("replica", "copy", "copy"))
	case n < 12:
		return fmt.Sprintf("put %s %s %s", g.cluster(), g.source(),
			g.pick("", "", "", "shared=no", "export=no", "export=unset", "unhealthy", "unhealthy", "lacksTwo"))
	case n < 22:
		return fmt.Sprintf("delete %s %s", g.cluster(), g.source())
	case n < 36:
		return fmt.Sprintf("cluster %s fault=%s", g.cluster(), faults[g.IntN(len(faults))])
	case n < 41:
		return fmt.Sprintf("cluster %s fault=ok", g.cluster())
	case n < 50:
		return fmt.Sprintf("cluster %s %s", g.cluster(),
			g.pick("declared=no", "declared=no", "declared", "declared", "prod=no", "prod", "open=no", "open"))
	case n < 53:
		return "unselect " + g.slot()
	case n < 66:
		return strings.TrimSpace(fmt.Sprintf("entry %s %s %s", g.slot(), g.edit(), g.pick("", "", "", g.edit())))
	case n < 69:
		return "remove " + g.slot()
	case n < 76:
		return "grant team " + g.pick("exists=no", "exists", "labelled=no", "labelled", "targets=no", "targets", "tight",
			"tight", "tight=no", "clusters=east", "clusters=west", "clusters=east,west", "clusters=all", "clusters=open")
	case n < 91:
		return g.pick("leader resigns", "leader resigns", "leader crashes", "leader dies", "leader dies", "all die",
			"all die", "follower cut", "follower cut", "follower cut", "follower joined", "follower dies")
	case n < 97:
		return g.pick("watch", "page", "replay") + " " + g.pick(slices.Sorted(maps.Keys(selectors))...)
	default:
		return g.pick("tamper "+g.slot()+" delete", "tamper "+g.slot()+" freeze", "adopt "+g.slot())
	}
}

// historyOf returns the steps of a seed.
func historyOf(seed int) (steps []string) {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	for _, slot := range g.Perm(len(slotNames))[:2] {
		g.slots = append(g.slots, slotNames[slot])
		steps = append(steps, g.newEntry(slotNames[slot]))
	}
	steps = append(steps, "watch "+g.pick(slices.Sorted(maps.Keys(selectors))...), "wait 2s")
	for range stepsPerHistory {
		steps = append(steps, strings.TrimSpace(g.step()))
		if pause := g.pick("", "", "250ms", "1s", "2500ms", "4s", "6s", "16s"); pause != "" {
			steps = append(steps, "wait "+pause)
		}
	}
	return append(steps, "wait 6s", "wait 24s")
}
