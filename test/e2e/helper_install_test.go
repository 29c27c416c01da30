package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

// installation is a private host, and a directory that is laid out like a clone.
type installation struct {
	*env

	pods []*testbed.Pod
}

func newInstallation(t *testing.T) *installation {
	t.Parallel()
	clusters.borrowHost(t) // Unused, but the pool is what limits how many tests run at once.
	s := &installation{env: &env{t: t, dir: t.TempDir(), namespace: "default", host: clusters.privateCluster(t)}}
	controllers, err := s.host.StartControllerManager()
	require.NoError(t, err)
	t.Cleanup(controllers.Kill)
	require.NoError(t, os.CopyFS(filepath.Join(s.dir, "artifacts/deploy"), os.DirFS("../../artifacts/deploy")))
	s.shell("mkdir bin install; ln -s '" + serverBinary + "' bin/mirror-apiserver")
	return s
}

// step runs a subtest. Each builds on the last, so a failure ends the test.
func (s *installation) step(name string, play func(*installation)) {
	if !s.t.Run(name, func(t *testing.T) { play(&installation{env: s.in(t), pods: s.pods}) }) {
		s.t.FailNow()
	}
}

func (s *installation) shell(script string) string {
	s.t.Helper()
	out, err := s.host.Shell(s.t.Context(), s.dir, script)
	require.NoError(s.t, err)
	return out
}

// guide returns the code blocks in one language under a heading of the install guide.
func (s *installation) guide(heading, language string) []string {
	s.t.Helper()
	return codeBlocks(s.t, "docs/install.md", heading, language)
}

// codeBlocks returns those in one language under a heading of a page.
func codeBlocks(t *testing.T, path, heading, language string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks, heading)
	return blocks
}

// writeOverlay writes the guide's kustomization, with these components.
func (s *installation) writeOverlay(components ...string) {
	overlay := s.guide("With kubectl", "yaml")[0] + "components:\n"
	for _, name := range components {
		overlay += "- ../artifacts/deploy/components/" + name + "\n"
	}
	writeFile(s.t, filepath.Join(s.dir, "install/kustomization.yaml"), overlay)
}

// startPods starts the Deployment's replicas together, and waits for their own probes.
func (s *installation) startPods(args ...string) {
	t := s.t
	deployment, err := s.host.Client.AppsV1().
		Deployments(testbed.ServiceNamespace).
		Get(t.Context(), testbed.ServiceName, metav1.GetOptions{})
	require.NoError(t, err)
	spec := deployment.Spec.Template.Spec
	for i := range *deployment.Spec.Replicas {
		options := testbed.MirrorServerOptions{
			Binary: serverBinary,
			Dir:    filepath.Join(s.dir, fmt.Sprint("pod-", i)),
			Host:   s.host,
			Args:   args,
		}
		pod, err := testbed.StartPod(t.Context(), options, deployment.Namespace, spec)
		require.NoError(t, err)
		s.pods = append(s.pods, pod)
		t.Cleanup(func() {
			pod.Stop()
			assert.Empty(t, serverFault.FindString(pod.Log()))
			if t.Failed() {
				t.Logf("log of Pod %d:\n%s", i, pod.Log())
			}
		})
	}
	container := spec.Containers[0]
	eventually(t, func(c *assert.CollectT) {
		for _, pod := range s.pods {
			for _, path := range []string{
				container.StartupProbe.HTTPGet.Path, container.LivenessProbe.HTTPGet.Path, container.ReadinessProbe.HTTPGet.Path,
			} {
				require.NoError(c, s.getAfresh(pod, path))
			}
		}
	})
}

// routeTo does the work of the Service, with fields that the manifests leave unset and a later apply leaves alone.
func (s *installation) routeTo(port int) {
	s.t.Helper()
	s.shell(fmt.Sprintf(`
kubectl -n mirror-system patch service mirror-apiserver -p '{"spec":{"type":"ExternalName","externalName":"localhost"}}'
kubectl patch apiservice %s -p '{"spec":{"service":{"port":%d}}}'`, testbed.APIServiceName, port))
}

// getAfresh sends an anonymous request on a new connection, which it verifies by the APIService's bundle.
func (s *installation) getAfresh(pod *testbed.Pod, path string) error {
	bundle, err := s.host.CABundle(s.t.Context())
	if err != nil {
		return err
	}
	_, err = testbed.GetAfresh(s.t.Context(), &rest.Config{
		Host:            "https://" + pod.Address(),
		TLSClientConfig: rest.TLSClientConfig{CAData: bundle, ServerName: "mirror-apiserver.mirror-system.svc"},
	}, path)
	return err
}
