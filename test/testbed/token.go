package testbed

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Redate signs one of the cluster's ServiceAccount tokens again, with other times. It issues none under ten minutes.
func (c *Cluster) Redate(token string, issued, expires time.Time) (string, error) {
	encoding, parts := base64.RawURLEncoding, strings.Split(token, ".")
	text, err := encoding.DecodeString(parts[1])
	if err != nil {
		return "", err
	}
	var claims map[string]json.RawMessage
	if err := json.Unmarshal(text, &claims); err != nil {
		return "", err
	}
	for name, at := range map[string]time.Time{"iat": issued, "nbf": issued, "exp": expires} {
		claims[name] = strconv.AppendInt(nil, at.Unix(), 10)
	}
	if text, err = json.Marshal(claims); err != nil {
		return "", err
	}
	key, err := keyutil.PrivateKeyFromFile(c.path("tokens.key"))
	if err != nil {
		return "", err
	}
	signed := parts[0] + "." + encoding.EncodeToString(text)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), digest[:])
	if err != nil {
		return "", err
	}
	signature := append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)
	return signed + "." + encoding.EncodeToString(signature), nil
}
