package testbed

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
)

// tokenLifetimeSeconds outlasts a demo that is left running.
const tokenLifetimeSeconds int64 = 30 * 24 * 60 * 60

var applyOptions = metav1.ApplyOptions{FieldManager: "testbed", Force: true}

// AnonymousConfig verifies the cluster and presents no credentials. Like all configs here, it has no rate limit.
func (c *Cluster) AnonymousConfig() *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.Address(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.CertPEM},
		QPS:             -1,
	}
}

// UserConfig authenticates with a new client certificate.
func (c *Cluster) UserConfig(user string, groups ...string) (*rest.Config, error) {
	pair, err := c.CA.IssueClient(user, groups...)
	if err != nil {
		return nil, err
	}
	config := c.AnonymousConfig()
	config.CertData, config.KeyData = pair.Cert, pair.Key
	return config, nil
}

// ServiceAccountConfig authenticates with a new token. It creates the account and its namespace if they are missing.
func (c *Cluster) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	if err := c.EnsureNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	if _, err := accounts.Apply(ctx, corev1apply.ServiceAccount(name, namespace), applyOptions); err != nil {
		return nil, fmt.Errorf("creating ServiceAccount %s/%s: %w", namespace, name, err)
	}
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(tokenLifetimeSeconds)},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	config := c.AnonymousConfig()
	config.BearerToken = token.Status.Token
	return config, nil
}

// EnsureNamespace creates a namespace if it is missing.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	if _, err := c.Client.CoreV1().Namespaces().Apply(ctx, corev1apply.Namespace(name), applyOptions); err != nil {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return nil
}

// WriteKubeconfig stores a config's address and credentials as a self-contained file.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "default"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// WriteContexts writes a kubeconfig with a context for each config, which must use a client certificate or nothing.
func WriteContexts(path, current string, configs map[string]*rest.Config) error {
	kubeconfig := clientcmdapi.NewConfig()
	for name, config := range configs {
		kubeconfig.Clusters[name] = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}
		kubeconfig.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	kubeconfig.CurrentContext = current
	return clientcmd.WriteToFile(*kubeconfig, path)
}
