//go:build cluster

package cluster

import (
	"cmp"
	"context"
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
      sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: mirror-test, name: settings}`

// installation is the server on the current context, and its remote.
type installation struct {
	manifests string
	// remote is kubectl's flag for the remote, and joinFlags are those that give Pods their addresses.
	remote    string
	joinFlags []string
}

func TestInRealPods(t *testing.T) {
	existing := kubectl(t, "get", "--ignore-not-found", "-o", "name",
		"apiservice/"+v1alpha1.APIServiceName, "namespace/mirror-system", "namespace/"+namespace, "clusterrole/mirror-apiserver")
	require.Empty(t, existing, "this test installs and removes these, so it refuses a cluster that has them")

	s := &installation{
		manifests: strings.ReplaceAll(kubectl(t, "kustomize", "artifacts/deploy"), "mirror-apiserver:dev", *image),
		remote:    "--context=" + cmp.Or(*remoteContext, kubectl(t, "config", "current-context")),
	}
	if *remoteContext == "" {
		inside := "https://" + kubectl(t, "get", "service/kubernetes", "-n", "default", "-o", "jsonpath={.spec.clusterIP}")
		s.joinFlags = []string{"--server=" + inside, "--host-server=" + inside}
	}
	for _, side := range []string{"--context=", s.remote} {
		apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}", side)
	}
	defer t.Run("uninstall", s.uninstall)
	for _, step := range []struct {
		name string
		play func(*testing.T)
	}{
		{"install", s.install}, {"join", s.join}, {"a rollout under load", s.rollOut}, {"a crash", s.crash},
	} {
		if !t.Run(step.name, step.play) {
			t.Log(try("", "logs", "-n", "mirror-system", "-l", "app.kubernetes.io/name", "--tail=50", "--prefix"))
			return
		}
	}
}

func (s *installation) install(t *testing.T) {
	apply(t, s.manifests, "--namespace=")
	kubectl(t, "rollout", "status", "deployment/mirror-apiserver", "-n", "mirror-system", "--timeout=3m")
	kubectl(t, "wait", "--for=condition=Available", "apiservice/"+v1alpha1.APIServiceName, "--timeout=3m")
}

func (s *installation) join(t *testing.T) {
	apply(t, configuration, "--namespace=")
	for _, args := range [][]string{{"join", "direct"}, {"join", "tunnelled", "--agent"}} {
		_, err := run(t.Context(), "", "bin/mirror-apiserver", append(append(args, s.remote, "--timeout=3m"), s.joinFlags...)...)
		require.NoError(t, err)
	}
	s.requireEditsArrive(t, "joined")
}

func (s *installation) requireEditsArrive(t *testing.T, value string) {
	apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: "+value+"}}", s.remote)
	awaitOutput(t, value+" "+value, "get", "im", "direct", "tunnelled", "-o", "jsonpath={..data.value}")
}

// requireUndisturbed requires that the mirrors' next change after disturb is an edit that follows it.
// Meanwhile it reads them without a pause, and returns the reads that failed.
func (s *installation) requireUndisturbed(t *testing.T, value string, disturb func()) (failures []error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	require.NoError(t, err)
	config.QPS, config.Timeout = 100, time.Minute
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
			if _, err := mirrors.Get(t.Context(), "direct", metav1.GetOptions{}); err != nil {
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

// crash deletes the leader's Pod by force. The kubelet kills it before its shutdown delay is over.
func (s *installation) crash(t *testing.T) {
	holder := func() string {
		return kubectl(t, "get", "lease/mirror-apiserver", "-n", "mirror-system", "-o", "jsonpath={.spec.holderIdentity}")
	}
	s.requireUndisturbed(t, "crashed", func() {
		dead := holder()
		pod, _, _ := strings.Cut(dead, "_")
		kubectl(t, "delete", "pod", pod, "-n", "mirror-system", "--force", "--grace-period=0")
		require.Eventually(t, func() bool { return holder() != dead }, time.Minute, 200*time.Millisecond)
	})
}

func (s *installation) uninstall(t *testing.T) {
	for _, name := range []string{"direct", "tunnelled"} {
		_, err := run(t.Context(), "", "bin/mirror-apiserver", "leave", name, s.remote, "--namespace=mirror-system")
		assert.NoError(t, err)
	}
	kubectl(t, "delete", "--ignore-not-found", "apiservice", v1alpha1.APIServiceName)
	_, err := try(s.manifests, "--namespace=", "delete", "--ignore-not-found", "--timeout=3m", "--filename=-")
	assert.NoError(t, err)
	for _, side := range []string{"--context=", s.remote} {
		kubectl(t, side, "delete", "--ignore-not-found", "--timeout=3m", "namespace", namespace)
		assert.NotContains(t, kubectl(t, side, "get", "-A", "-o", "name",
			"clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,pods"), "/mirror-")
	}
}
