package inputs

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/config"
)

const (
	capiNameLabel    = "cluster.x-k8s.io/cluster-name"
	kubeconfigSuffix = "-kubeconfig"
)

// format is how one project declares a cluster in a Secret.
type format struct {
	labelSelector string
	// nameSuffix drops, as they arrive, the Secrets that no selector can tell from the wanted ones.
	nameSuffix string
	// read returns no name if the Secret declares no cluster.
	read func(s *secret, key string) (name string, kubeconfig cluster.Kubeconfig)
}

var formats = map[config.Format]format{
	config.FormatClusterAPI: {labelSelector: capiNameLabel, nameSuffix: kubeconfigSuffix, read: readClusterAPI},
	config.FormatArgoCD:     {labelSelector: "argocd.argoproj.io/secret-type=cluster", read: readArgoCD},
	config.FormatKubeconfig: {
		read: func(s *secret, key string) (string, cluster.Kubeconfig) { return s.Name, kubeconfigIn(s, key, "") },
	},
}

func readClusterAPI(s *secret, _ string) (string, cluster.Kubeconfig) {
	name := s.Labels[capiNameLabel]
	if s.Name != name+kubeconfigSuffix {
		return "", cluster.Kubeconfig{} // such as <cluster>-user-kubeconfig, which is for people
	}
	return name, kubeconfigIn(s, "value", "")
}

// argoConfig is the `config` key of an Argo CD cluster Secret.
type argoConfig struct {
	Username           string    `json:"username"`
	Password           string    `json:"password"`
	BearerToken        string    `json:"bearerToken"`
	ProxyURL           string    `json:"proxyUrl"`
	DisableCompression bool      `json:"disableCompression"`
	AWSAuthConfig      *struct{} `json:"awsAuthConfig"`
	ExecProviderConfig *struct{} `json:"execProviderConfig"`
	TLSClientConfig    struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName"`
		CAData     []byte `json:"caData"`
		CertData   []byte `json:"certData"`
		KeyData    []byte `json:"keyData"`
	} `json:"tlsClientConfig"`
}

func readArgoCD(s *secret, _ string) (string, cluster.Kubeconfig) {
	name := cmp.Or(strings.TrimSpace(string(s.Data["name"])), s.Name)
	var c argoConfig
	if text := s.Data["config"]; len(text) > 0 && json.Unmarshal(text, &c) != nil {
		return name, cluster.Unusable(cluster.Misconfigured("the Secret's config is not the JSON that Argo CD writes"))
	}
	tls := &c.TLSClientConfig
	switch {
	case c.ExecProviderConfig != nil || c.AWSAuthConfig != nil:
		return name, cluster.Unusable(cluster.Misconfigured(
			"a discovered cluster may not use execProviderConfig or awsAuthConfig, which run a plugin: " +
				"its credentials must be inline",
		))
	case c.BearerToken == "" && c.Username == "" && len(tls.CertData) == 0:
		// Argo CD would use its own identity. Doing so here would lend ours to whoever can write the Secret.
		return name, cluster.Unusable(
			cluster.Misconfigured("the Secret has no credential; declare the host itself with host: true"),
		)
	}
	return name, cluster.FromParts(api.Cluster{
		Server:                   strings.TrimSpace(string(s.Data["server"])),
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
	})
}
