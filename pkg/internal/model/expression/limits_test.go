package expression

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func memory() (live, allocated int64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc), int64(stats.TotalAlloc)
}

func TestAResultStopsGrowingAtItsLimit(t *testing.T) {
	object := `{"v":"` + strings.Repeat(`\u003c`, 480000) + `"}`
	_, before := memory()
	_, err := field(t, "lists.range(80).map(i, object.v)", object)
	_, after := memory()
	assert.ErrorIs(t, err, ErrTooLarge)
	assert.Less(t, after-before, int64(40<<20), "the whole result would take 230 MB")
}

func TestAResultMayNotBeDeeperThanASource(t *testing.T) {
	object := `{"v":` + strings.Repeat("[", payload.MaxNesting-1) + strings.Repeat("]", payload.MaxNesting-1) + `}`
	_, err := field(t, "[object.v]", object)
	require.NoError(t, err)
	_, err = field(t, "[[object.v]]", object)
	assert.EqualError(t, err, "the result is nested more than 256 deep")
}

func TestCharacterClassesArePaidFor(t *testing.T) {
	for _, class := range []string{"[B-\U0001E942]", `[B-\\x{1e942}]`, strings.Repeat(`\\pL`, 20)} {
		_, err := field(t, "lists.range(100).exists(i, '1'.matches('(?i)"+class+"' + ''))", "{}")
		assert.ErrorIs(t, err, ErrTooCostly, class)
	}
	_, err := Compile("'1'.matches('(?i)"+strings.Repeat("[B-\U0001E942]", 480)+"')", Field)
	assert.ErrorContains(t, err, "too costly")
	result, err := field(t, `lists.range(200).all(i, 'Größe-a'.matches('(?i)^größe-[a-zä-ü]+$'))`, "{}")
	require.NoError(t, err)
	assert.Equal(t, "true", result)
}

func TestARunEndsWithItsJob(t *testing.T) {
	program, err := Compile("lists.range(10000).all(i, i >= 0)", Test)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	job := share.NewProcessor().NewJob(ctx, "team")
	defer job.End()
	passes, err := OnSource(nil, nil, job).Test(program)
	require.NoError(t, err)
	assert.True(t, passes)
	cancel()
	_, err = OnSource(nil, nil, job).Test(program)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAProgramTakesNoMoreThanItSays(t *testing.T) {
	for _, form := range []string{
		"%d", "object.spec.replicas + %d", "[%d" + strings.Repeat(",1", 1000) + "]",
		"[%d" + strings.Repeat(",object.a.b.c", 200) + "]", "[%d" + strings.Repeat(",object.all(a,a)", 200) + "]",
		"object.spec.containers.map(c, c.image + '%d').distinct()",
	} {
		_, err := Compile(fmt.Sprintf(form, -1), Field)
		require.NoError(t, err)
		var programs []*Program
		var charged int64
		before, _ := memory()
		for i := range 1 + 3000/len(form) {
			program, err := Compile(fmt.Sprintf(form, i), Field)
			require.NoError(t, err)
			programs, charged = append(programs, program), charged+program.Bytes
		}
		after, _ := memory()
		t.Logf("%.30s: %d charged, %d used", form, charged, after-before)
		assert.Less(t, after-before, charged, "%.30s", form)
		runtime.KeepAlive(programs)
	}
}
