package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"syscall"

	"example.io/inputmirror/pkg/internal/model/source"
)

// Fault is why a cluster cannot be read.
type Fault = source.Fault

// NoAnswer covers both timeouts and broken connections, so the message does not flap during one outage.
var NoAnswer = source.Unreachable("the connection timed out or was cut")

// Classify returns the Fault that an error from a request amounts to.
func Classify(err error) Fault {
	if fault, ok := errors.AsType[Fault](err); ok {
		return fault
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return source.Misconfigured("the server's certificate has expired or is not valid yet")
	}
	if is[x509.HostnameError](err) {
		return source.Misconfigured("the server's certificate is not valid for its address")
	}
	if is[*tls.CertificateVerificationError](err) {
		return source.Misconfigured("the server's certificate is not signed by the kubeconfig's certificate authority")
	}
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case operation != nil && operation.Op == "proxyconnect":
		return source.Unreachable("the proxy cannot be reached")
	case operation != nil && operation.Op == "remote error":
		return source.Unreachable("the server refused the TLS handshake")
	case is[tls.RecordHeaderError](err):
		return source.Misconfigured("the server does not speak TLS")
	case is[*net.DNSError](err):
		return source.Unreachable("the server's name cannot be resolved")
	case errors.Is(err, syscall.ECONNREFUSED):
		return source.Unreachable("connection refused")
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return source.Unreachable("no route to the server")
	default:
		return NoAnswer
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
