// Package cluster turns kubeconfigs into connections, and failures into text that is safe to show.
//
// A Kubeconfig is parsed once. Resolving it reads the files that it refers to and gives an Access, a plain
// value: whoever polls Resolve sees each rotation as a new value, and connects again. client-go's own
// loading is not used, because it reads files and runs plugins before a kubeconfig can be vetted, shares
// transports that can never be closed, and quotes credentials in its errors.
package cluster

import (
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

var errBadServer = source.Misconfigured("the server is not an http or https URL")

// Access is the address and credentials of a cluster, or the reason why there are none.
type Access struct {
	cluster  api.Cluster
	user     api.AuthInfo
	identity identity
	// tunnel is set, and nothing else, for a cluster that is read through its agent.
	tunnel Tunnel
	// client is set, with the server's address, for a command that has client-go log in.
	client http.RoundTripper
	fault  Fault
	// holder names where the credential is kept, if that is not in a kubeconfig on disk.
	holder string
	// host is set for another replica, which is never reached through a proxy. The credential is still the host's.
	host *api.Cluster
}

// NoAccess returns the Access of a cluster that cannot be tried.
func NoAccess(fault Fault) Access { return Access{fault: fault} }

// Of returns the Access of a planned cluster.
func Of(planned *plan.Cluster) Access {
	if planned.Access == nil {
		return NoAccess(planned.Fault)
	}
	return planned.Access.(Access) // A plan only carries it, so that planning needs no code for connections.
}

// ThroughClient returns the Access of a command, which takes whatever kubectl takes.
func ThroughClient(server string, client http.RoundTripper) Access {
	return Access{cluster: api.Cluster{Server: server}, client: client}
}

// Fingerprint tells clusters apart, by their addresses and certificate authorities.
func (a *Access) Fingerprint() string {
	return payload.Digest(append([]byte(a.Server()+" "), a.cluster.CertificateAuthorityData...))
}

// Fault returns why the cluster cannot be tried, or the zero Fault.
func (a *Access) Fault() Fault { return a.fault }

// Equal reports whether a connection made from one would serve for the other.
func (a *Access) Equal(other *Access) bool { return reflect.DeepEqual(a, other) }

// PeerHeader marks each request of one replica to another.
const PeerHeader = "Mirror-Peer"

// ToPeer returns an Access with the same credential, for the replica at address.
func (a Access) ToPeer(address, serverName string, authority []byte) Access {
	a.host = new(a.cluster)
	a.cluster = api.Cluster{
		Server: "https://" + address, TLSServerName: serverName, CertificateAuthorityData: authority,
		DisableCompression: true,
	}
	return a
}

// Server returns the server's URL without any credential in it, or "" if there is none.
func (a Access) Server() string {
	server, err := a.serverURL()
	if err != nil {
		return ""
	}
	return server.String()
}

func (a *Access) serverURL() (*url.URL, error) {
	address := a.cluster.Server
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errBadServer
	}
	prefix := strings.TrimSuffix(path.Join("/", server.Path), "/")
	return &url.URL{Scheme: server.Scheme, Host: server.Host, Path: prefix}, nil
}

func (a *Access) isPlainHTTP() bool {
	return strings.HasPrefix(a.Server(), "http://")
}
