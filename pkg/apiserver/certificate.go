package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/serve/servingcert"
)

func (o *Options) checkCertificate() error {
	switch namespace, name, _ := strings.Cut(o.certificateSecret, "/"); {
	case o.certificateSecret == "":
		return nil
	case o.serving.ServerCert.CertKey.CertFile != "":
		return errors.New("give only one of --serving-cert-secret and --tls-cert-file")
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("--serving-cert-secret %q is not NAMESPACE/NAME", o.certificateSecret)
	default:
		return nil
	}
}

// provideCertificate gives the server a certificate if no file does.
func (o *Options) provideCertificate(ctx context.Context) error {
	if o.certificateSecret == "" {
		return o.serving.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)})
	}
	host, err := newClient(o.kubeconfig, o.authorization.ClientTimeout)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	namespace, name, _ := strings.Cut(o.certificateSecret, "/")
	issuer := &servingcert.Issuer{
		Host: host, Secret: types.NamespacedName{Namespace: namespace, Name: name}, Lifetime: o.certificateLifetime,
		DNSName: apiservice.DNSName(types.NamespacedName{Namespace: namespace, Name: serverName}),
	}
	o.serving.ServerCert.GeneratedCert = issuer
	return issuer.Start(ctx)
}
