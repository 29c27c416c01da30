//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/client/clientset/versioned"
)

const crd = "mirrordefinitions.config.mirror.example.io"

const configuration = `
apiVersion: v1
kind: ConfigMap
metadata: {name: mirrors, namespace: mirror-system, labels: {mirror.example.io/config: "true"}}
data:
  mirrors.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    kind: MirrorConfiguration
    mirrors:
    - name: $(cluster)
      namespace: mirror-test
      clusterSelector: {}
      sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: mirror-test, name: settings}
    grants:
    - {name: own, namespaces: [mirror-test], clusters: [direct], targets: [Secret],
       resources: [{kinds: [Secret], namespaces: [mirror-test]}]}`

const laterEntry = `
apiVersion: v1
kind: ConfigMap
metadata: {name: later, namespace: mirror-system, labels: {mirror.example.io/config: "true"}}
data:
  mirrors.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    kind: MirrorConfiguration
    mirrors:
    - name: later
      namespace: default
      clusters: [direct]
      sourceResource: {apiVersion: v1, kind: Service, namespace: default, name: kubernetes}`

const definition = `
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorDefinition
metadata: {name: ca}
spec:
  clusters: [direct]
  allowSecret: true
  sourceResource: {apiVersion: v1, kind: Secret, namespace: mirror-test, name: tls}
  projection: {include: [/data/ca.crt]}
  target: {kind: Secret}`

const reader = `
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: ca, secret: {secretName: ca}}]
  containers:
  - {name: reader, image: %q, imagePullPolicy: IfNotPresent, command: [sleep, "3600"],
     volumeMounts: [{name: ca, mountPath: /ca}]}`

// installation is the server on the current context.
type installation struct {
	manifests string
	// address is the cluster's own, for its Pods.
	address string
	// joined is the name that the cluster has as a remote. It can have only one at a time.
	joined    string
	hasTarget bool
}

func TestInRealPods(t *testing.T) {
	existing := kubectl(t, "get", "--ignore-not-found", "-o", "name",
		"apiservice/"+v1alpha1.APIServiceName, "namespace/mirror-system", "namespace/"+namespace,
		"clusterrole/mirror-apiserver", "clusterrole/mirror-remote-reader",
		"crd/"+crd)
	require.Empty(t, existing, "this test installs and removes these, so it refuses a cluster that has them")

	s := &installation{
		manifests: strings.ReplaceAll(kubectl(t, "kustomize", "artifacts/deploy"), "mirror-apiserver:dev", *image),
		address:   "https://" + kubectl(t, "get", "service/kubernetes", "-n", "default", "-o", "jsonpath={.spec.clusterIP}"),
	}
	kubectl(t, "create", "namespace", namespace)
	defer t.Run("uninstall", s.uninstall)
	for _, step := range []struct {
		name string
		play func(*testing.T)
	}{
		{"install", s.install}, {"join with an agent", s.joinWithAgent},
		{"a rollout under load", s.rollOut}, {"a crash", s.crash},
		{"join", s.join}, {"an entry from git", s.addEntry}, {"a rollout without an agent", s.rollOut},
		{"a tenant", s.tenant}, {"a Pod's volume", s.target},
	} {
		if !t.Run(step.name, step.play) {
			t.Log(try("", "logs", "-n", "mirror-system", "-l", "app.kubernetes.io/name", "--tail=50", "--prefix"))
			return
		}
	}
}

func (s *installation) install(t *testing.T) {
	kubectl(t, "apply", "-k", "artifacts/crd")
	apply(t, s.manifests, "--namespace=")
	kubectl(t, "rollout", "status", "deployment/mirror-apiserver", "-n", "mirror-system", "--timeout=3m")
	kubectl(t, "wait", "--for=condition=Available", "apiservice/"+v1alpha1.APIServiceName, "--timeout=3m")
}

func (s *installation) joinAs(t *testing.T, name string, flags ...string) {
	s.joined = name
	require.NoError(t, command(t, append([]string{"join", name, "--timeout=3m"}, flags...)...))
	s.requireEditsArrive(t, "joined")
}

func (s *installation) joinWithAgent(t *testing.T) {
	apply(t, configuration, "--namespace=")
	s.joinAs(t, "tunnelled", "--agent=true", "--host-server="+s.address)
}

func (s *installation) join(t *testing.T) {
	require.ErrorContains(t, command(t, "join", "direct"), "already joined as tunnelled")
	require.NoError(t, command(t, "leave", "tunnelled"))
	commit(t, configuration)
	s.joinAs(t, "direct", "--server="+s.address, "--cluster-role=mirror-remote-reader")
}

// commit does what git does: it gives the host the configuration, and the remote the role that covers it.
func commit(t *testing.T, manifests string) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(manifests), 0o600))
	role, err := run(t.Context(), "", "bin/mirror-apiserver", "rbac", "--config", path)
	require.NoError(t, err)
	apply(t, manifests+"\n"+role, "--namespace=")
}

func (s *installation) addEntry(t *testing.T) {
	commit(t, configuration+"\n---"+laterEntry)
	awaitOutput(t, "kubernetes", "get", "im/later", "-n", "default", "-o", "jsonpath={.status.data.metadata.name}")
}

func (s *installation) requireEditsArrive(t *testing.T, value string) {
	apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: "+value+"}}")
	awaitOutput(t, value, "get", "im", s.joined, "-o", "jsonpath={..data.value}")
}

// requireUndisturbed requires that the mirrors' next change after disturb is an edit that follows it.
// Meanwhile it reads them without a pause, and returns the reads that failed.
func (s *installation) requireUndisturbed(t *testing.T, value string, disturb func()) (failures []error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	require.NoError(t, err)
	config.QPS, config.Burst, config.Timeout = 100, 1, time.Minute
	mirrors := versioned.NewForConfigOrDie(config).MirrorV1alpha1().InputMirrors(namespace)
	before, err := mirrors.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	events, err := watchtools.NewRetryWatcherWithContext(t.Context(), before.ResourceVersion,
		&cache.ListWatch{WatchFuncWithContext: mirrors.Watch})
	require.NoError(t, err)
	defer events.Stop()

	loading, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan []error, 1)
	go func() {
		var failed []error
		for loading.Err() == nil {
			if _, err := mirrors.Get(t.Context(), s.joined, metav1.GetOptions{}); err != nil {
				failed = append(failed, err)
			}
		}
		stopped <- failed
	}()
	disturb()
	s.requireEditsArrive(t, value)
	stop()
	for range before.Items {
		event := <-events.ResultChan()
		require.Equal(t, watch.Modified, event.Type, "%v", event.Object)
		assert.Contains(t, string(event.Object.(*v1alpha1.InputMirror).Status.Data.Raw), value)
	}
	return <-stopped
}

func (s *installation) rollOut(t *testing.T) {
	assert.Empty(t, s.requireUndisturbed(t, "rolled", func() {
		old := strings.Fields(kubectl(t, "get", "pods", "-n", "mirror-system", "-o", "name",
			"-l", "app.kubernetes.io/name=mirror-apiserver"))
		kubectl(t, "rollout", "restart", "deployment/mirror-apiserver", "-n", "mirror-system")
		kubectl(t, append([]string{"wait", "--for=delete", "-n", "mirror-system", "--timeout=3m"}, old...)...)
	}))
}

// crash ends the leader from a second container, since the kubelet would let it resign.
// Process 1 gets only the signals that it handles, and Go exits at once on SIGQUIT.
func (s *installation) crash(t *testing.T) {
	holder := func() string {
		return kubectl(t, "get", "lease/mirror-apiserver", "-n", "mirror-system", "-o", "jsonpath={.spec.holderIdentity}")
	}
	s.requireUndisturbed(t, "crashed", func() {
		dead := holder()
		pod, _, _ := strings.Cut(dead, "_")
		sameUser := filepath.Join(t.TempDir(), "user.json")
		require.NoError(t, os.WriteFile(sameUser, []byte(`{"securityContext": {"runAsUser": 65532}}`), 0o600))
		kubectl(t, "debug", pod, "-n", "mirror-system", "--target=mirror-apiserver", "--profile=restricted",
			"--custom="+sameUser, "--image="+*toolsImage, "--image-pull-policy=IfNotPresent", "--", "kill", "-QUIT", "1")
		awaitOutput(t, "2", "get", "pod", pod, "-n", "mirror-system", "-o",
			"jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}")
		require.Eventually(t, func() bool { return holder() != dead }, time.Minute, 200*time.Millisecond)
	})
}

func (s *installation) tenant(t *testing.T) {
	kubectl(t, "create", "secret", "generic", "tls", "--from-literal=ca.crt=first", "--from-literal=tls.key=private")
	kubectl(t, "create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant")
	awaitOutput(t, "yes", "auth", "can-i", "create", "mirrordefinitions", "--as=tenant")
	apply(t, definition, "--as=tenant")
	kubectl(t, "wait", "mirrordefinition/ca", "--for=condition=Ready", "--as=tenant")
	awaitOutput(t, `{"ca.crt":"Zmlyc3Q="}`, "get", "im/ca", "-o", "jsonpath={.status.data.data}", "--as=tenant")
}

func (s *installation) target(t *testing.T) {
	awaitOutput(t, "Forbidden", "get", "im/ca", "-o", `jsonpath={.status.conditions[?(@.type=="TargetWritten")].reason}`)
	kubectl(t, "create", "rolebinding", "targets", "--clusterrole=mirror-apiserver-targets",
		"--serviceaccount=mirror-system:mirror-apiserver")
	kubectl(t, "wait", "im/ca", "--for=condition=TargetWritten", "--timeout=3m")
	apply(t, fmt.Sprintf(reader, *toolsImage))
	awaitOutput(t, "first", "exec", "reader", "--", "cat", "/ca/ca.crt")
	kubectl(t, "patch", "secret/tls", "--patch", `{"stringData": {"ca.crt": "second"}}`)
	awaitOutput(t, "second", "exec", "reader", "--", "cat", "/ca/ca.crt")
	assert.NotContains(t, kubectl(t, "get", "secret/ca", "im/ca", "-o", "json"), "tls.key")
	s.hasTarget = true
}

func (s *installation) uninstall(t *testing.T) {
	for _, name := range []string{"direct", "tunnelled"} {
		assert.NoError(t, command(t, "leave", name, "--namespace=mirror-system"))
	}
	kubectl(t, "delete", "--ignore-not-found", "clusterrole/mirror-remote-reader")
	kubectl(t, "delete", "--ignore-not-found", "apiservice", v1alpha1.APIServiceName)
	_, err := try(s.manifests, "--namespace=", "delete", "--ignore-not-found", "--timeout=3m", "--filename=-")
	assert.NoError(t, err)
	assert.NotEmpty(t, kubectl(t, "get", "crd/"+crd, "--ignore-not-found"), "the definitions outlast the server")
	if s.hasTarget {
		assert.NotEmpty(t, kubectl(t, "get", "secret/ca", "--ignore-not-found"), "and so do the targets")
	}
	kubectl(t, "delete", "--timeout=3m", "namespace", namespace)
	kubectl(t, "delete", "--ignore-not-found", "crd/"+crd)
	assert.NotContains(t, kubectl(t, "get", "-A", "-o", "name",
		"clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,pods"), "/mirror-")
}
