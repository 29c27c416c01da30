package e2e

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const firstMirror = "settings.east"

func TestInstall(t *testing.T) {
	s := newInstallation(t)
	assert.NotContains(t, s.shell("kubectl apply -k artifacts/deploy"), "Warning")
	// These Pods get no GOMEMLIMIT, and without a budget there is no metric of it.
	s.startPods("--serving-cert-lifetime=18s", "--memory-budget=600Mi")
	require.Len(t, s.pods, 2)
	s.routeTo(s.pods[0].Port)

	s.step("it serves nothing at first", func(s *installation) {
		s.awaitListing()
		assert.Empty(s.t, s.list(metav1.ListOptions{}).Items)
	})
	s.step("the guide leads to a first mirror", (*installation).followGuide)
	s.step("rotations and a second apply fail no request", (*installation).rotateUnderLoad)
	s.step("admin, edit and the reader role read, and view does not", (*installation).checkRoles)
	s.step("the Pod passes the restricted policy", (*installation).checkPodPolicy)
	s.step("the components apply", (*installation).applyComponents)
	s.step("the ServiceMonitor scrapes what the alerts and the dashboard name", (*installation).scrape)
	s.step("the aggregator refuses another certificate", (*installation).routeToStranger)
	s.step("nothing is forbidden", func(s *installation) {
		for _, pod := range s.pods {
			assert.True(s.t, pod.Running())
			assert.Empty(s.t, regexp.MustCompile(`(?i).*forbidden.*`).FindAllString(pod.Log(), -1))
		}
	})
	s.step("uninstalling leaves nothing", (*installation).uninstall)
}

func (s *installation) awaitListing() {
	eventually(s.t, func(c *assert.CollectT) {
		if _, err := s.mirrors().List(s.t.Context(), metav1.ListOptions{}); !assert.NoError(c, err) {
			assert.NoError(c, s.host.ProbeAPIService(s.t.Context()))
		}
	})
}

// followGuide runs the tutorial's own commands.
// The host doubles as the remote, where the new account starts with no access.
func (s *installation) followGuide() {
	const tutorial = "docs/tutorial.md"
	s.shell("kubectl config set-context east --cluster=default --user=default")
	s.shell(s.withPlugin(strings.Join(codeBlocks(s.t, tutorial, "A first mirror", "sh"), "")))
	s.awaitReason(firstMirror, v1alpha1.ReasonSynced)
	changed := s.shell(s.withPlugin(codeBlocks(s.t, tutorial, "Follow a change", "sh")[0]))
	assert.Regexp(s.t, "1 of 1 done.*\ngreen$", changed)
	command, want, _ := strings.Cut(codeBlocks(s.t, tutorial, "A first mirror", "console")[0], "\n")
	withoutAges := regexp.MustCompile(`\s+\d+s`)
	assert.Equal(s.t, strings.Fields(withoutAges.ReplaceAllString(want, "")),
		strings.Fields(withoutAges.ReplaceAllString(s.shell(command[len("$ "):]), "")))
}

func (s *installation) rotateUnderLoad() {
	before := s.get(firstMirror)
	loading, stop := context.WithCancel(s.t.Context())
	defer stop()
	var load errgroup.Group
	repeat := func(request func() error) {
		load.Go(func() (err error) {
			for err == nil && loading.Err() == nil {
				err = request()
			}
			return err
		})
	}
	repeat(func() error {
		_, err := testbed.GetAfresh(s.t.Context(), s.host.Admin, s.mirrorsPath()+"/"+firstMirror)
		return err
	})
	certificates := func(pod *testbed.Pod) int { return strings.Count(pod.Log(), "Serving a certificate") }
	var served []int
	for _, pod := range s.pods {
		served = append(served, certificates(pod))
		repeat(func() error { return s.getAfresh(pod, "/readyz") })
	}
	// Each replica takes the aggregator's requests through a rotation, so the follower's forwarding does too.
	for i, pod := range s.pods {
		s.routeTo(pod.Port)
		s.shell("kubectl apply -k artifacts/deploy")
		eventually(s.t, func(c *assert.CollectT) { assert.Greater(c, certificates(pod), served[i]+i) })
	}
	stop()
	require.NoError(s.t, load.Wait())
	assert.Equal(s.t, before, s.get(firstMirror))
}

func (s *installation) checkRoles() {
	// view comes last, when the aggregation is known to have happened.
	for _, role := range []string{"admin", "edit", "mirror-reader", "view"} {
		user, config := s.newUser()
		s.kubectl("create", "rolebinding", user, "--clusterrole="+role, "--user="+user)
		path := s.mirrorsPath() + "/" + firstMirror
		if role == "view" {
			path = "/api/v1/namespaces/default/configmaps"
		}
		eventually(s.t, func(c *assert.CollectT) {
			assert.Equal(c, http.StatusOK, send(s.t, config, request{path: path}).code, role)
		})
		if role == "view" {
			send(s.t, config, request{path: s.mirrorsPath() + "/" + firstMirror}).require(s.t, http.StatusForbidden)
		}
		send(s.t, config, request{path: apiPath + "/mirrorclusters"}).require(s.t, http.StatusForbidden)
	}
}

func (s *installation) checkPodPolicy() {
	t := s.t
	deployment, err := s.host.Client.AppsV1().
		Deployments(testbed.ServiceNamespace).
		Get(t.Context(), testbed.ServiceName, metav1.GetOptions{})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: deployment.Spec.Template.Spec}
	pods := s.host.Client.CoreV1().Pods(deployment.Namespace)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err = pods.Create(t.Context(), pod, dryRun)
	require.NoError(t, err)

	pod.Spec.SecurityContext = nil
	_, err = pods.Create(t.Context(), pod, dryRun)
	require.ErrorContains(t, err, `violates PodSecurity "restricted`)
}

func (s *installation) routeToStranger() {
	stranger := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	s.routeTo(stranger.Listener.Addr().(*net.TCPAddr).Port)
	eventually(s.t, func(c *assert.CollectT) {
		_, err := testbed.GetAfresh(s.t.Context(), s.host.Admin, s.mirrorsPath())
		require.Error(c, err)
		// A newer host verifies in its availability check too, and then gives the cause only there.
		assert.ErrorContains(c, errors.Join(err, s.host.CheckAPIServiceAvailable(s.t.Context())), "x509")
	})
	s.routeTo(s.pods[0].Port)
	s.awaitListing()
}

func (s *installation) uninstall() {
	s.shell("bin/mirror-apiserver leave east --context east")
	// A kubelet would stop the Pods at some point of the deletion. The earliest is the hardest on the namespace.
	for _, pod := range s.pods {
		pod.Kill()
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	out, err := s.host.Shell(ctx, s.dir, s.guide("Uninstall", "sh")[0])
	require.NoError(s.t, err)
	assert.Regexp(s.t, "^apiservice", out, "the APIService goes first")

	_, err = s.host.CABundle(ctx)
	assert.True(s.t, apierrors.IsNotFound(err), "the APIService remains: %v", err)
	assert.NotContains(
		s.t,
		s.shell(
			"kubectl get namespaces,clusterroles,clusterrolebindings -o name; kubectl -n kube-system get rolebindings -o name",
		),
		"/mirror-",
	)
}
