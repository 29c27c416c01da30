package token

import (
	"bytes"
	"context"
	"crypto/x509"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	// AuthoritiesConfigMap is in every namespace. During a rotation it has both the old authority and the new one.
	AuthoritiesConfigMap = "kube-root-ca.crt"
	// AuthoritiesKey has them there. In a stored Secret it has what was last read from there.
	AuthoritiesKey = "ca.crt"
)

// followAuthorities changes the kubeconfig and the Secret, if the cluster's authorities have changed. What the
// kubeconfig trusts beside those stays, such as the authority of a proxy.
func (a *account) followAuthorities(ctx context.Context, secret *corev1.Secret, kubeconfig *api.Config) {
	read := func(a *account) []byte {
		published, err := ask[corev1.ConfigMap](ctx, a, "/configmaps/"+AuthoritiesConfigMap, nil)
		if err != nil {
			return nil // An outage shows elsewhere, and an account may lack the right.
		}
		return []byte(published.Data[AuthoritiesKey])
	}
	earlier, published := secret.Data[AuthoritiesKey], read(a)
	if len(certificates(published)) == 0 || bytes.Equal(earlier, published) {
		return
	}
	address := slices.Collect(maps.Values(kubeconfig.Clusters))[0]
	trusted := address.CertificateAuthorityData
	if len(without(trusted, slices.Concat(earlier, []byte("\n"), published))) == len(certificates(trusted)) {
		return // The address has a certificate from elsewhere.
	}
	trusting := func(bundle []byte) []byte {
		address.CertificateAuthorityData = AddAuthorities(bundle, published)
		text, _ := clientcmd.Write(*kubeconfig) // It was read from such text.
		return text
	}
	secret.Data[KubeconfigKey] = trusting(trusted)
	// An authority that is no longer published goes only once the server's certificate does without it.
	others, _ := cert.EncodeCertificates(without(trusted, earlier)...) // It writes to memory.
	if next, err := accountIn(ctx, trusting(others)); err == nil && read(next) != nil {
		secret.Data[KubeconfigKey], secret.Data[AuthoritiesKey] = trusting(others), published
	}
}

// AddAuthorities returns a PEM bundle with the certificates of both.
func AddAuthorities(bundle, more []byte) []byte {
	added := without(more, bundle)
	if len(added) == 0 {
		return bundle
	}
	joined, _ := cert.EncodeCertificates(append(certificates(bundle), added...)...) // It writes to memory.
	return joined
}

func certificates(bundle []byte) []*x509.Certificate {
	parsed, _ := cert.ParseCertsPEM(bundle) // A bundle that is empty or damaged has none.
	return parsed
}

func without(bundle, removed []byte) []*x509.Certificate {
	others := certificates(removed)
	return slices.DeleteFunc(certificates(bundle), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(others, c.Equal)
	})
}
