package target_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/model/plan"
)

func (w *world) writtenForTenant(members, want string) {
	w.Helper()
	w.grant("east, west", "ConfigMap")
	w.define(members)
	w.expect(long, configMap, want)
}

func TestATenantsTargetGoesWithItsDefinitionOrItsGrant(t *testing.T) {
	for name, change := range map[string]func(w *world){
		"the definition":     func(w *world) { w.input.Tenants = nil; w.replan() },
		"the whole grant":    func(w *world) { w.configure() },
		"the cluster":        func(w *world) { w.grant("west", "ConfigMap") },
		"the kind of target": func(w *world) { w.grant("east, west", "Secret") },
		"the target":         func(w *world) { w.define("target: null") },
	} {
		withEachLeader(t, name, func(w *world) { w.writtenForTenant("", whole) }, change,
			func(w *world) { w.expect(promptly, configMap, gone) })
	}
}

// The target's own cluster is still granted, so only the definition's new names say that it is unwanted.
func TestARefusedDefinitionWithdrawsTheTargetsThatItNoLongerNames(t *testing.T) {
	for want, isOrphan := range map[string]bool{gone: false, whole: true} {
		run(t, fmt.Sprint("orphan=", isOrphan), func(w *world) {
			w.writtenForTenant("", whole)
			w.restart(func() {
				w.missing.IsOrphan = isOrphan
				w.define("clusters: [north], " + renamed)
			})
			outcome := w.plan.OutcomeOf("team", "d")
			require.Equal(w, "NotGranted", outcome.Reason)
			require.Nil(w, outcome.InUse)
			w.expect(promptly, configMap, want)
			w.expect(long, "configmaps/team/new", gone)
			w.expect(0, configMap, want)
		})
	}
}

func TestANewLeaderTakesFromADefinitionThatItCannotReadOnlyWhatIsNotGranted(t *testing.T) {
	for name, c := range map[string]struct {
		granted, want string
		uid           types.UID
	}{
		"all is granted":                 {"east, west", "all=13", ""},
		"one cluster is":                 {"east", "", ""},
		"none is":                        {"north", gone, ""},
		"it is another of the same name": {"east, west", gone, "second"},
	} {
		run(t, name, func(w *world) {
			w.writtenForTenant(merged, "all=13")
			w.restart(func() {
				w.input.Tenants = nil
				w.grant(c.granted, "ConfigMap")
				w.declare(plan.Declaration{UID: c.uid, Invalid: "a mistake"})
			})
			w.expect(promptly, configMap, c.want)
			w.expect(long, configMap, c.want)
		})
	}
	run(t, "the host has not listed the definitions", func(w *world) {
		w.writtenForTenant("", whole)
		w.restart(func() { w.input.Tenants, w.input.TenantsUnknown = nil, true })
		w.expect(long, configMap, whole)
	})
}
