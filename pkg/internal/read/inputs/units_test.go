package inputs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// sized is a unit whose size tells its versions apart.
func sized(name string, size int64) *unitText {
	return &unitText{name: name, compile: func() (*definition.Unit, error) { return &definition.Unit{Size: size}, nil }}
}

func broken(name string) *unitText {
	return &unitText{name: name, compile: func() (*definition.Unit, error) { return nil, errors.New("a typo") }}
}

type verdict struct {
	size              int64
	rejected, unknown bool
}

// finishCompiling finishes what can be compiled, and returns the verdict on each unit.
func (s *unitSet) finishCompiling() map[string]verdict {
	for synctest.Wait(); len(s.compiled) > 0; synctest.Wait() {
		s.finish(<-s.compiled)
	}
	var in plan.Input
	if s.decide() {
		s.describe(&in)
	}
	verdicts := map[string]verdict{}
	for _, u := range in.Units {
		v := verdict{rejected: u.Rejected, unknown: u.Unknown}
		if u.Accepted != nil {
			v.size = u.Accepted.Size
		}
		verdicts[u.Name] = v
	}
	return verdicts
}

func (s *unitSet) apply(texts ...*unitText) map[string]verdict {
	s.update(listing{texts: texts})
	return s.finishCompiling()
}

func TestEachUnitIsAcceptedOrRejectedByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures []string
		s := newUnitSet(100, func(r Reload) {
			if r.Err != nil {
				failures = append(failures, r.Unit)
			}
		})
		old, typo := broken("old"), broken("a")
		assert.Equal(t, map[string]verdict{"a": {size: 1}, "b": {size: 1}, "old": {0, true, true}},
			s.apply(sized("a", 1), sized("b", 1), old))
		assert.Equal(t, map[string]verdict{"a": {1, true, false}, "b": {size: 2}, "new": {0, true, false}},
			s.apply(typo, sized("b", 2), broken("new")))

		large := sized("large", 90)
		assert.Equal(t, map[string]verdict{"a": {1, true, false}, "b": {size: 20}, "large": {0, true, false}},
			s.apply(typo, sized("b", 20), large))
		assert.Equal(t, map[string]verdict{"large": {size: 90}}, s.apply(large))
		assert.ElementsMatch(t, []string{"old", "a", "new", "large"}, failures, "each rejection is reported once")

		s.update(listing{err: noUnitsError("none is left")})
		assert.Equal(t, map[string]verdict{"large": {90, true, false}}, s.finishCompiling())
		assert.Equal(t, map[string]verdict{"other": {size: 1}}, s.apply(sized("other", 1)))
	})
}

func TestASlowUnitDelaysOnlyThoseThatChangedWithItAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newUnitSet(1<<20, func(Reload) {})
		s.apply(sized("together", 1), sized("later", 1), sized("renamed", 1))
		parsed := make(chan struct{})
		slow := &unitText{name: "slow", size: 2 * largeUnitBytes, compile: func() (*definition.Unit, error) {
			<-parsed
			return &definition.Unit{Size: 1}, nil
		}}
		together := sized("together", 2)
		s.apply(slow, together, s.byName["later"].current.unitText)
		assert.Equal(t, map[string]verdict{"together": {size: 1}, "later": {size: 2}, "renamed": {size: 1}},
			s.apply(slow, together, sized("later", 2)))
		time.Sleep(batchWait + time.Millisecond)
		assert.Equal(t, map[string]verdict{"together": {size: 2}, "later": {size: 2}, "renamed": {size: 1}},
			s.finishCompiling())
		close(parsed)
		assert.Equal(t, map[string]verdict{"together": {size: 2}, "later": {size: 2}, "slow": {size: 1}}, s.finishCompiling())
	})
}

func TestTextOverTheLimitIsNotEvenCompiled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, inUse, late := newUnitSet(100, func(Reload) {}), sized("in use", 1), sized("late", 1)
		inUse.size, late.size = 70, 40
		compile, compiled := late.compile, false
		late.compile = func() (*definition.Unit, error) {
			compiled = true
			return compile()
		}
		s.apply(inUse)
		assert.Equal(t, map[string]verdict{"in use": {size: 1}, "late": {rejected: true}}, s.apply(inUse, late))
		assert.False(t, compiled)
		assert.Equal(t, map[string]verdict{"late": {size: 1}}, s.apply(late))
	})
}

func writeCluster(t *testing.T, file, name string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(t, os.WriteFile(file, []byte("apiVersion: "+config.APIVersion+"\nkind: "+config.Kind+
		"\nclusters: [{host: true, name: "+name+"}]"), 0o600))
}

func TestFilesAreReadAfterASymlinkSwapAndNotWhileHalfWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := t.TempDir()
		writeCluster(t, filepath.Join(root, "v1", "a.yaml"), "first")
		writeCluster(t, filepath.Join(root, "v2", "a.yaml"), "second")
		require.NoError(t, os.Symlink("v1", filepath.Join(root, "current")))
		file := filepath.Join(root, "current", "a.yaml")
		files := &fileSource{path: config.Path{Name: file, MaxBytes: config.DefaultMaxBytes}}
		_, err := files.start()
		require.NoError(t, err)
		results := make(chan string)
		go files.watch(t.Context(), func(current listing) {
			if unit, err := current.texts[0].compile(); err != nil {
				results <- err.Error()
			} else {
				results <- unit.Clusters[0].Name
			}
		})

		require.NoError(t, os.Symlink("v2", filepath.Join(root, "next")))
		require.NoError(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "current")))
		assert.Equal(t, "second", <-results)

		writeCluster(t, file, "half")
		time.Sleep(filePoll + time.Millisecond)
		writeCluster(t, file, "written")
		assert.Equal(t, "written", <-results)

		require.NoError(t, os.Remove(file))
		assert.Contains(t, <-results, "no such file")
	})
}
