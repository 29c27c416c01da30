package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"example.io/inputmirror/pkg/internal/model/source"
)

const userAgent = "mirror-apiserver"

// Connection sends requests to one cluster with one Access. It follows no redirect and logs nothing.
type Connection struct {
	server *url.URL
	sender http.RoundTripper
	peer   bool
}

// Connect prepares a Connection, whose sockets and plugin end with ctx.
func Connect(ctx context.Context, access *Access, options SocketOptions) (*Connection, error) {
	if access.fault != (Fault{}) {
		return nil, access.fault
	}
	if access.tunnel != nil {
		return &Connection{server: &url.URL{Scheme: "http", Host: "agent"}, sender: access.tunnel}, nil
	}
	server, err := access.serverURL()
	if err != nil {
		return nil, err
	}
	if access.client != nil {
		return &Connection{server: server, sender: access.client}, nil
	}
	proxy, err := access.proxy()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := access.tlsConfig()
	if err != nil {
		return nil, err
	}
	base := &rotatingTransport{
		lifetime: ctx, options: options, proxy: proxy, tlsConfig: tlsConfig,
		disableCompression: access.cluster.DisableCompression,
	}

	connection := &Connection{server: server, sender: base, peer: access.host != nil}
	switch user := &access.user; {
	case user.Token != "":
		if !httpguts.ValidHeaderFieldValue(user.Token) {
			return nil, source.Misconfigured("the token holds a line break or a control character")
		}
		connection.sender = transport.NewBearerAuthRoundTripper(user.Token, base)
	case user.Username != "" || user.Password != "":
		connection.sender = transport.NewBasicAuthRoundTripper(user.Username, user.Password, base)
	case access.identity.tokens != nil:
		connection.sender = &credentialSender{cache: access.identity.tokens.use(ctx, access.identity), next: base}
	case user.Exec != nil:
		cache := &credentialCache{lifetime: ctx, source: &plugin{access}, certificateChanged: base.rotate}
		connection.sender = &credentialSender{cache: cache, next: base}
		tlsConfig.GetClientCertificate = cache.clientCertificate
	}
	if user := &access.user; user.Impersonate != "" {
		connection.sender = transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{
			UserName: user.Impersonate,
			UID:      user.ImpersonateUID,
			Groups:   user.ImpersonateGroups,
			Extra:    user.ImpersonateUserExtra,
		}, connection.sender)
	}
	return connection, nil
}

// Send makes a JSON request: a POST if there is a body, else a GET. Pass its error to Classify.
func (c *Connection) Send(ctx context.Context, path string, query url.Values, body []byte) (*http.Response, error) {
	request, err := c.NewRequest(ctx, path, query, body)
	if err != nil {
		return nil, err
	}
	return c.RoundTrip(request)
}

// NewRequest returns the request that Send makes, for RoundTrip.
func (c *Connection) NewRequest(
	ctx context.Context, path string, query url.Values, body []byte,
) (*http.Request, error) {
	target, method := url.URL{Path: c.server.Path + path, RawQuery: query.Encode()}, http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Accept":       {"application/json"},
		"Content-Type": {"application/json"},
		"User-Agent":   {userAgent},
	}
	return request, nil
}

// PathPrefix is what the server's URL has before the paths of the API.
func (c *Connection) PathPrefix() string { return c.server.Path }

// RoundTrip sends a request to the server, whatever host it names.
func (c *Connection) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = c.server.Scheme, c.server.Host, ""
	if c.peer {
		request.Header.Set(PeerHeader, "true")
	}
	return c.sender.RoundTrip(request)
}

func (a *Access) proxy() (func(*http.Request) (*url.URL, error), error) {
	if a.host != nil {
		return nil, nil
	}
	if a.cluster.ProxyURL == "" {
		return utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment), nil
	}
	proxy, err := ParseProxy(a.cluster.ProxyURL)
	return http.ProxyURL(proxy), err
}

// ParseProxy does not quote the URL in its error.
func ParseProxy(text string) (*url.URL, error) {
	proxy, err := url.Parse(text)
	if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
		return nil, source.Misconfigured("proxy-url is not an http, https or socks5 URL")
	}
	return proxy, nil
}

func (a *Access) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         a.cluster.TLSServerName,
		InsecureSkipVerify: a.cluster.InsecureSkipTLSVerify,
	}
	if authority := a.cluster.CertificateAuthorityData; len(authority) > 0 {
		if config.InsecureSkipVerify {
			return nil, source.Misconfigured("a certificate authority and insecure-skip-tls-verify cannot both be set")
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, source.Misconfigured("the certificate authority is not a PEM certificate")
		}
	}
	if len(a.user.ClientCertificateData) > 0 {
		certificate, err := tls.X509KeyPair(a.user.ClientCertificateData, a.user.ClientKeyData)
		if err != nil {
			return nil, source.Misconfigured("the client certificate and key are not a matching PEM pair")
		}
		// With config.Certificates, Go would not send it to a server that names other CAs, which would hide the 401.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	return config, nil
}
