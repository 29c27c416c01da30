package inputs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	capiNameLabel    = "cluster.x-k8s.io/cluster-name"
	kubeconfigSuffix = "-kubeconfig"
	// argoOwnCluster is the address by which Argo CD means the cluster that it runs in.
	argoOwnCluster = "https://kubernetes.default.svc"
)

// format is how one project declares a cluster in a Secret.
type format struct {
	// kind is that of the objects, if they are not Secrets.
	kind          source.Kind
	labelSelector string
	// nameSuffix drops, as they arrive, the Secrets that no selector can tell from the wanted ones.
	nameSuffix string
	// read returns no name if the Secret declares no cluster.
	read func(s *secret, rule *config.Discovery) (name string, kubeconfig cluster.Kubeconfig)
}

var formats = map[config.Format]format{
	config.FormatClusterAPI: {labelSelector: capiNameLabel, nameSuffix: kubeconfigSuffix, read: readClusterAPI},
	config.FormatArgoCD:     {labelSelector: "argocd.argoproj.io/secret-type=cluster", read: readArgoCD},
	config.FormatKubeconfig: {
		read: func(s *secret, rule *config.Discovery) (string, cluster.Kubeconfig) {
			return s.Name, kubeconfigIn(s, rule.Key, "")
		},
	},
	config.FormatClusterProfile: {
		kind: source.NewKind("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "v1alpha2"), read: readClusterProfile,
	},
}

func readClusterAPI(s *secret, _ *config.Discovery) (string, cluster.Kubeconfig) {
	name := s.Labels[capiNameLabel]
	if s.Name != name+kubeconfigSuffix {
		return "", cluster.Kubeconfig{} // such as <cluster>-user-kubeconfig, which is for people
	}
	return name, kubeconfigIn(s, "value", "")
}

// argoConfig is the `config` key of an Argo CD cluster Secret.
type argoConfig struct {
	Username           string `json:"username"`
	Password           string `json:"password"`
	BearerToken        string `json:"bearerToken"`
	ProxyURL           string `json:"proxyUrl"`
	DisableCompression bool   `json:"disableCompression"`
	AWSAuthConfig      *struct {
		ClusterName string `json:"clusterName"`
		RoleARN     string `json:"roleARN"`
	} `json:"awsAuthConfig"`
	ExecProviderConfig *struct {
		Args []string          `json:"args"`
		Env  map[string]string `json:"env"`
	} `json:"execProviderConfig"`
	TLSClientConfig struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName"`
		CAData     []byte `json:"caData"`
		CertData   []byte `json:"certData"`
		KeyData    []byte `json:"keyData"`
	} `json:"tlsClientConfig"`
}

func readArgoCD(s *secret, rule *config.Discovery) (string, cluster.Kubeconfig) {
	name := cmp.Or(strings.TrimSpace(string(s.Data["name"])), s.Name)
	var c argoConfig
	if text := s.Data["config"]; len(text) > 0 && json.Unmarshal(text, &c) != nil {
		return name, cluster.Unusable(source.Misconfigured("the Secret's config is not the JSON that Argo CD writes"))
	}
	tls, server := &c.TLSClientConfig, strings.TrimSpace(string(s.Data["server"]))
	hasCredential := c.BearerToken != "" || c.Username != "" || len(tls.CertData) > 0
	switch {
	case strings.TrimSuffix(server, "/") == argoOwnCluster && (!hasCredential || rule.Identity != nil):
		klog.InfoS("Argo CD's Secret for its own cluster is skipped; to read the host, declare it with host: true",
			"secret", klog.KObj(s))
		return "", cluster.Kubeconfig{}
	case rule.Identity != nil:
	case c.ExecProviderConfig != nil || c.AWSAuthConfig != nil:
		return name, cluster.Unusable(source.Misconfigured(
			"a discovered cluster may not use execProviderConfig or awsAuthConfig, which run a plugin: " +
				"its credentials must be inline, or come from the rule's identity",
		))
	case !hasCredential:
		// Argo CD would use its own identity. Doing so here would lend ours to whoever can write the Secret.
		return name, cluster.Unusable(source.Misconfigured("the Secret has no credential"))
	}
	return name, cluster.FromParts(api.Cluster{
		Server:                   server,
		TLSServerName:            tls.ServerName,
		InsecureSkipTLSVerify:    tls.Insecure,
		CertificateAuthorityData: tls.CAData,
		ProxyURL:                 c.ProxyURL,
		DisableCompression:       c.DisableCompression,
	}, api.AuthInfo{
		Token:                 c.BearerToken,
		Username:              c.Username,
		Password:              c.Password,
		ClientCertificateData: tls.CertData,
		ClientKeyData:         tls.KeyData,
		Exec:                  c.plugin(),
	})
}

// plugin returns the arguments that Argo CD would run a plugin with, for an identity to read. It has no command.
func (c *argoConfig) plugin() *api.ExecConfig {
	if aws := c.AWSAuthConfig; aws != nil {
		return &api.ExecConfig{Args: []string{"--cluster-name", aws.ClusterName, "--role-arn", aws.RoleARN}}
	}
	if exec := c.ExecProviderConfig; exec != nil {
		region := api.ExecEnvVar{Name: "AWS_REGION", Value: cmp.Or(exec.Env["AWS_REGION"], exec.Env["AWS_DEFAULT_REGION"])}
		return &api.ExecConfig{Args: exec.Args, Env: []api.ExecEnvVar{region}}
	}
	return nil
}

// profileStatus is where a ClusterProfile says how to reach its cluster. CredentialProviders is the older name.
type profileStatus struct {
	AccessProviders     []accessProvider `json:"accessProviders"`
	CredentialProviders []accessProvider `json:"credentialProviders"`
}

type accessProvider struct {
	Cluster clientcmdv1.Cluster `json:"cluster"`
}

// readClusterProfile takes the first provider that the identity may be used with. An EKS cluster is taken to have
// the profile's name.
func readClusterProfile(s *secret, rule *config.Discovery) (string, cluster.Kubeconfig) {
	var offered []cluster.Kubeconfig
	for _, provider := range slices.Concat(s.Status.AccessProviders, s.Status.CredentialProviders) {
		c := &provider.Cluster
		offered = append(offered, cluster.FromParts(api.Cluster{
			Server: c.Server, TLSServerName: c.TLSServerName, InsecureSkipTLSVerify: c.InsecureSkipTLSVerify,
			CertificateAuthorityData: c.CertificateAuthorityData, ProxyURL: c.ProxyURL,
			DisableCompression: c.DisableCompression,
		}, api.AuthInfo{Exec: &api.ExecConfig{Args: []string{"--cluster-name", s.Name}}}))
	}
	if len(offered) == 0 {
		return s.Name, cluster.Unusable(source.Misconfigured("the ClusterProfile has no status.accessProviders"))
	}
	isUsable := func(k cluster.Kubeconfig) bool {
		return k.WithIdentity(rule.Identity, nil).Fault() == (cluster.Fault{})
	}
	return s.Name, offered[max(slices.IndexFunc(offered, isUsable), 0)]
}
