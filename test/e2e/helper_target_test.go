package e2e

import (
	"encoding/json"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	toConfigMap = "target: {kind: ConfigMap}, "
	toSecret    = "target: {kind: Secret}, "
)

// shortGrace has targets follow a loss after about a second.
const shortGrace = "--denial-grace-period=100ms"

// allowTargets also shortens the grace period.
func (e *env) allowTargets() {
	require.NoError(e.t, e.host.AllowTargets(e.t.Context(), e.namespace))
	e.serverArgs = append(e.serverArgs, shortGrace)
}

// entriesOf returns a list of entries in the test's namespace, from their other fields.
func entriesOf(entries ...string) string {
	return "mirrors:\n- {namespace: NAMESPACE, " + strings.Join(entries, "}\n- {namespace: NAMESPACE, ") + "}\n"
}

// copyOf is an entry that copies one of east's ConfigMaps.
func copyOf(name, more string) string {
	return "name: " + name + ", " + fromEast + more + sourceNamed(name)
}

func secretNamed(name string) string {
	return "allowSecret: true, " + strings.Replace(sourceNamed(name), "ConfigMap", "Secret", 1)
}

func (e *env) awaitTargetReason(name, reason string) string {
	e.t.Helper()
	m := e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		found := condition(m.Status.Conditions, v1alpha1.ConditionTargetWritten)
		assert.Equal(c, reason, found.Reason, found.Message)
	})
	return condition(m.Status.Conditions, v1alpha1.ConditionTargetWritten).Message
}

// configMap returns nil if the host has none of that name.
func (e *env) configMap(t require.TestingT, name string) *corev1.ConfigMap {
	found, err := e.host.Client.CoreV1().ConfigMaps(e.namespace).Get(e.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return found
}

// awaitKeys takes the data as JSON.
func (e *env) awaitKeys(name, want string) (found *corev1.ConfigMap) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		found = e.configMap(c, name)
		require.NotNil(c, found, name)
		got, _ := json.Marshal(found.Data)
		assert.JSONEq(c, want, string(got), name)
	})
	return found
}

func (e *env) awaitCopy(name, value string) *corev1.ConfigMap {
	e.t.Helper()
	return e.awaitKeys(name, `{"value": "`+value+`"}`)
}

func (e *env) awaitNoCopy(name string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) { assert.Nil(c, e.configMap(c, name), name) })
}

// outlastDeletions has the server make and delete the target of r's ConfigMap "probe". Any deletion that was due
// before has had its turn by then.
func (e *env) outlastDeletions(r *remote) {
	e.t.Helper()
	r.setValue("probe", "made")
	e.awaitCopy("probe", "made")
	r.deleteConfigMap("probe")
	e.awaitNoCopy("probe")
}

func (e *env) requireUntouched(before ...*corev1.ConfigMap) {
	e.t.Helper()
	for _, target := range before {
		require.Equal(e.t, target, e.configMap(e.t, target.Name))
	}
}
