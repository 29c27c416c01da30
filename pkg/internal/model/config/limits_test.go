//go:build !race

// The race detector empties the pools of package regexp, which multiplies the allocations that these tests count.

package config

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// allocatedMiB counts all that run allocates, garbage included.
func allocatedMiB(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int((after.TotalAlloc - before.TotalAlloc) >> 20)
}

func TestCostlyTextIsRefusedCheaply(t *testing.T) {
	const (
		mirrors  = header + east + "mirrors:\n"
		entry    = "name: a, namespace: team, clusters: [east], " + source
		selected = "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, selector: {}}"
		more     = "there are more errors"
	)
	repeat := strings.Repeat
	long := repeat("x", 200_000)
	with := func(fields string) string { return withEntries(entry + ", " + fields) }
	aliased := func(fields string, count int) string {
		return mirrors + "- &e {" + fields + "}\n" + numbered(count, "- {<<: *e, name: mN}\n")
	}
	for _, test := range []struct {
		name, text, want string
		maxMiB           int
	}{
		{"an aliased value", aliased(entry+", annotations: {a: "+long+"}", 10_000), "more than 16 times", 30},
		{"aliased pointers", aliased(entry+", projection: {include: ["+repeat("/a", 1000)+"]}", 100), "too far", 5},
		{"a long pointer", with("projection: {include: [" + repeat("/abc", 600_000) + "]}"), "--max-config-bytes", 40},
		{"too many nodes", mirrors + " [" + repeat("{},", 330_000) + "]", "split it, or raise", 10},
		{"many comments", header + repeat("#\n\n", 2_000_000), "split it, or raise", 40},
		{"comments after deep blocks", repeat("- ", 5000) + "a\n" + repeat("#\n\n", 50_000), "too many comments", 5},
		{"many empty entries", mirrors + repeat("-\n", 100_000), "has 100000 entries", 30},
		{"some empty entries", mirrors + repeat("- {}\n", 10_000), more, 15},
		{"empty documents", repeat("--- {}\n", 100_000), more, 10},
		{"unknown fields", header + numbered(50_000, "kN: a\n"), more, 70},
		{"bad labels", with("labels: {" + numbered(50_000, "_N: _,") + "}"), more, 90},
		{"bad keys", with("copyLabels: [" + repeat("_,", 50_000) + "]"), more, 40},
		{"bad selector values", with("clusterSelector: {matchExpressions: [{key: a, operator: In, values: [" +
			repeat("_,", 50_000) + "]}]}"), more, 40},
		{"unknown clusters", withEntries("clusters: [" + repeat("a,", 50_000) + "]"), more, 40},
		{"a long cluster name", header + "clusters: [{name: " + long + "}]\nmirrors:\n" +
			repeat("- clusters: [a]\n", 100), more, 15},
		{"a map for a boolean", with("optional: {" + repeat("a,", 5000) + "}"), "true or false", 10},
		{"a long key", header + "? " + repeat("a.", 400_000) + "\n: a\n", "unknown field", 40},
		{"a long template", withEntries("name: " + repeat("$(name).", 100_000)), "no more than 253", 30},
		{"a tag prefix", "%TAG ! " + long + "\n---\n" + repeat("- !a a\n", 10_000), "%TAG", 5},
		{"special spaces on one line", header + "a: {" + numbered(20_000, "N\u00a0: a,") + "}", "U+00A0", 30},
		{"many tabs", header + "a: |\n" + repeat("  a\n  \ta\n", 100_000) + "b: [", "not valid YAML", 250},
		{"many lines", header + repeat("\n", 2_000_000) + "a\u00a0: b", "U+00A0", 80},
		{"similar templates", mirrors + numbered(5000, "- {name: $(cluster).N.$(name), namespace: team, "+
			"clusterSelector: {}, "+selected+"}\n"), "too many templates start and end alike", 100},
		{"templates for many clusters", header + "clusterDiscovery: [{format: ArgoCD, namespaces: [a]}]\nmirrors:\n" +
			"- {name: " + repeat("$(cluster).", 100) + "a, namespace: team, " + source +
			", clusters: [" + numbered(50_000, "cN.a,") + "]}", "use a clusterSelector", 250},
	} {
		t.Run(test.name, func(t *testing.T) {
			var err error
			allocated := allocatedMiB(func() { _, err = parse(test.text) })
			require.ErrorContains(t, err, test.want)
			assert.LessOrEqual(t, allocated, test.maxMiB)
			lines := strings.Split(err.Error(), "\n")
			assert.LessOrEqual(t, len(lines), maxErrorsPerFile+1)
			for _, line := range lines {
				assert.LessOrEqual(t, len(line), 500)
			}
		})
	}
}

func TestErrorsAreLimitedForEachFileAndInAll(t *testing.T) {
	_, err := parse(header+numbered(maxErrorsPerFile, "kN: a\n"), header+numbered(maxErrorsPerFile+1, "kN: a\n"))
	require.Error(t, err)
	assert.Equal(t, 2*maxErrorsPerFile, strings.Count(err.Error(), "unknown field"))
	assert.NotContains(t, err.Error(), "f0.yaml: there are more")
	assert.Contains(t, err.Error(), "f1.yaml: there are more")

	for _, content := range []string{"", "a: b", "mirrors: [{}]"} {
		_, err = parse(strings.Split(strings.Repeat(content+"|", 5000), "|")...)
		require.ErrorContains(t, err, "the check stops after 1000")
		assert.Less(t, strings.Count(err.Error(), "\n"), 2*maxErrors+2)
	}
}

func TestSizeCountsAliasesAsIfWrittenOut(t *testing.T) {
	text := header + east + "mirrors:\n- &e {name: a, namespace: team, clusters: [east], " + source +
		", annotations: {a: " + strings.Repeat("x", 1000) + "}}\n" + numbered(99, "- {<<: *e, name: mN}\n")
	got, err := parse(text)
	require.NoError(t, err)
	assert.InDelta(t, 115_000, got.Size, 5000)
	_, err = parseWith(Options{MaxBytes: got.Size}, text)
	assert.NoError(t, err)
	_, err = parseWith(Options{MaxBytes: got.Size - 1}, text)
	assert.ErrorContains(t, err, "--max-config-bytes")
}

func TestTenThousandEntriesLoadFromOneFile(t *testing.T) {
	text := header + east + "mirrors:\n" +
		numbered(10_000, "- {name: mN, namespace: team, clusters: [east], "+source+"}\n")
	asJSON, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	for _, content := range []string{text, string(asJSON)} {
		var got *Configuration
		allocated := allocatedMiB(func() { got, err = parse(content) })
		require.NoError(t, err)
		assert.Len(t, got.Mirrors, 10_000)
		assert.EqualValues(t, len(content), got.Size)
		assert.Less(t, allocated, 100)
	}
}

func TestMostNodesIsAnUpperBound(t *testing.T) {
	for _, text := range []string{
		"{a,b,c}", "[a: b,c: d]", "[? a,? b]", "-\n-\n-", "- - - a", "a:\nb:\n", "?\n?\n", "[[[a]]]", "-\u0085-\u0085",
	} {
		for root, err := range yamlDocuments([]byte(text)) {
			require.NoError(t, err, text)
			below := root.Content
			for i := 0; i < len(below); i++ {
				below = append(below, below[i].Content...)
			}
			assert.GreaterOrEqual(t, mostNodes([]byte(text)), int64(len(below)), text)
		}
	}
}
