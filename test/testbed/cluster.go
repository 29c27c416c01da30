package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// FrontProxyUser is the name in the client certificate that a cluster's aggregator presents.
const FrontProxyUser = "front-proxy-client"

// Cluster is an etcd and a kube-apiserver. Any cluster can be a host or a remote.
type Cluster struct {
	// CA signs the serving certificate and users' certificates.
	CA *Authority
	// FrontProxyCA signs the aggregator's client certificate.
	FrontProxyCA *Authority
	// Admin, Client and the file Kubeconfig all act as a member of system:masters.
	Admin      *rest.Config
	Client     kubernetes.Interface
	Kubeconfig string

	binaries  Binaries
	dir       string
	port      *port
	etcd      etcd
	apiServer *Process
}

// StartCluster starts a cluster that keeps its files in dir, and waits until it is ready. The caller must Stop it.
func StartCluster(ctx context.Context, binaries Binaries, dir string) (*Cluster, error) {
	c := &Cluster{binaries: binaries, dir: dir, Kubeconfig: filepath.Join(dir, "admin.kubeconfig")}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting cluster %s: %w", filepath.Base(dir), err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	if c.port, err = reservePort(); err != nil {
		return err
	}
	if err := c.writePKI(); err != nil {
		return err
	}
	if c.Admin, err = c.UserConfig("admin", user.SystemPrivilegedGroup); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return err
	}
	if err := WriteKubeconfig(c.Kubeconfig, c.Admin); err != nil {
		return err
	}
	if err := c.etcd.start(ctx, c.binaries.Etcd, c.dir); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

func (c *Cluster) writePKI() (err error) {
	if c.CA, err = NewAuthority("cluster-ca"); err != nil {
		return err
	}
	if c.FrontProxyCA, err = NewAuthority("front-proxy-ca"); err != nil {
		return err
	}
	serving, servingErr := c.CA.IssueServing(loopback)
	proxy, proxyErr := c.FrontProxyCA.IssueClient(FrontProxyUser)
	tokenKey, tokenErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(servingErr, proxyErr, tokenErr); err != nil {
		return err
	}
	return errors.Join(
		serving.write(c.path("serving")),
		proxy.write(c.path("front-proxy")),
		os.WriteFile(c.path("ca.crt"), c.CA.CertPEM, 0o600),
		os.WriteFile(c.path("front-proxy-ca.crt"), c.FrontProxyCA.CertPEM, 0o600),
		os.WriteFile(c.path("tokens.key"), tokenKey, 0o600),
	)
}

// StartAPIServer starts the kube-apiserver again after KillAPIServer, with the same address and data.
func (c *Cluster) StartAPIServer(ctx context.Context, moreArgs ...string) (err error) {
	c.apiServer, err = StartProcess(c.path("kube-apiserver.log"), c.binaries.APIServer, append(moreArgs,
		"--etcd-servers="+c.etcd.url(),
		"--bind-address="+loopback,
		"--secure-port="+c.port.String(),
		// Endpoints cannot hold a loopback address.
		"--advertise-address="+loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file="+c.path("serving.crt"),
		"--tls-private-key-file="+c.path("serving.key"),
		"--client-ca-file="+c.path("ca.crt"),
		"--authorization-mode=RBAC",
		// Each has its own issuer, so that one can trust another's.
		"--service-account-issuer=https://"+c.Address(),
		"--api-audiences=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path("tokens.key"),
		"--service-account-signing-key-file="+c.path("tokens.key"),
		"--proxy-client-cert-file="+c.path("front-proxy.crt"),
		"--proxy-client-key-file="+c.path("front-proxy.key"),
		"--requestheader-client-ca-file="+c.path("front-proxy-ca.crt"),
		"--requestheader-allowed-names="+FrontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	)...)
	if err != nil {
		return err
	}
	if err := c.apiServer.await(ctx, getOK(c.Client, "/readyz")); err != nil {
		return err
	}
	// Extension servers need this ConfigMap, which may be published after readiness.
	return c.apiServer.await(ctx,
		getOK(c.Client, "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"))
}

// KillAPIServer ends the kube-apiserver as a crash would, and leaves etcd running.
func (c *Cluster) KillAPIServer() {
	c.apiServer.Kill()
}

// StartControllerManager runs the controllers that an aggregated API can disturb, and the one that fills token Secrets.
// The caller must Kill the process.
func (c *Cluster) StartControllerManager() (*Process, error) {
	return StartProcess(
		c.path("kube-controller-manager.log"),
		c.binaries.ControllerManager,
		"--kubeconfig="+c.Kubeconfig,
		"--controllers=namespace-controller,garbage-collector-controller,"+
			"clusterrole-aggregation-controller,serviceaccount-token-controller",
		"--service-account-private-key-file="+c.path("tokens.key"),
		"--leader-elect=false",
		"--secure-port=0",
	)
}

// Address is the kube-apiserver's host and port.
func (c *Cluster) Address() string {
	return c.port.address()
}

// Pid is the kube-apiserver's process ID.
func (c *Cluster) Pid() int { return c.apiServer.Pid() }

// EtcdPid is etcd's process ID.
func (c *Cluster) EtcdPid() int { return c.etcd.process.Pid() }

// EtcdURL is where etcd serves clients, without TLS.
func (c *Cluster) EtcdURL() string { return c.etcd.url() }

// Stop kills the cluster's processes, and leaves its directory to the caller.
func (c *Cluster) Stop() {
	c.apiServer.Kill()
	c.etcd.stop()
	c.port.release()
}

func (c *Cluster) path(name string) string {
	return filepath.Join(c.dir, name)
}
