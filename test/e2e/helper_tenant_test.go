package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/client/clientset/versioned"
	typedconfig "example.io/inputmirror/pkg/client/clientset/versioned/typed/config/v1alpha1"
)

// tenant is a user with the rights that the roles admin and edit get, in the test's namespace.
type tenant struct {
	*env

	user        string
	config      *rest.Config
	definitions typedconfig.MirrorDefinitionInterface
}

// newTenant also installs the CRD. The definitions go with the test, since hosts are reused.
func (e *env) newTenant() *tenant {
	require.NoError(e.t, e.host.InstallDefinitions(e.t.Context()))
	s := &tenant{env: e}
	s.user, s.config = e.newUser()
	e.kubectl("create", "rolebinding", s.user, "--clusterrole=mirror-aggregate-to-edit", "--user="+s.user)
	s.definitions = versioned.NewForConfigOrDie(s.config).ConfigV1alpha1().MirrorDefinitions(e.namespace)
	eventually(e.t, func(c *assert.CollectT) {
		_, err := s.definitions.List(e.t.Context(), metav1.ListOptions{})
		assert.NoError(c, err)
	})
	e.t.Cleanup(func() {
		assert.NoError(e.t, versioned.NewForConfigOrDie(e.host.Admin).ConfigV1alpha1().MirrorDefinitions(e.namespace).
			DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return s
}

// neighbour returns the tenant of a second namespace on the same host.
func (s *tenant) neighbour() *tenant {
	other := *s.env
	other.namespace += "-b"
	require.NoError(s.t, s.host.EnsureNamespace(s.t.Context(), other.namespace))
	return other.newTenant()
}

func (s *tenant) in(t *testing.T) *tenant {
	view := *s
	view.env = s.env.in(t)
	return &view
}

// tryDefine applies a definition with this spec, in which NAMESPACE stands for the tenant's.
func (s *tenant) tryDefine(name, spec string) error {
	manifest := fmt.Sprintf("{apiVersion: config.mirror.example.io/v1alpha1, kind: MirrorDefinition, "+
		"metadata: {name: %s}, spec: {%s}}", name, strings.ReplaceAll(spec, "NAMESPACE", s.namespace))
	_, err := s.definitions.Patch(s.t.Context(), name, types.ApplyPatchType, []byte(manifest),
		metav1.PatchOptions{FieldManager: "tenant"})
	return err
}

func (s *tenant) define(name, spec string) {
	s.t.Helper()
	require.NoError(s.t, s.tryDefine(name, spec))
}

// awaitCondition waits for a reason that is about the definition's current generation.
func (s *tenant) awaitCondition(name, conditionType, reason string) (d *configv1alpha1.MirrorDefinition) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		var err error
		d, err = s.definitions.Get(s.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		found := condition(d.Status.Conditions, conditionType)
		assert.Equal(c, reason, found.Reason, found.Message)
		assert.Equal(c, []int64{d.Generation, d.Generation}, []int64{found.ObservedGeneration, d.Status.ObservedGeneration})
	})
	return d
}

// awaitVerdict returns the message of the Ready condition.
func (s *tenant) awaitVerdict(name, reason string) string {
	s.t.Helper()
	d := s.awaitCondition(name, v1alpha1.ConditionReady, reason)
	return condition(d.Status.Conditions, v1alpha1.ConditionReady).Message
}

// grantOf lets the tenant read its own namespace's ConfigMaps on east. more is further fields.
func grantOf(more string) string {
	return "grants: [{name: own, namespaces: [NAMESPACE], clusters: [east], " +
		"resources: [{kinds: [ConfigMap], namespaces: [$(mirrorNamespace)]}], " + more + "}]\n"
}

func sourceNamed(name string) string {
	return "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: " + name + "}"
}

const sharedSources = `sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE,
  selector: {matchLabels: {share: "true"}}}`
