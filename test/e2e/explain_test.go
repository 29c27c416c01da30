package e2e

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestKubectlExplainsEveryField(t *testing.T) {
	e := newEnv(t)
	e.start()
	// The host fetches the schema some time after the APIService becomes available.
	eventually(t, func(c *assert.CollectT) {
		_, err := e.host.Kubectl(t.Context(), "explain", "inputmirrors")
		require.NoError(c, err)
	})

	explained := append(
		e.checkExplained("inputmirrors", reflect.TypeFor[v1alpha1.InputMirror]()),
		e.checkExplained("mirrorclusters", reflect.TypeFor[v1alpha1.MirrorCluster]())...)
	assert.Subset(t, explained,
		[]string{"inputmirrors.kind", "inputmirrors.spec.projection.require", "mirrorclusters.status.conditions.reason"})
}

// checkExplained expects a description of each field at and below path, and returns their paths.
func (e *env) checkExplained(path string, object reflect.Type) (paths []string) {
	out := e.kubectl("explain", path)
	assert.NotRegexp(e.t, `<no description>|<empty>`, out, path)
	for _, field := range reflect.VisibleFields(object) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || len(field.Index) > 1 && object.Field(field.Index[0]).Type != reflect.TypeFor[metav1.TypeMeta]() {
			continue // only TypeMeta is inlined
		}
		assert.Regexp(e.t, `\n  `+regexp.QuoteMeta(name)+`\t<.*\n(  enum: .*\n)?    \S`, out, path)
		paths = append(paths, path+"."+name)

		inner := field.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		ours := inner.Kind() == reflect.Struct && inner.PkgPath() == reflect.TypeFor[v1alpha1.InputMirror]().PkgPath()
		if ours || inner == reflect.TypeFor[metav1.Condition]() {
			paths = append(paths, e.checkExplained(path+"."+name, inner)...)
		}
	}
	return paths
}
