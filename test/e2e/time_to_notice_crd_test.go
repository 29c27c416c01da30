package e2e

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const gizmoDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gizmos.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Gizmo, plural: gizmos}
  versions:
  - {name: v1, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func deleteCRD(s *faultScenario) {
	configMap := s.watcher
	s.watcher = s.watchFrom(s.env.awaitValue("gizmo", "initial"))

	shown := s.timed("CRD deleted", 90*time.Second)
	require.NoError(s.t,
		s.Client.Discovery().RESTClient().Delete().AbsPath(gizmoDefinitionPath(s.remote)).Do(s.t.Context()).Error())
	s.requireNext(v1alpha1.ReasonSourceNotFound, "") // Its objects go first.
	s.requireNext(v1alpha1.ReasonKindNotServed, "")
	shown()

	shown = s.timed("CRD installed", 20*time.Second)
	installGizmos(s.remote)
	createGizmo(s.remote, "again")
	s.requireRecovery("", "again")
	shown()

	s.watcher = configMap
	s.requireQuiet("another kind is unaffected")
}

func gizmoGroup(r *remote) string { return r.namespace + ".example.io" }

func gizmoDefinitionPath(r *remote) string {
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gizmos." + gizmoGroup(r)
}

func installGizmos(r *remote) {
	r.t.Helper()
	applyWhenServed(r, gizmoDefinitionPath(r), fmt.Sprintf(gizmoDefinition, gizmoGroup(r)))
}

// createGizmo gives it a ConfigMap's shape, for valueOf.
func createGizmo(r *remote, value string) {
	r.t.Helper()
	applyWhenServed(r, fmt.Sprintf("/apis/%s/v1/namespaces/%s/gizmos/gizmo", gizmoGroup(r), r.namespace),
		fmt.Sprintf("{apiVersion: %s/v1, kind: Gizmo, metadata: {name: gizmo}, data: {value: %s}}", gizmoGroup(r), value))
}

func applyWhenServed(r *remote, path, manifest string) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		assert.NoError(c, r.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath(path).
			Param("fieldManager", "e2e").Body([]byte(manifest)).Do(r.t.Context()).Error())
	})
}
