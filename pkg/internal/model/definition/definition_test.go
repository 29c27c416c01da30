package definition

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func compileText(text string) (*Unit, error) {
	return Compile([]config.File{{Name: "unit.yaml", Content: []byte(text)}}, config.DefaultMaxBytes)
}

func withEntries(extras ...string) string {
	text := "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\nmirrors:\n"
	for i, extra := range extras {
		text += fmt.Sprintf("- {name: m%d, namespace: team, clusters: [elsewhere], %s\n"+
			"   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}}\n", i, extra)
	}
	return text
}

func TestAUnitCompilesWithoutTheUnitThatDeclaresItsClusters(t *testing.T) {
	unit, err := compileText(withEntries(""))
	require.NoError(t, err)
	require.Len(t, unit.Definitions, 1)
	assert.Equal(t, "a", unit.Definitions[0].QueryOn(config.ClusterRef{Name: "elsewhere"}).Name)
	assert.False(t, unit.Blank)

	unit, err = compileText("# off for now\n")
	require.NoError(t, err)
	assert.True(t, unit.Blank)
	_, err = compileText(withEntries("typo: 1,"))
	assert.ErrorContains(t, err, "unit.yaml:4: mirrors[0].typo")
}

func TestDefinitionsShareAViewOnlyIfTheyShowTheSame(t *testing.T) {
	unit, err := compileText(withEntries("", "optional: true, labels: {a: b},",
		"projection: {include: [/data]},", "copyLabels: [a],", "copyAnnotations: [a],", "copyAnnotations: [a],"))
	require.NoError(t, err)
	for i, d := range unit.Definitions {
		for j, earlier := range unit.Definitions[:i] {
			assert.Equal(t, i == 1, d.Viewer.ViewID() == earlier.Viewer.ViewID(), "entries %d and %d", j, i)
			assert.NotEqual(t, d.Digest, earlier.Digest)
		}
	}
}

func TestAViewHoldsExactlyWhatTheDefinitionShows(t *testing.T) {
	keys := []string{"a", "b", "c", "d"}
	valuesIn := func(section string) map[string]string {
		values := map[string]string{}
		for _, key := range keys {
			values[key] = "<" + section + key + ">"
		}
		return values
	}
	text, err := json.Marshal(map[string]map[string]any{
		"metadata": {"name": "a", "labels": valuesIn("label"), "annotations": valuesIn("annotation")},
		"data":     {"values": valuesIn("data")},
	})
	require.NoError(t, err)
	object, err := (&payload.Scanner{MaxBytes: 1 << 20}).Scan(jsontext.NewDecoder(strings.NewReader(string(text))))
	require.NoError(t, err)

	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		entry := &config.Mirror{Projection: &v1alpha1.Projection{Include: []string{"/data"}}}
		shown := map[string]bool{}
		for _, key := range keys {
			if random.IntN(2) == 0 {
				entry.Projection.Exclude = append(entry.Projection.Exclude, "/data/values/"+key)
			} else {
				shown["data"+key] = true
			}
			if random.IntN(2) == 0 {
				entry.CopyLabels, shown["label"+key] = append(entry.CopyLabels, key), true
			}
			if random.IntN(2) == 0 {
				entry.CopyAnnotations, shown["annotation"+key] = append(entry.CopyAnnotations, key), true
			}
			entry.Projection.Require = append(entry.Projection.Require, "/data/values/"+key)
		}
		view := New(entry).Viewer.View(object, nil)
		held := view.Data.Text() + view.Copied.Text()
		for _, section := range []string{"data", "label", "annotation"} {
			for _, key := range keys {
				require.Equal(t, shown[section+key], strings.Contains(held, section+key+`\u003e`), "seed %d", seed)
			}
		}
		require.Len(t, CopiedOf(view).Labels, len(entry.CopyLabels), "seed %d", seed)
	}
}
