package cluster

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/cert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// maxUnixSeconds is the end of the year 9999, the last that RFC 3339 can show.
const maxUnixSeconds = 253402300799

// Validity is when a credential says that it can be used. A time that it does not state is zero.
type Validity struct {
	Issued, Expires time.Time
	// Subject is the user that a token names.
	Subject string
	// credential names it in a message.
	credential string
}

// Lifetime is 0 unless both times are known.
func (v Validity) Lifetime() time.Duration {
	if v.Issued.IsZero() || v.Expires.IsZero() {
		return 0
	}
	return v.Expires.Sub(v.Issued)
}

// FromSecret returns the Access with a note of the Secret that it came from, for messages.
func (a Access) FromSecret(namespace, name string) Access {
	a.holder = "the Secret " + namespace + "/" + name
	return a
}

// Validity returns the validity of the token or the client certificate, whichever expires first.
// An exec plugin's credential has none, since the plugin is run again when it expires.
func (a *Access) Validity() Validity {
	if a.tunnel != nil {
		return a.tunnel.Validity()
	}
	token, certificate := TokenValidity(a.user.Token), certificateValidity(a.user.ClientCertificateData)
	if a.user.TokenFile != "" {
		token.credential += " in the tokenFile"
	}
	if a.user.ClientCertificate != "" {
		certificate.credential += " file"
	}
	if token.Expires.IsZero() || !certificate.Expires.IsZero() && certificate.Expires.Before(token.Expires) {
		return certificate
	}
	return token
}

// Unauthorized returns the fault to show when the server answers 401.
func (a *Access) Unauthorized() Fault {
	cause := "the credential was not accepted"
	switch {
	case a.tunnel != nil:
		return Fault{Reason: v1alpha1.ReasonUnauthorized, Cause: "the agent's credential was not accepted"}
	case a.identity.audience != "":
		cause = "the token was not accepted; the cluster must trust the host's issuer, for the audience " +
			a.identity.audience
	case a.identity.provider != "":
		cause = fmt.Sprintf("the token from %s was not accepted", a.identity.provider)
	}
	validity := a.Validity()
	if !validity.Expires.IsZero() && time.Now().After(validity.Expires) {
		cause = fmt.Sprintf("the %s of %s expired at %s",
			validity.credential, cmp.Or(a.holder, "the kubeconfig"), validity.Expires.UTC().Format(time.RFC3339))
	}
	return Fault{Reason: v1alpha1.ReasonUnauthorized, Cause: cause}
}

// TokenValidity reads a JWT without verifying it. The result only explains and warns: the server decides.
func TokenValidity(token string) Validity {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return Validity{}
	}
	var claims struct {
		Subject   string  `json:"sub"`
		IssuedAt  float64 `json:"iat"`
		NotBefore float64 `json:"nbf"`
		Expires   float64 `json:"exp"`
	}
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(text, &claims) != nil {
		return Validity{}
	}
	return Validity{unixTime(cmp.Or(claims.IssuedAt, claims.NotBefore)), unixTime(claims.Expires), claims.Subject, "token"}
}

func unixTime(seconds float64) time.Time {
	if seconds <= 0 || seconds > maxUnixSeconds {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0)
}

func certificateValidity(data []byte) Validity {
	chain, err := cert.ParseCertsPEM(data)
	if err != nil {
		return Validity{}
	}
	return Validity{chain[0].NotBefore, chain[0].NotAfter, "", "client certificate"}
}
