package join

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/internal/connect/token"
)

// chooseAddress decides how the holder's Pod reaches the issuer. Of the context it takes only the address and the
// certificate authority.
func (r *run) chooseAddress(ctx context.Context) error {
	server, flag := r.Server, "--server"
	r.issuer, r.holder = r.remote, r.host.site
	if r.hasAgent() {
		r.issuer, r.holder, server, flag = r.host.site, r.remote, r.HostServer, "--host-server"
	}
	own := r.issuer.config
	r.address = api.Cluster{Server: own.Host, TLSServerName: own.ServerName, DisableCompression: own.DisableCompression}
	if ptr.Deref(server, "") != "" {
		r.address.Server, r.address.TLSServerName = *server, ""
	}
	parsed, err := url.Parse(r.address.Server)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" || strings.ContainsAny(r.address.Server, "@?#") {
		return fmt.Errorf("%s needs an https:// address without a login; give one with %s", r.issuer.title, flag)
	}
	if before := r.host.joined; before != nil && before.Address != r.address.Server {
		r.Warn("the address for Pods changes from %s to %s; %s sets it", before.Address, r.address.Server, flag)
	}
	stored, err := r.storedAddress(ctx)
	if err != nil {
		return err
	}
	authority := stored.CertificateAuthorityData
	r.chooseProxy(stored)
	err = r.chooseAuthority(ctx, stored)
	if before := r.host.joined; before != nil {
		r.isRerouted = before.Address != r.address.Server || stored.ProxyURL != r.address.ProxyURL ||
			!bytes.Equal(authority, r.address.CertificateAuthorityData) || !ptr.Equal(before.Image, r.Image) ||
			!ptr.Equal(before.ImagePullSecret, r.ImagePullSecret)
	}
	return err
}

// storedAddress returns what the Secret has, or nothing.
func (r *run) storedAddress(ctx context.Context) (*api.Cluster, error) {
	secret, err := r.holder.client.CoreV1().Secrets(r.holder.namespace).Get(ctx, r.holder.name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, r.holder.failed(err, "reading the Secret "+r.holder.name)
	}
	if kubeconfig, err := clientcmd.Load(secret.Data[token.KubeconfigKey]); err == nil && len(kubeconfig.Clusters) == 1 {
		return slices.Collect(maps.Values(kubeconfig.Clusters))[0], nil
	}
	return &api.Cluster{}, nil
}

func (r *run) chooseProxy(stored *api.Cluster) {
	r.address.ProxyURL = ptr.Deref(r.ProxyURL, stored.ProxyURL)
	switch {
	case r.ProxyURL != nil:
	case strings.Contains(stored.ProxyURL, "@"):
		r.Warn("the Secret keeps its proxy, with a login; --proxy-url replaces it")
	case stored.ProxyURL == "" && r.issuer.config.Proxy != nil:
		r.Warn("the proxy of %s is not stored; if Pods need one, give --proxy-url", r.issuer.title)
	}
}

func (r *run) chooseAuthority(ctx context.Context, stored *api.Cluster) error {
	own, chosen := r.issuer.config, &r.address.CertificateAuthorityData
	if r.Authority != nil {
		stored.CertificateAuthorityData, r.HasOwnAuthority = *r.Authority, len(*r.Authority) > 0
	}
	*chosen = stored.CertificateAuthorityData
	switch {
	case len(*chosen) > 0 && (r.HasOwnAuthority || own.Insecure):
		return nil
	case own.Insecure:
		return fmt.Errorf("%s has insecure-skip-tls-verify, so its token could be stolen; give --certificate-authority",
			r.issuer.title)
	case r.Authority == nil && stored.Server == r.address.Server && (len(*chosen) == 0 || own.Host != stored.Server):
		return nil // This context says nothing new about that address.
	}
	*chosen = token.AddAuthorities(*chosen, own.CAData)
	if own.Host == r.address.Server || len(own.CAData) == 0 && strings.HasPrefix(own.Host, "https://") {
		return nil // Without any, the public authorities count.
	}
	// The context may be that of a login proxy, which has an authority of its own.
	published, err := r.issuer.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).
		Get(ctx, token.AuthoritiesConfigMap, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("%w; give --certificate-authority", r.issuer.failed(err, "reading its certificate authority"))
	}
	*chosen = token.AddAuthorities(*chosen, []byte(published.Data[token.AuthoritiesKey]))
	return nil
}
