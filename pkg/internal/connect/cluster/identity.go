package cluster

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
)

// credentialsProgram lies beside the server's own, and has the cloud vendors' SDKs.
const credentialsProgram = "mirror-credentials"

// TokenIssuer issues tokens of the server's own ServiceAccount. Its errors are Faults.
type TokenIssuer interface {
	Issue(ctx context.Context, audience string) (authentication.ExecCredentialStatus, error)
}

// identity is the part of an Access that stands for a config.Identity.
type identity struct {
	provider config.Provider
	// These are for ServiceAccountToken. The other providers are run as exec plugins.
	audience string
	issuer   TokenIssuer
}

// WithIdentity replaces the user, unless id is nil. It only reads the old user's plugin, for the arguments of AWS.
// An identity with allowedHosts is for a kubeconfig that is not trusted.
func (k Kubeconfig) WithIdentity(id *config.Identity, issuer TokenIssuer) Kubeconfig {
	if id == nil || k.unresolved.fault != (Fault{}) {
		return k
	}
	access := &k.unresolved
	if err := access.checkRecipient(id); err != nil {
		return Unusable(Classify(err))
	}
	replaced := access.user.Exec
	access.cluster.Server = access.Server() // A login in the URL would be sent in place of the token.
	access.user, access.identity = api.AuthInfo{}, identity{provider: id.Provider}
	args := []string{strings.ToLower(string(id.Provider))}
	switch id.Provider {
	case config.ProviderServiceAccountToken:
		access.identity.audience, access.identity.issuer = cmp.Or(id.Audience, access.Server()), issuer
		return k
	case config.ProviderAWS:
		more, err := awsArgs(id, cmp.Or(replaced, &api.ExecConfig{}), access.Server())
		if err != nil {
			return Unusable(Classify(err))
		}
		args = append(args, more...)
	default:
	}
	server, _ := os.Executable() // If this fails, so does starting the program, which says so.
	access.user.Exec = &api.ExecConfig{
		APIVersion: pluginGroup + "/v1", Command: filepath.Join(filepath.Dir(server), credentialsProgram), Args: args,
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

var regionInEKSAddress = regexp.MustCompile(`\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:eks\.amazonaws\.com|api\.aws)`)

// awsArgs knows the flags that aws, eksctl, aws-iam-authenticator and argocd-k8s-auth take.
func awsArgs(id *config.Identity, plugin *api.ExecConfig, server string) ([]string, error) {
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
		return nil, source.Misconfigured("the kubeconfig's %s %s", errs[0].Field, errs[0].Detail)
	case chosen.ClusterName == "":
		return nil, source.Misconfigured("the EKS cluster's name is neither in identity.clusterName nor in the kubeconfig")
	case chosen.Role != id.Role && len(id.AllowedHosts) > 0 && !id.AllowsRole(chosen.Role):
		return nil, source.Misconfigured("the role %s does not match identity.allowedRoles", chosen.Role)
	}
	args := []string{"--cluster-name=" + chosen.ClusterName, "--region=" + chosen.Region, "--role=" + chosen.Role}
	return slices.DeleteFunc(args, func(arg string) bool { return strings.Index(arg, "=") == len(arg)-1 }), nil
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

// causeOfExit is by the exit code of the credentialsProgram.
var causeOfExit = map[int]string{
	3: "the Pod has no workload identity",
	4: "the provider refused the Pod's workload identity",
	5: "the provider cannot be reached",
	6: "the role cannot be assumed",
}

// credentialsSlots keeps the start of a large fleet from running a program for every cluster at once.
var credentialsSlots = make(chan struct{}, 4)
