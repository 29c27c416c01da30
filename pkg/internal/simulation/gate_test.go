package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/internal/model/gate"
)

// This file tests gates on entries that the model does not know.

func (s *simulation) gatePasses(selector string) bool {
	return s.askGate(s.lastLeader, "platform", selector).Verdict(gate.Minimum{}) == gate.Passed
}

func TestAGateDoesNotTakeTheLastLeadersWord(t *testing.T) {
	for _, clusters := range []string{"east", "east,west"} {
		withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
			s.take("entry p1 clusters=" + clusters)
			s.wait(2 * time.Second)
			assert.True(t, s.gatePasses("!none"))
			s.remotes["east"].setFault(frozen)
			s.disturb("leader", "resigns")
			s.wait(6 * time.Second)
			assert.True(t, s.mirrorNamed("p1-m").says("Synced"))
			assert.False(t, s.gatePasses("!none"), clusters)
		})
	}
}

func TestAGateCountsAClusterWhoseSourcesMightBePicked(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		on := func(cluster string) string {
			return "name: " + cluster + ".$(name), clusters: [" + cluster + "], copyLabels: [shared], labels: {on: " + cluster +
				"}, sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, selector: {}}"
		}
		s.remotes["west"].setFault(down)
		s.configureEntries(on("east"), on("west"))
		s.wait(faultNotice)
		assert.False(t, s.gatePasses("shared=true"))
		assert.True(t, s.gatePasses("shared=true,on=east"))
	})
}

func TestADiscoveryGapBlocksOnlyTheGatesThatItCouldMislead(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		s.refuse("list", secrets, forbiddenError)
		s.configure("found", "clusterDiscovery: [{format: Kubeconfig, namespaces: [fleet], selector: {matchLabels: {a: b}}}]")
		s.configureEntries(copyOf("listed", "a", "labels: {app: web, listed: 'true'}, "),
			"name: found.$(cluster), labels: {app: web}, clusterSelector: {matchLabels: {found: 'true'}}, "+
				"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}")
		s.wait(recovery)
		assert.False(t, s.gatePasses("app=web"))
		assert.True(t, s.gatePasses("listed=true"))
	})
}
