package status

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
)

func TestASearchNamesTheClustersWithoutLiveData(t *testing.T) {
	const missesWest = v1alpha1.WarningIncomplete + "the search has no live data from cluster west"
	const byImage = "status.fields.image=2"
	x := newTerm(t, web)
	x.faults["west"] = down
	assert.Equal(t, missesWest, x.warningsOf("team", "", byImage))
	assert.Equal(t, missesWest, x.warningsOf("team", v1alpha1.LabelHealthy+"=false", ""))
	assert.Empty(t, x.warningsOf("team", "region=eu", byImage))
	assert.Empty(t, x.warningsOf("team", "app=web", ""), "that is no search")

	clear(x.faults)
	for verdict, want := range map[mirror.Verdict]string{
		{Cluster: "west", Reason: v1alpha1.ReasonExpressionFailed}:             missesWest,
		{Cluster: "west", Reason: v1alpha1.ReasonSourceNotFound, Absent: true}: "",
		{Cluster: "west", Reason: v1alpha1.ReasonFieldMissing}:                 "",
		{Reason: v1alpha1.ReasonLimitExceeded}: v1alpha1.WarningIncomplete +
			"the search has no live data from the entry team/web.$(cluster)",
	} {
		x.status.Counted(x.groupOf("web.west"), verdict, 1)
		assert.Equal(t, want, x.warningsOf("team", "", byImage))
		x.status.Counted(x.groupOf("web.west"), verdict, -1)
	}
}

func TestASearchNamesThePathsThatNoEntryHas(t *testing.T) {
	const entry = "{name: m, namespace: team, clusters: [east], " + named + ", %s}"
	const projected = "projection: {include: [/spec/ports/0/name, /data/a~1b]}"
	for members, paths := range map[string]map[string]bool{
		"fields: {image: object.kind}": {
			"fields.image": true, "fields.image.tag": true, "fields.images": false, "data.x": true,
		},
		projected: {
			"data.spec.ports.name": true, "data.spec": true, "data.data.a/b": true, "data.metadata.name": true,
			"data.spec.port": false, "data.metadata.labels.app": false,
		},
		"merge: AllClusters, " + projected: {
			"data.items.cluster": true, "data.items.object.spec": true, "data.items.object.status": false, "data.spec": false,
		},
	} {
		x := newTerm(t, fmt.Sprintf(entry, members))
		for path, isKnown := range paths {
			want := `no entry here has "status.` + path + `"`
			if isKnown {
				want = ""
			}
			assert.Equal(t, want, x.warningsOf("team", "", "status."+path+"=x"), "%s with %s", path, members)
		}
	}
}
