// Package servingcert issues and rotates the server's certificate, and keeps the APIService's caBundle right.
//
// The replicas share self-signed certificates through one Secret, and each runs the same loop, with the
// API server's optimistic locking as the only coordination. A certificate is trusted well before it is
// served, and for a while after, so a rotation fails no request. The libraries for this need a
// controller-runtime manager and wait for the kubelet to mount the Secret.
package servingcert

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/apiservice"
)

// Issuer is the generic server's source of its serving certificate.
type Issuer struct {
	Host     kubernetes.Interface
	Secret   types.NamespacedName
	DNSName  string
	Lifetime time.Duration

	serving   atomic.Pointer[pair]
	listeners sync.Map
}

var _ dynamiccertificates.CertKeyContentProvider = (*Issuer)(nil)

// Name implements dynamiccertificates.CertKeyContentProvider.
func (i *Issuer) Name() string { return "Secret " + i.Secret.String() }

// CurrentCertKeyContent implements dynamiccertificates.CertKeyContentProvider.
func (i *Issuer) CurrentCertKeyContent() (certificate, key []byte) {
	p := i.serving.Load()
	certificate, _ = certutil.EncodeCertificates(p.leaf) // It writes to memory.
	return certificate, p.pem
}

// AddListener implements dynamiccertificates.Notifier.
func (i *Issuer) AddListener(listener dynamiccertificates.Listener) {
	i.listeners.Store(listener, struct{}{})
}

// propagationDelay is how long the aggregators and the other replicas are given to learn of a change.
func (i *Issuer) propagationDelay() time.Duration { return min(5*time.Minute, i.Lifetime/6) }

// Start returns once there is a certificate to serve, and keeps it current until ctx ends.
func (i *Issuer) Start(ctx context.Context) error {
	if err := i.refresh(ctx); i.serving.Load() == nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := i.refresh(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot keep the serving certificate current")
		}
	}, min(2*time.Second, i.propagationDelay()/4))
	return nil
}

func (i *Issuer) refresh(ctx context.Context) error {
	var ring keyring
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultRetry, lostRace, func() (err error) {
		ring, err = i.renewSecret(ctx)
		return err
	}); err != nil {
		return fmt.Errorf("keeping certificates in the Secret %s: %w", i.Secret, err)
	}

	var trusted []*x509.Certificate
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		trusted, err = i.publish(ctx, ring)
		return err
	})
	if serving := i.serving.Load(); err == nil || serving == nil {
		chosen := ring.choose(serving, trusted, time.Now(), i.propagationDelay())
		if serving == nil || !chosen.leaf.Equal(serving.leaf) {
			i.serve(chosen)
		}
	}
	if err != nil {
		return fmt.Errorf("keeping the APIService's caBundle: %w", err)
	}
	return nil
}

func (i *Issuer) serve(chosen pair) {
	klog.InfoS("Serving a certificate", "expires", chosen.leaf.NotAfter)
	i.serving.Store(&chosen)
	for listener := range i.listeners.Range {
		listener.(dynamiccertificates.Listener).Enqueue()
	}
}

func (i *Issuer) renewSecret(ctx context.Context) (keyring, error) {
	secrets, now := i.Host.CoreV1().Secrets(i.Secret.Namespace), time.Now()
	secret, err := secrets.Get(ctx, i.Secret.Name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: i.Secret.Name}}
	} else if err != nil {
		return nil, err
	}
	ring := readKeyring(secret.Data, i.DNSName, now)
	if !ring.needsNewPair(now, i.Lifetime) {
		return ring, nil
	}
	newest, err := issue(i.DNSName, now, i.Lifetime)
	if err != nil {
		return nil, err
	}
	secret.Data = append(keyring{newest}, ring...).secretData()
	if missing {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return readKeyring(secret.Data, i.DNSName, now), err
}

// publish returns what the APIService trusts afterwards.
func (i *Issuer) publish(ctx context.Context, ring keyring) ([]*x509.Certificate, error) {
	registration, err := apiservice.Get(ctx, i.Host)
	if err != nil {
		return nil, err
	}
	trusted, _ := certutil.ParseCertsPEM(registration.Spec.CABundle) // What cannot be parsed is not trusted.
	trusted = ring.bundle(trusted, time.Now(), i.propagationDelay())
	bundle, err := certutil.EncodeCertificates(trusted...)
	if err == nil && !bytes.Equal(bundle, registration.Spec.CABundle) {
		err = registration.SetCABundle(ctx, i.Host, bundle)
	}
	return trusted, err
}
