package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/model/config"
)

func TestANamespaceSelectorStaysWithinTheMemoryLimit(t *testing.T) {
	const limit = 4 << 20
	var entries []config.Mirror
	for i := range 40 {
		e := entry(fmt.Sprint("m", i), fmt.Sprint(i), "east")
		e.Namespace, e.NamespaceSelector = "", &metav1.LabelSelector{}
		entries = append(entries, e)
	}
	units, clusters := []Unit{unit("large", entries...)}, []Cluster{configured("east", "platform")}
	build := func(previous *Plan, first, end int) *Plan {
		in := &Input{Units: units, Clusters: clusters, NamespaceLabels: map[string]map[string]string{}}
		for i := first; i < end; i++ {
			in.NamespaceLabels[fmt.Sprint("n", i)] = map[string]string{}
		}
		p := Build(in, previous, Limits{MaxBytes: limit})
		assert.LessOrEqual(t, p.Bytes, int64(limit))
		return p
	}

	again := build(build(coldStart(), 0, 1000), 0, 1000)
	assert.Empty(t, again.Added, "what did not fit still does not")
	assert.NotEmpty(t, again.Problems["large"])

	grown := build(build(coldStart(), 0, 2), 1, 5000)
	assert.NotEmpty(t, grown.Problems["large"])
	assert.Len(t, grown.Groups, len(entries))
	for _, g := range grown.Groups {
		assert.Equal(t, []string{"n1"}, g.Pattern.Namespaces(), "those that had mirrors and still match keep them")
	}

	fitting := build(grown, 1, 10)
	assert.Empty(t, fitting.Problems)
	assert.Len(t, fitting.Successors, len(entries))

	full := build(fitting, 1, 40)
	require.Empty(t, full.Problems)
	units = []Unit{unit("large", entries[:2]...)}
	trimmed := build(full, 1, 1000)
	require.NotEmpty(t, trimmed.Problems)
	assert.True(t, trimmed.IsShort, "entries have left, so the namespaces are tried again")
	retried := Build(trimmed.Input, trimmed, Limits{MaxBytes: limit})
	assert.Empty(t, retried.Problems)
	assert.False(t, retried.IsShort)
}
