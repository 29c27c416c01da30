package cluster

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// identity is the part of an Access that stands for a config.Identity. Equal identities give the same token.
type identity struct {
	tokens   *Tokens
	provider config.Provider
	// audience is for ServiceAccountToken, and the rest for AWS.
	audience                  string
	clusterName, region, role string
}

// WithIdentity replaces the user, unless id is nil. It only reads the old user's plugin, for the arguments of AWS.
// An identity with allowedHosts is for a kubeconfig that is not trusted.
func (k Kubeconfig) WithIdentity(id *config.Identity, tokens *Tokens) Kubeconfig {
	if id == nil || k.unresolved.fault != (Fault{}) {
		return k
	}
	access := &k.unresolved
	if err := access.checkRecipient(id); err != nil {
		return Unusable(Classify(err))
	}
	replaced := cmp.Or(access.user.Exec, &api.ExecConfig{})
	access.cluster.Server = access.Server() // A login in the URL would be sent in place of the token.
	access.user, access.identity = api.AuthInfo{}, identity{tokens: tokens, provider: id.Provider}
	switch id.Provider {
	case config.ProviderServiceAccountToken:
		access.identity.audience = cmp.Or(id.Audience, access.Server())
	case config.ProviderAWS:
		if err := access.identity.chooseAWS(id, replaced, access.Server()); err != nil {
			return Unusable(Classify(err))
		}
	default:
	}
	return k
}

// checkRecipient refuses a cluster where the token could reach anyone but the host that is meant.
func (a *Access) checkRecipient(id *config.Identity) error {
	server, err := a.serverURL()
	switch {
	case err != nil:
		return err
	case server.Scheme != "https" || a.cluster.InsecureSkipTLSVerify:
		return source.Misconfigured("an identity needs an https server whose certificate is verified")
	case len(id.AllowedHosts) == 0:
		return nil
	case !id.AllowsHost(server.Hostname()):
		return source.Misconfigured("the server's host does not match identity.allowedHosts")
	case a.cluster.TLSServerName != "" && !strings.EqualFold(a.cluster.TLSServerName, server.Hostname()):
		return source.Misconfigured(
			"with an identity, a discovered cluster may not have its certificate verified for another name")
	case a.cluster.ProxyURL != "":
		return source.Misconfigured("with an identity, a discovered cluster may not name a proxy")
	default:
		return nil
	}
}

// regionInEKSAddress knows the addresses for IPv4 and IPv6, also in China.
var regionInEKSAddress = regexp.MustCompile(
	`\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:eks\.amazonaws\.com|api\.aws|(?:api\.)?amazonwebservices\.com\.cn)`)

// chooseAWS knows the flags that aws, eksctl, aws-iam-authenticator and argocd-k8s-auth take.
func (i *identity) chooseAWS(id *config.Identity, plugin *api.ExecConfig, server string) error {
	chosen := config.Identity{
		ClusterName: cmp.Or(id.ClusterName, flagValue(plugin.Args, "--cluster-name", "--cluster-id", "-i")),
		Region:      cmp.Or(id.Region, flagValue(plugin.Args, "--region")),
		Role:        cmp.Or(id.Role, flagValue(plugin.Args, "--role-arn", "--role", "-r")),
	}
	for _, variable := range plugin.Env {
		if variable.Name == "AWS_REGION" || variable.Name == "AWS_DEFAULT_REGION" {
			chosen.Region = cmp.Or(chosen.Region, variable.Value)
		}
	}
	if match := regionInEKSAddress.FindStringSubmatch(server); match != nil {
		chosen.Region = cmp.Or(chosen.Region, match[1])
	}
	switch errs := chosen.CheckAWS(field.NewPath("aws")); {
	case len(errs) > 0:
		return source.Misconfigured("the kubeconfig's %s %s", errs[0].Field, errs[0].Detail)
	case chosen.ClusterName == "":
		return source.Misconfigured("the EKS cluster's name is neither in identity.clusterName nor in the kubeconfig")
	case chosen.Role != id.Role && len(id.AllowedHosts) > 0 && !id.AllowsRole(chosen.Role):
		return source.Misconfigured("the role %s does not match identity.allowedRoles", chosen.Role)
	}
	i.clusterName, i.region, i.role = chosen.ClusterName, chosen.Region, chosen.Role
	return nil
}

func flagValue(args []string, names ...string) string {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}
