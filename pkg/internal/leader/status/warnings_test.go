package status

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

const inputMirrors, mirrorClusters = v1alpha1.ResourceInputMirrors, v1alpha1.ResourceMirrorClusters

func (x *term) warningsOf(namespace, byLabel, byField string) string {
	return strings.Join(x.status.Incomplete(inputMirrors, x.selection(namespace, byLabel, byField)), "; ")
}

func TestAClusterThatHasNeverAnsweredMayHaveMirrors(t *testing.T) {
	x := newTerm(t, web, many)
	x.answer("east")
	const cause = "nothing has been read yet from cluster west"
	assert.Equal(t, v1alpha1.WarningIncomplete+cause, x.warningsOf("team", "", ""))
	assert.Equal(t, v1alpha1.WarningIncomplete+cause, x.warningsOf("", "", ""))
	assert.Empty(t, x.warningsOf("other", "", ""))
	assert.Equal(t, cause, x.status.Unknown(inputMirrors, "team", "many.west.a"))
	assert.Empty(t, x.status.Unknown(inputMirrors, "team", "many.east.a"))
	x.answer("west")
	assert.Empty(t, x.warningsOf("team", "", ""))
}

func TestATenantsSilentClusterWarnsOnlyItsNamespace(t *testing.T) {
	x := newTerm(t)
	x.define("name: $(name), clusters: [east], "+selected, "")
	assert.Contains(t, x.warningsOf("team", "", ""), "cluster east")
	assert.Empty(t, x.warningsOf("", "", ""))
	x.input.Tenants = nil
	x.replan()
	assert.Empty(t, x.warningsOf("team", "", ""))
}

func TestAGapInDiscoveryMayHideClustersAndTheirMirrors(t *testing.T) {
	x := newTerm(t, web)
	x.loseDiscovery()
	assert.Equal(t, v1alpha1.WarningIncomplete+discoveryGap, x.warningsOf("team", "", ""))
	assert.Equal(t, []string{v1alpha1.WarningIncomplete + discoveryGap},
		x.status.Incomplete(mirrorClusters, store.Selection{}))
	assert.Equal(t, discoveryGap, x.status.Unknown(inputMirrors, "team", "web.north"))
	assert.Empty(t, x.status.Unknown(inputMirrors, "team", "db.north"))
	assert.Equal(t, discoveryGap, x.status.Unknown(mirrorClusters, "", "north.fleet"))
	assert.Empty(t, x.status.Unknown(mirrorClusters, "", "north.elsewhere"))
}

func TestAListWarnsOfAnUnmatchedEntryAndOfAFailingFilter(t *testing.T) {
	x := newTerm(t, strings.Replace(web, "clusterSelector: {}", "clusterSelector: {matchLabels: {no1: x}}", 1))
	assert.Equal(t, "no cluster matches the entry team/web.$(cluster)", x.warningsOf("team", "", ""))
	assert.Empty(t, x.warningsOf("other", "", ""))

	x = newTerm(t, many)
	x.answer("east", "west")
	failure := mirror.Verdict{Cluster: "east", Reason: v1alpha1.ReasonExpressionFailed, Undecided: true, Unlisted: true}
	x.status.Counted(x.groupOf("many.east.a"), failure, 1)
	assert.Contains(t, x.warningsOf("team", "", ""), "a filter fails on some source of the entry team/many.")
	x.status.Counted(x.groupOf("many.east.a"), failure, -1)
	assert.Empty(t, x.warningsOf("team", "", ""))
}

func TestARejectionWarnsOnlyTheReadsOfItsMirrors(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(x *term)
		warning    string
		namespaces []string
	}{
		"a unit": {
			func(x *term) {
				x.input.Units = []plan.Unit{x.unit("u", "{name: d, namespace: team, clusters: [east], "+named+"}")}
				x.reject()
			}, "the latest version of u was rejected, so the last good one applies", nil,
		},
		"a definition": {
			func(x *term) { x.define("clusters: [east], "+named, "a secret cause") },
			"the latest version of MirrorDefinition team/d was rejected, so the last good one applies", []string{"team"},
		},
		"an orphan": {
			func(x *term) {
				x.status.Orphaned("team/d", true)
				x.status.Orphaned("other/d", true)
				x.status.Orphaned("other/d", false)
			}, "some mirrors are not updated, because their configuration was rejected", []string{"team"},
		},
	} {
		x := newTerm(t)
		assert.Equal(t, []string{}, x.status.WarnedNamespaces(), "nil would stand for any")
		c.change(x)
		assert.Equal(t, c.namespaces, x.status.WarnedNamespaces(), name)
		for key, want := range map[string]string{
			"/": c.warning, "team/": c.warning, "team/d": c.warning, "team/e": "", "other/": "",
		} {
			namespace, mirrorName, _ := strings.Cut(key, "/")
			assert.Equal(t, want, x.status.Misconfigured(inputMirrors, namespace, mirrorName), "%s: %s", name, key)
		}
		assert.Empty(t, x.status.Misconfigured(mirrorClusters, "", ""), name)
	}
}

func TestAWithheldMirrorIsNotKnownToBeAbsent(t *testing.T) {
	x := newTerm(t)
	for _, cause := range []string{"it is down", ""} {
		x.status.Withheld("team/m", cause)
		assert.Equal(t, cause, x.status.Unknown(inputMirrors, "team", "m"))
		assert.Equal(t, cause, x.status.Unavailable("team", "m"))
	}
}
