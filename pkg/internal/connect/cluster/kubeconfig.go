package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/internal/model/source"
)

const maxFileBytes = 8 << 20

// Kubeconfig is one context of a kubeconfig, whose files have not been read.
type Kubeconfig struct {
	unresolved Access
	directory  string
}

// Unusable returns a Kubeconfig that resolves to the fault.
func Unusable(fault Fault) Kubeconfig { return Kubeconfig{unresolved: NoAccess(fault)} }

// Fault returns why the Kubeconfig is unusable, or the zero Fault.
func (k Kubeconfig) Fault() Fault { return k.unresolved.fault }

// FromParts returns the Kubeconfig with this cluster and user.
func FromParts(cluster api.Cluster, user api.AuthInfo) Kubeconfig {
	return Kubeconfig{unresolved: Access{cluster: cluster, user: user}}
}

// Resolver returns a function that reads the current credentials of a kubeconfig file, or with no path of the Pod.
// The function is for one goroutine.
func Resolver(path string) func() Access {
	if path == "" {
		return inCluster().Resolve
	}
	return (&File{Path: path}).Resolve
}

func inCluster() Kubeconfig {
	config, err := rest.InClusterConfig()
	if err != nil {
		return Unusable(source.Misconfigured("there is no --kubeconfig, and this is not a Pod"))
	}
	return Kubeconfig{unresolved: Access{
		cluster: api.Cluster{Server: config.Host, CertificateAuthority: config.CAFile},
		user:    api.AuthInfo{TokenFile: config.BearerTokenFile},
		holder:  "the Pod's ServiceAccount",
	}}
}

// Parse picks a context, by default the current or only one. Relative paths start from directory.
func Parse(content []byte, context, directory string) Kubeconfig {
	config, err := clientcmd.Load(content)
	if err != nil {
		return Unusable(source.Misconfigured("the kubeconfig cannot be parsed"))
	}
	chosen := config.Contexts[cmp.Or(context, config.CurrentContext)]
	switch {
	case chosen != nil:
	case context != "":
		return Unusable(source.Misconfigured("the kubeconfig has no context %q", context))
	case len(config.Contexts) == 1 && config.CurrentContext == "":
		chosen = slices.Collect(maps.Values(config.Contexts))[0]
	default:
		return Unusable(source.Misconfigured("the kubeconfig has no usable current-context"))
	}
	cluster, user := config.Clusters[chosen.Cluster], config.AuthInfos[chosen.AuthInfo]
	if cluster == nil {
		return Unusable(source.Misconfigured("the kubeconfig's context names a cluster that it does not define"))
	}
	if user == nil && chosen.AuthInfo != "" && !strings.HasPrefix(cluster.Server, "http://") {
		return Unusable(source.Misconfigured("the kubeconfig's context names a user that it does not define"))
	}
	kubeconfig := FromParts(*cluster, ptr.Deref(user, api.AuthInfo{}))
	kubeconfig.directory = directory
	return kubeconfig
}

// Untrusted refuses a kubeconfig that would have this process run a program or read a file.
func (k Kubeconfig) Untrusted() Kubeconfig {
	cluster, user := &k.unresolved.cluster, &k.unresolved.user
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"exec", user.Exec != nil},
		{"auth-provider", user.AuthProvider != nil},
		{"tokenFile", user.TokenFile != ""},
		{"client-certificate", user.ClientCertificate != ""},
		{"client-key", user.ClientKey != ""},
		{"certificate-authority", cluster.CertificateAuthority != ""},
	} {
		if field.set {
			return Unusable(source.Misconfigured(
				"a discovered kubeconfig may not use %s: its credentials must be inline, or come from the rule's identity",
				field.name))
		}
	}
	return k
}

// Resolve reads the files that the kubeconfig refers to, and keeps only the credentials that kubectl would send.
func (k Kubeconfig) Resolve() Access {
	access := k.unresolved
	for _, step := range []func(*Access) error{validate, k.readCertificates, k.chooseCredential} {
		err := step(&access)
		if err != nil {
			return NoAccess(Classify(err))
		}
	}
	return access
}

// validate refuses what kubectl refuses because it leaves open who the user is, or whom to trust.
// clientcmd's own checks open the files, and quote their paths.
func validate(access *Access) error {
	cluster, user := &access.cluster, &access.user
	hasCertificate := user.ClientCertificate != "" || len(user.ClientCertificateData) > 0
	impersonatesInPart := user.ImpersonateUID != "" || len(user.ImpersonateGroups)+len(user.ImpersonateUserExtra) > 0
	switch {
	case impersonatesInPart && user.Impersonate == "":
		return source.Misconfigured("as-uid, as-groups and as-user-extra need a user to impersonate, in as")
	case user.Token != "" && user.Username+user.Password != "",
		user.TokenFile != "" && user.Username != "" && !access.isPlainHTTP():
		return source.Misconfigured("a token and a username or password cannot both be set")
	case cluster.CertificateAuthority != "" && len(cluster.CertificateAuthorityData) > 0:
		return source.Misconfigured("certificate-authority and certificate-authority-data cannot both be set")
	case user.ClientCertificate != "" && len(user.ClientCertificateData) > 0:
		return source.Misconfigured("client-certificate and client-certificate-data cannot both be set")
	case hasCertificate && (user.ClientKey != "") == (len(user.ClientKeyData) > 0):
		return source.Misconfigured("a client certificate needs exactly one of client-key and client-key-data")
	}
	return nil
}

func (k Kubeconfig) readCertificates(access *Access) error {
	cluster, user := &access.cluster, &access.user
	if user.ClientCertificate == "" && len(user.ClientCertificateData) == 0 {
		user.ClientKey, user.ClientKeyData = "", nil // kubectl ignores a key without a certificate.
	}
	for _, file := range []struct {
		field, path string
		content     *[]byte
	}{
		{"certificate-authority", cluster.CertificateAuthority, &cluster.CertificateAuthorityData},
		{"client-certificate", user.ClientCertificate, &user.ClientCertificateData},
		{"client-key", user.ClientKey, &user.ClientKeyData},
	} {
		if file.path == "" {
			continue
		}
		content, err := readFile("the kubeconfig's "+file.field, k.absolute(file.path))
		if err != nil {
			return err
		}
		*file.content = content
	}
	return nil
}

// chooseCredential leaves at most one of a token, a password and a plugin, by client-go's precedence.
func (k Kubeconfig) chooseCredential(access *Access) error {
	cluster, user := &access.cluster, &access.user
	if access.isPlainHTTP() {
		// No credential is sent in the clear. Impersonation still is, since it narrows the rights of a proxy.
		*cluster = api.Cluster{
			Server: cluster.Server, ProxyURL: cluster.ProxyURL, DisableCompression: cluster.DisableCompression,
		}
		*user = api.AuthInfo{
			Impersonate: user.Impersonate, ImpersonateUID: user.ImpersonateUID,
			ImpersonateGroups: user.ImpersonateGroups, ImpersonateUserExtra: user.ImpersonateUserExtra,
		}
		return nil
	}
	if user.AuthProvider != nil {
		return source.Misconfigured("auth-provider is not supported; use an exec plugin")
	}
	if user.TokenFile != "" {
		content, err := readFile("the kubeconfig's tokenFile", k.absolute(user.TokenFile))
		switch {
		case err == nil:
			user.Token = string(content)
		case user.Token == "":
			return err
		default:
			user.TokenFile = "" // The inline token stands in until the file can be read.
		}
	}
	if user.Username == "" {
		user.Password = ""
	}
	server, err := url.Parse(cluster.Server)
	if err == nil && server.User != nil { // net/http sends this login, and client-go then adds no other.
		user.Token, user.Exec = "", nil
		user.Username = server.User.Username()
		user.Password, _ = server.User.Password()
	}
	if user.Token != "" || user.Username != "" || len(user.ClientCertificateData) > 0 {
		user.Exec = nil
	}
	user.Token = strings.TrimSpace(user.Token)
	if user.Exec != nil && strings.ContainsRune(user.Exec.Command, filepath.Separator) {
		user.Exec = new(*user.Exec)
		user.Exec.Command = k.absolute(user.Exec.Command)
	}
	return nil
}

func (k Kubeconfig) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	// A relative directory would turn ./plugin into plugin, which is looked up in PATH.
	directory, _ := filepath.Abs(k.directory)
	return filepath.Join(directory, path)
}

// File is a kubeconfig on disk. It is parsed again only when its content changes.
type File struct {
	Path, Context string

	content []byte
	parsed  Kubeconfig
}

// Resolve reads the kubeconfig and the files that it refers to.
func (f *File) Resolve() Access { return f.Load().Resolve() }

// Load reads the kubeconfig alone.
func (f *File) Load() Kubeconfig {
	content, err := readFile("the kubeconfig", f.Path)
	if err != nil {
		return Unusable(Classify(err))
	}
	if !bytes.Equal(content, f.content) {
		f.content, f.parsed = content, Parse(content, f.Context, filepath.Dir(f.Path))
	}
	return f.parsed
}

// readFile leaves the path out of its errors: a credential that is pasted in its place would be shown.
func readFile(what, path string) ([]byte, error) {
	var content []byte
	info, err := os.Stat(path)
	if err == nil {
		if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
			return nil, source.Misconfigured("%s is not a regular file of at most %d bytes", what, maxFileBytes)
		}
		content, err = os.ReadFile(path)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, source.Misconfigured("%s cannot be read: %v", what, failure.Err)
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, source.Misconfigured("%s is empty", what)
	}
	return content, err
}
