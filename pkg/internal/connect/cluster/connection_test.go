package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"example.io/inputmirror/pkg/internal/model/source"
)

// echo answers with the Authorization header, and refuses the request if its path is /refuse.
func echo(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/refuse" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprint(w, r.Header.Get("Authorization"))
}

func startEcho(t *testing.T) api.Cluster {
	server := httptest.NewTLSServer(http.HandlerFunc(echo))
	t.Cleanup(server.Close)
	authority, err := cert.EncodeCertificates(server.Certificate())
	require.NoError(t, err)
	return api.Cluster{Server: server.URL, CertificateAuthorityData: authority}
}

func connect(t *testing.T, cluster api.Cluster, user api.AuthInfo) *Connection {
	connection, err := Connect(t.Context(), new(FromParts(cluster, user).Resolve()),
		SocketOptions{PingInterval: time.Minute})
	require.NoError(t, err)
	return connection
}

func get(ctx context.Context, connection *Connection, path string) (string, error) {
	response, err := connection.Send(ctx, path, nil, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestATokenIsSentOnlyOverTLS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(echo))
	defer plain.Close()
	for want, cluster := range map[string]api.Cluster{"Bearer token": startEcho(t), "": {Server: plain.URL}} {
		got, err := get(t.Context(), connect(t, cluster, api.AuthInfo{Token: "token"}), "/")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestEachFailureToConnectHasItsOwnCause(t *testing.T) {
	good := startEcho(t)
	answering := func(status int) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	for want, cluster := range map[Fault]api.Cluster{
		source.Misconfigured("the server's certificate is not signed by the kubeconfig's certificate authority"): {
			Server: good.Server,
		},
		source.Misconfigured("the server's certificate is not valid for its address"): {
			Server: good.Server, CertificateAuthorityData: good.CertificateAuthorityData, TLSServerName: "other",
		},
		source.Misconfigured("the server does not speak TLS"): {Server: answering(http.StatusOK)},
		source.Misconfigured("the proxy asks for a user and password that it accepts"): {
			Server: good.Server, ProxyURL: "http://" + answering(http.StatusProxyAuthRequired),
		},
		source.Unreachable("the proxy answered HTTP 502"): {
			Server: good.Server, ProxyURL: "http://" + answering(http.StatusBadGateway),
		},
	} {
		_, err := get(t.Context(), connect(t, cluster, api.AuthInfo{}), "/")
		assert.Equal(t, want, Classify(err), "%v", err)
	}
}
