package servingcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far before its issue a certificate is valid.
const clockSkew = time.Hour

// pair is a self-signed certificate and its key, as one PEM text.
type pair struct {
	pem  []byte
	leaf *x509.Certificate
}

func parsePair(pem []byte) (pair, bool) {
	parsed, err := tls.X509KeyPair(pem, pem)
	return pair{pem, parsed.Leaf}, err == nil
}

func issue(dnsName string, now time.Time, lifetime time.Duration) (pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "mirror-apiserver " + rand.Text()},
		DNSNames:  []string{dnsName},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return pair{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return pair{}, err
	}
	certificatePEM, certificateErr := certutil.EncodeCertificates(leaf)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return pair{slices.Concat(certificatePEM, keyPEM), leaf}, errors.Join(certificateErr, keyErr)
}

func (p pair) age(now time.Time) time.Duration { return now.Sub(p.leaf.NotBefore.Add(clockSkew)) }

// keyring is the valid pairs of the Secret, the newest first. Its methods are the rules of rotation.
type keyring []pair

var slots = []string{"newest.pem", "previous.pem"}

func readKeyring(data map[string][]byte, dnsName string, now time.Time) (ring keyring) {
	for _, slot := range slots {
		if p, ok := parsePair(data[slot]); ok && now.Before(p.leaf.NotAfter) && p.leaf.VerifyHostname(dnsName) == nil {
			ring = append(ring, p)
		}
	}
	return ring
}

func (ring keyring) secretData() map[string][]byte {
	data := map[string][]byte{}
	for i, p := range ring[:min(len(ring), len(slots))] {
		data[slots[i]] = p.pem
		certificate, _ := certutil.EncodeCertificates(p.leaf) // It writes to memory.
		data["ca.crt"] = append(data["ca.crt"], certificate...)
	}
	return data
}

func (ring keyring) needsNewPair(now time.Time, lifetime time.Duration) bool {
	return len(ring) == 0 || ring[0].age(now) >= lifetime/2 || ring[0].leaf.NotAfter.Sub(now) <= ring[0].age(now)
}

// bundle returns what the APIService should trust, given what it trusts now. A certificate that has left the
// Secret stays until every replica has had time to move on from it.
func (ring keyring) bundle(
	trusted []*x509.Certificate, now time.Time, propagationDelay time.Duration,
) []*x509.Certificate {
	var bundle []*x509.Certificate
	for _, p := range ring {
		bundle = append(bundle, p.leaf)
	}
	if ring[0].age(now) < 2*propagationDelay {
		for _, certificate := range trusted {
			if !slices.ContainsFunc(bundle, certificate.Equal) {
				bundle = append(bundle, certificate)
			}
		}
	}
	return bundle
}

// choose returns the pair to serve. A new one waits until those who verify it have had time to learn of it,
// unless nothing else would be trusted.
func (ring keyring) choose(
	serving *pair, trusted []*x509.Certificate, now time.Time, propagationDelay time.Duration,
) pair {
	candidates := slices.Clone(ring)
	if serving != nil && now.Before(serving.leaf.NotAfter) {
		candidates = append(candidates, *serving)
	}
	candidates = slices.DeleteFunc(candidates, func(p pair) bool { return !slices.ContainsFunc(trusted, p.leaf.Equal) })
	if at := slices.IndexFunc(candidates, func(p pair) bool { return p.age(now) >= propagationDelay }); at >= 0 {
		return candidates[at]
	}
	if len(candidates) > 0 {
		return candidates[len(candidates)-1]
	}
	return ring[0]
}
