package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestContentNegotiation(t *testing.T) {
	e := newEnv(t)
	e.startSynced("a")
	fetch := func(t *testing.T, suffix, mediaTypes string) response {
		return send(t, e.host.Admin,
			request{path: e.mirrorsPath() + suffix, header: accept(mediaTypes)}).require(t, http.StatusOK)
	}

	t.Run("a client that prefers protobuf gets JSON", func(t *testing.T) {
		const protobufFirst = "application/vnd.kubernetes.protobuf, application/json"
		get := fetch(t, "/a", protobufFirst)
		assert.Equal(t, "application/json", get.header.Get("Content-Type"))
		assert.Equal(t, "initial", valueOf(t, decode[v1alpha1.InputMirror](t, get.body)))

		list := fetch(t, "", protobufFirst)
		assert.Equal(t, []string{"a"}, namesOf(decode[v1alpha1.InputMirrorList](t, list.body)))

		event := decode[metav1.WatchEvent](t, fetch(t, "?watch=true&timeoutSeconds=1", protobufFirst).body)
		assert.Equal(t, "ADDED", event.Type)
		assert.Equal(t, "a", decode[v1alpha1.InputMirror](t, event.Object.Raw).Name)
	})
	t.Run("YAML", func(t *testing.T) {
		get := fetch(t, "/a", "application/yaml")
		assert.Equal(t, "application/yaml", get.header.Get("Content-Type"))
		var m v1alpha1.InputMirror
		require.NoError(t, yaml.UnmarshalStrict(get.body, &m))
		assert.Equal(t, e.get("a"), &m)
	})
	t.Run("metadata only", func(t *testing.T) {
		get := fetch(t, "/a", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
		assert.Equal(t, e.get("a").ObjectMeta, decode[metav1.PartialObjectMetadata](t, get.body).ObjectMeta)
		assert.NotContains(t, string(get.body), "initial")
	})
	t.Run("two reads are byte-identical", func(t *testing.T) {
		first, second := fetch(t, "/a", "application/json"), fetch(t, "/a", "application/json")
		assert.Equal(t, string(first.body), string(second.body))
	})
}

func TestWritesAreNotAllowed(t *testing.T) {
	e := newEnv(t)
	e.startSynced("a")
	before := e.get("a")
	const object = `{"apiVersion":"mirror.example.io/v1alpha1","kind":"InputMirror","metadata":{"name":"a"}}`
	contentType := func(mediaType string) http.Header { return http.Header{"Content-Type": {mediaType}} }

	e.onBothRoutes(e.host.Admin, func(t *testing.T, config *rest.Config) {
		for _, write := range []request{
			{method: http.MethodPost, path: e.mirrorsPath(), header: contentType("application/json"), body: object},
			{method: http.MethodPut, path: e.mirrorsPath() + "/a", header: contentType("application/json"), body: object},
			{
				method: http.MethodPatch, path: e.mirrorsPath() + "/a",
				header: contentType("application/merge-patch+json"), body: object,
			},
			{method: http.MethodDelete, path: e.mirrorsPath() + "/a"},
			{method: http.MethodDelete, path: e.mirrorsPath()},
			{method: http.MethodDelete, path: apiPath + "/mirrorclusters/east"},
		} {
			assert.Equal(t, http.StatusMethodNotAllowed, send(t, config, write).code, "%s %s", write.method, write.path)
		}
	})
	assert.Equal(t, before, e.get("a"))
}
