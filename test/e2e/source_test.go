package e2e

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestMirrorFollowsItsSourceFromCreationToDeletion(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.start(east.configMapMirror("a"))

	missing := e.awaitReason("a", v1alpha1.ReasonSourceNotFound)
	assert.Equal(t, metav1.ConditionFalse, synced(missing).Status)
	assert.Equal(t, metav1.ConditionFalse, ready(missing).Status)
	assert.Contains(t, synced(missing).Message, "east")
	assert.Nil(t, missing.Status.Data)
	w := e.watchFromNow()

	east.setValue("a", "created")
	created := w.expect(watch.Modified, "a")
	assert.Equal(t, "created", valueOf(t, created))
	assert.Equal(t, metav1.ConditionTrue, synced(created).Status)
	assert.Equal(t, v1alpha1.ReasonLive, ready(created).Reason)

	east.setValue("a", "edited")
	edited := w.expect(watch.Modified, "a")
	assert.Equal(t, "edited", valueOf(t, edited))
	assert.NotEqual(t, created.Status.Revision, edited.Status.Revision)

	east.deleteConfigMap("a")
	deleted := w.expect(watch.Modified, "a")
	assert.Equal(t, v1alpha1.ReasonSourceNotFound, synced(deleted).Reason)
	assert.Nil(t, deleted.Status.Data)
	assert.Equal(t, missing.UID, deleted.UID)
}

func TestEqualSourcesOnTwoRemotesHaveEqualRevisions(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.setValue("a", "same")
	west.setValue("a", "same")
	fromWest := west.configMapMirror("a")
	fromWest.Name = "b"
	e.start(east.configMapMirror("a"), fromWest)

	a, b := e.awaitValue("a", "same"), e.awaitValue("b", "same")
	require.NotNil(t, a.Status.Origin)
	require.NotNil(t, b.Status.Origin)
	assert.Equal(t, "east", a.Status.Origin.Cluster)
	assert.Equal(t, "west", b.Status.Origin.Cluster)
	assert.NotEqual(t, a.Status.Origin.UID, b.Status.Origin.UID)
	// The dynamic client has encoded the data again, with sorted keys.
	digest := sha256.Sum256(a.Status.Data.Raw)
	assert.Equal(t, hex.EncodeToString(digest[:16]), a.Status.Revision)
	assert.Equal(t, a.Status.Revision, b.Status.Revision)

	west.setValue("a", "different")
	e.awaitValue("b", "different")
	assert.Equal(t, a, e.get("a"))
}

func TestAnyKindIsMirroredExactly(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	group := east.defineGadgets("v1")
	const spec = `{"big":9007199254740993,"list":[1.5,null,"é"]}`
	east.apply(fmt.Sprintf(`{"apiVersion":"%s/v1","kind":"Gadget","metadata":{"name":"custom"},"spec":%s}`, group, spec))
	clusterScoped := east.mirrorOf("v1", "Namespace", e.namespace)
	clusterScoped.Name, clusterScoped.Source.Namespace = "cluster-scoped", ""
	e.start(east.mirrorOf(group+"/v1", "Gadget", "custom"), clusterScoped)

	custom := e.awaitReason("custom", v1alpha1.ReasonSynced)
	assert.Contains(t, string(custom.Status.Data.Raw), `"spec":`+spec)
	object := dataOf[metav1.PartialObjectMetadata](t, custom)
	assert.Equal(t, metav1.TypeMeta{APIVersion: group + "/v1", Kind: "Gadget"}, object.TypeMeta)
	assert.Empty(t, object.Annotations, "kubectl's last-applied annotation should be gone")
	object.Annotations = nil
	assert.Equal(t, metav1.ObjectMeta{Namespace: e.namespace, Name: "custom"}, object.ObjectMeta)

	namespace := dataOf[corev1.Namespace](t, e.awaitReason("cluster-scoped", v1alpha1.ReasonSynced))
	assert.Equal(t, "Namespace", namespace.Kind)
	assert.Equal(t, e.namespace, namespace.Name)
}

func TestARoleForOneNameIsEnoughOnTheRemote(t *testing.T) {
	e := newEnv(t)
	east := e.remoteWithoutAccess("east")
	require.NoError(t, east.Grant(t.Context(), east.user, e.namespace, testbed.ReadRule("", "configmaps", "allowed")))
	east.setValue("allowed", "visible")
	east.setValue("denied", "hidden")
	e.start(east.configMapMirror("allowed"), east.configMapMirror("denied"))

	e.awaitValue("allowed", "visible")
	denied := e.awaitReason("denied", v1alpha1.ReasonForbidden)
	assert.Nil(t, denied.Status.Data)
	assert.Contains(t, synced(denied).Message, "configmaps")
}

func TestASecretNeedsAllowSecret(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.kubectl("create", "secret", "generic", "login", "--from-literal=password=swordfish")
	secret := east.mirrorOf("v1", "Secret", "login")

	e.writeConfig(secret)
	output, code := validate(t, e.configPath())
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "mirrors[0].allowSecret")

	secret.AllowSecret = true
	e.start(secret)
	mirrored := dataOf[corev1.Secret](t, e.awaitReason("login", v1alpha1.ReasonSynced))
	assert.Equal(t, "swordfish", string(mirrored.Data["password"]))
}
