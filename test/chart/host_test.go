package chart

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// host is a real etcd and kube-apiserver. No controller runs, so a deleted namespace stays in Terminating.
type host struct {
	dir    string
	config *rest.Config
	client *kubernetes.Clientset
}

func startHost(t *testing.T) *host {
	t.Helper()
	programs := strings.Split(output(t, "../../hack/controlplane/locate.sh"), "\n")
	dir, token := t.TempDir(), rand.Text()
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	files := map[string]string{"key": string(key), "tokens": token + ",admin,admin,system:masters", "kubeconfig": ""}
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	etcd, port := "http://127.0.0.1:"+freePort(t), freePort(t)
	start(t, dir, programs[0], "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcd,
		"--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:0")
	start(t, dir, programs[1], "--etcd-servers="+etcd, "--cert-dir=.", "--bind-address=127.0.0.1", "--secure-port="+port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--enable-aggregator-routing", "--token-auth-file=tokens", "--authorization-mode=RBAC",
		"--service-account-issuer=host", "--service-account-key-file=key", "--service-account-signing-key-file=key")

	h := &host{dir: dir, config: &rest.Config{
		Host: "https://127.0.0.1:" + port, BearerToken: token, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(dir, "apiserver.crt")},
	}}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		client, err := kubernetes.NewForConfig(h.config)
		require.NoError(c, err)
		require.NoError(c, client.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
		h.client = client
	}, 2*time.Minute, 100*time.Millisecond)
	return h
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func start(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait()
		if cmd.ProcessState.Exited() {
			t.Errorf("%s exited:\n%s", program, &log)
		}
	})
}

// release is one Helm release, and the flags of its commands.
type release struct {
	t          *testing.T
	helm       *action.Configuration
	name       string
	namespace  string
	serverSide bool
	// rollback is --rollback-on-failure, and reuse is --reuse-values.
	rollback, reuse bool
}

func (h *host) release(t *testing.T, name, namespace string, serverSide bool) *release {
	t.Helper()
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig, flags.CacheDir = new(filepath.Join(h.dir, "kubeconfig")), new(filepath.Join(h.dir, "cache"))
	flags.APIServer, flags.Namespace = &h.config.Host, &namespace
	flags.WrapConfigFn = func(*rest.Config) *rest.Config { return rest.CopyConfig(h.config) }
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	require.NoError(t, config.Init(flags, namespace, "secret"))
	return &release{t: t, helm: config, name: name, namespace: namespace, serverSide: serverSide}
}

func (r *release) values(format string, args ...any) map[string]any {
	values, err := loader.LoadValues(strings.NewReader(fmt.Sprintf(format, args...)))
	require.NoError(r.t, err)
	return values
}

// install is `helm install --create-namespace`.
func (r *release) install(dir string, values map[string]any) error {
	chart, err := loader.Load(dir)
	require.NoError(r.t, err)
	install := action.NewInstall(r.helm)
	install.ReleaseName, install.Namespace, install.CreateNamespace = r.name, r.namespace, r.namespace != "default"
	install.ServerSideApply, install.RollbackOnFailure, install.DisableOpenAPIValidation = r.serverSide, r.rollback, true
	install.WaitStrategy, install.Timeout = kube.HookOnlyStrategy, time.Minute
	_, err = install.RunWithContext(r.t.Context(), chart, values)
	return err
}

func (r *release) upgrade(values map[string]any) error {
	chart, err := loader.Load(serverChart)
	require.NoError(r.t, err)
	upgrade := action.NewUpgrade(r.helm)
	upgrade.Namespace, upgrade.ReuseValues = r.namespace, r.reuse
	upgrade.RollbackOnFailure, upgrade.DisableOpenAPIValidation = r.rollback, true
	upgrade.WaitStrategy, upgrade.Timeout = kube.HookOnlyStrategy, time.Minute
	_, err = upgrade.RunWithContext(r.t.Context(), r.name, chart, values)
	return err
}

func (r *release) uninstall() {
	uninstall := action.NewUninstall(r.helm)
	uninstall.WaitStrategy, uninstall.IgnoreNotFound = kube.HookOnlyStrategy, true
	_, err := uninstall.Run(r.name)
	require.NoError(r.t, err)
}
