package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The names under which the server is installed on a host.
const (
	ServiceNamespace = "mirror-system"
	ServiceName      = "mirror-apiserver"
	// ServerUser is the server's identity on the host, for granting it more.
	ServerUser = "system:serviceaccount:" + ServiceNamespace + ":" + ServiceName

	serviceDNSName = ServiceName + "." + ServiceNamespace + ".svc"
)

// MirrorServerOptions says how to run mirror-apiserver.
type MirrorServerOptions struct {
	Binary string
	// Dir receives the server's credentials and log.
	Dir  string
	Host *Cluster
	// Args follow the flags for the host and for serving, and must say where the configuration is.
	Args []string
}

// MirrorServer is a mirror-apiserver that keeps its address, credentials and log across restarts.
type MirrorServer struct {
	// Process is the latest run.
	*Process

	// Namespace holds its roster and Lease on the host. It is new, since hosts are reused.
	Namespace string

	options MirrorServerOptions
	port    *port
}

// NewMirrorServer prepares a server without starting it. The caller must Stop it.
func NewMirrorServer(ctx context.Context, options MirrorServerOptions) (*MirrorServer, error) {
	namespace, err := options.Host.newServerNamespace(ctx)
	if err != nil {
		return nil, err
	}
	return newMirrorServer(ctx, options, namespace)
}

func (c *Cluster) newServerNamespace(ctx context.Context) (string, error) {
	namespace := "server-" + rand.String(8)
	if err := c.EnsureNamespace(ctx, namespace); err != nil {
		return "", err
	}
	return namespace, c.Grant(ctx, ServerUser, namespace, rbacv1.PolicyRule{
		Verbs: []string{"list", "create", "update"}, APIGroups: []string{""}, Resources: []string{"configmaps"},
	})
}

func newMirrorServer(ctx context.Context, options MirrorServerOptions, namespace string) (*MirrorServer, error) {
	s := &MirrorServer{options: options, Namespace: namespace}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	serving, err := options.Host.CA.IssueServing(serviceDNSName)
	if err != nil {
		return nil, err
	}
	if err := serving.write(s.path("serving")); err != nil {
		return nil, err
	}
	if err := s.createHostIdentity(ctx); err != nil {
		return nil, fmt.Errorf("creating the server's identity on the host: %w", err)
	}
	if s.port, err = reservePort(); err != nil {
		return nil, err
	}
	return s, nil
}

// createHostIdentity grants only what delegated authentication and authorization, and tenants, need.
func (s *MirrorServer) createHostIdentity(ctx context.Context) error {
	host := s.options.Host
	config, err := host.ServiceAccountConfig(ctx, ServiceNamespace, ServiceName)
	if err != nil {
		return err
	}
	if err := errors.Join(
		WriteKubeconfig(s.path("host.kubeconfig"), config),
		host.bind(ctx, ServerUser, "", rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:auth-delegator"}),
		host.bind(ctx, ServerUser, metav1.NamespaceSystem,
			rbacv1.RoleRef{Kind: "Role", Name: "extension-apiserver-authentication-reader"}),
		host.allowTenants(ctx),
	); err != nil {
		return err
	}
	return host.awaitAllowed(ctx, ServerUser, authorizationv1.ResourceAttributes{
		Namespace: metav1.NamespaceSystem, Verb: "get", Resource: "configmaps", Name: "extension-apiserver-authentication",
	})
}

// Start runs the server, for the first time or after an exit, and waits for /readyz.
// Reads may still answer 429; AwaitServing waits for those.
func (s *MirrorServer) Start(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(s.Direct(s.options.Host.Admin))
	if err != nil {
		return err
	}
	if err := s.Launch(); err != nil {
		return err
	}
	return s.await(ctx, getOK(client, "/readyz"))
}

// Launch runs the server without waiting for anything.
func (s *MirrorServer) Launch() error {
	if s.Process != nil && s.Running() {
		return errors.New("mirror-apiserver is already running")
	}
	args := append([]string{
		"--kubeconfig=" + s.path("host.kubeconfig"),
		"--leader-elect-resource-namespace=" + s.Namespace,
		"--bind-address=" + loopback,
		"--secure-port=" + s.port.String(),
		"--tls-cert-file=" + s.path("serving.crt"),
		"--tls-private-key-file=" + s.path("serving.key"),
	}, s.options.Args...)
	process, err := StartProcess(s.path("mirror-apiserver.log"), s.options.Binary, args...)
	if err != nil {
		return err
	}
	s.Process = process
	return nil
}

// HostKubeconfig is the file by which the server reaches its host.
func (s *MirrorServer) HostKubeconfig() string { return s.path("host.kubeconfig") }

// Direct turns a config for the host into one that presents the same credentials straight to the server.
func (s *MirrorServer) Direct(hostConfig *rest.Config) *rest.Config {
	config := rest.CopyConfig(hostConfig)
	config.Host = "https://" + s.port.address()
	config.ServerName = serviceDNSName
	return config
}

// Stop kills the server if it runs, and gives up its port.
func (s *MirrorServer) Stop() {
	s.Kill()
	s.port.release()
}

func (s *MirrorServer) path(name string) string {
	return filepath.Join(s.options.Dir, name)
}
