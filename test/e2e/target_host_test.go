package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// These tests are about what real API servers do. Package simulation has how the features of targets combine.

func (e *env) awaitSecret(name string, secretType corev1.SecretType, key, value string) (found *corev1.Secret) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		var err error
		found, err = e.host.Client.CoreV1().Secrets(e.namespace).Get(e.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, secretType, found.Type, name)
		assert.Equal(c, value, string(found.Data[key]), name)
	})
	return found
}

func TestASecretGetsItsSourcesTypeAndIsReplacedOnlyForAnEditOfItsType(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.allowTargets()
	const basic, opaque = corev1.SecretTypeBasicAuth, corev1.SecretTypeOpaque
	setPassword := func(password string) {
		east.apply(`{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, metadata: {name: login},
  stringData: {password: ` + password + `, note: hello}}`)
	}
	setPassword("first")
	east.apply(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, stringData: {token: t},
  metadata: {name: token, annotations: {kubernetes.io/service-account.name: a}}}`)
	e.kubectl("create", "secret", "generic", "adopted")
	e.kubectl("annotate", "secret/adopted", v1alpha1.AnnotationTargetOf+"=adopted")
	entries := func(secretType, wholeProjection string) string {
		login := func(name, more string) string { return "name: " + name + ", " + fromEast + more + secretNamed("login") }
		return entriesOf(login("whole", toSecret+wholeProjection),
			login("part", toSecret+"projection: {include: [/type, /data/password]}, "),
			login("typed", "target: {kind: Secret, type: "+secretType+"}, "),
			login("adopted", "target: {kind: Secret, type: example.com/other}, "),
			"name: token, "+fromEast+toSecret+secretNamed("token"))
	}
	e.startEntries(entries("Opaque", ""))
	whole := e.awaitSecret("whole", basic, "password", "first")
	e.awaitSecret("part", opaque, "password", "first")
	e.awaitSecret("token", opaque, "token", "t")
	e.awaitSecret("adopted", opaque, "password", "first")
	assert.Contains(t, e.awaitTargetReason("adopted", v1alpha1.ReasonInvalid), "delete it")
	typed := e.awaitSecret("typed", opaque, "password", "first")
	e.kubectl("label", "secret/typed", "theirs=stays")

	t.Log("A type that the host refuses deletes nothing, and does not keep the old password.")
	e.writeEntries(entries("kubernetes.io/tls", ""))
	assert.Contains(t, e.awaitTargetReason("typed", v1alpha1.ReasonInvalid), "tls.crt")
	setPassword("second")
	assert.Equal(t, typed.UID, e.awaitSecret("typed", opaque, "password", "second").UID)

	e.writeEntries(entries(string(basic), ""))
	assert.Equal(t, "stays", e.awaitSecret("typed", basic, "password", "second").Labels["theirs"])
	e.awaitTargetReason("typed", v1alpha1.ReasonWritten)

	t.Log("Hiding a key keeps the object, unless its type needs that key.")
	e.writeEntries(entries(string(basic), "projection: {exclude: [/data/note]}, "))
	assert.Equal(t, whole.UID, e.awaitSecret("whole", basic, "note", "").UID)
	e.writeEntries(entries(string(basic), "projection: {exclude: [/data/password]}, "))
	e.awaitSecret("whole", opaque, "password", "")
}

func TestAnAdoptedTargetLosesItsOwnerAndAPolicysRefusalIsForbidden(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.allowTargets()
	east.setValue("adopted", "initial")
	east.setValue("refused", "initial")
	manifest := e.dir + "/manifest.yaml"
	writeFile(t, manifest, strings.ReplaceAll(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted, labels: {kapp.k14s.io/app: "1", team: a},
  annotations: {mirror.example.io/target-of: adopted, meta.helm.sh/release-name: old},
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: old, uid: "1"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NAMESPACE}, spec: {
  validations: [{expression: "request.namespace != 'NAMESPACE' || object.metadata.name != 'refused'"}],
  matchConstraints: {resourceRules:
    [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NAMESPACE},
  spec: {policyName: NAMESPACE, validationActions: [Deny]}}`, "NAMESPACE", e.namespace))
	e.kubectl("create", "-f", manifest)
	t.Cleanup(func() {
		_, err := e.host.Kubectl(context.Background(), "delete", "-n", e.namespace, "-f", manifest)
		assert.NoError(t, err)
	})
	eventually(t, func(c *assert.CollectT) {
		_, err := e.host.Kubectl(t.Context(), "create", "configmap", "refused", "--dry-run=server", "-n", e.namespace)
		assert.Error(c, err)
	})

	e.startEntries(entriesOf(copyOf("adopted", toConfigMap), copyOf("refused", toConfigMap)))
	adopted := e.awaitCopy("adopted", "initial")
	assert.Empty(t, adopted.OwnerReferences)
	assert.Equal(t, map[string]string{v1alpha1.LabelTarget: "true", "team": "a"}, adopted.Labels)
	assert.Equal(t, "keep", adopted.Annotations["helm.sh/resource-policy"])
	assert.Contains(t, e.awaitTargetReason("refused", v1alpha1.ReasonForbidden), "denied request")
}

func TestOnlyDiscoveryShowsThatAKindIsAbsent(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	e.allowTargets()
	gateway := east.behindGateway()
	installGizmos(east)
	createGizmo(east, "initial")
	east.kubectl("create", "role", "gizmos", "--verb=list,watch", "--resource=*."+gizmoGroup(east))
	east.kubectl("create", "rolebinding", "gizmos", "--role=gizmos", "--group=system:serviceaccounts:"+east.namespace)
	e.serverArgs = append(e.serverArgs, "--remote-watch-timeout=2s")
	e.startEntries(entriesOf("name: probe, clusters: [west], "+toConfigMap+sourceNamed("probe"),
		"name: gizmo, "+fromEast+"fields: {value: object.data.value}, target: {kind: ConfigMap, from: Fields}, "+
			"sourceResource: {apiVersion: "+gizmoGroup(east)+"/v1, kind: Gizmo, namespace: NAMESPACE, name: gizmo}"))
	target := e.awaitCopy("gizmo", "initial")

	t.Log("A route that is lost for the kind's group alone, and then for everything.")
	inGroup := func(r *http.Request) bool { return strings.Contains(r.URL.Path, gizmoGroup(east)) }
	for _, applies := range []func(*http.Request) bool{inGroup, func(*http.Request) bool { return true }} {
		gateway.SetFilter(when(applies, answerWith(http.StatusNotFound, "")))
		e.awaitReason("gizmo", v1alpha1.ReasonClusterUnreachable)
		e.outlastDeletions(west)
		e.requireUntouched(target)
	}

	require.NoError(t, east.Client.Discovery().RESTClient().Delete().AbsPath(gizmoDefinitionPath(east)).
		Do(t.Context()).Error())
	gateway.SetFilter(nil)
	e.awaitReason("gizmo", v1alpha1.ReasonKindNotServed)
	e.awaitNoCopy("gizmo")
}
