package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAllowedHosts(t *testing.T) {
	id := &Identity{AllowedHosts: []string{"*.eks.amazonaws.com", "10.1.0.0/16", "192.168.*", "fd00::/8", "Hub.example"}}
	for host, want := range map[string]bool{
		"A.gr7.eu-west-1.EKS.amazonaws.com": true, "10.1.2.3": true, "192.168.0.1": true, "fd00::1": true,
		"hub.example": true,

		"eks.amazonaws.com": false, "a.eks.amazonaws.com.example": false, "a.eks-amazonaws.com": false,
		"10.2.0.1": false, "10.1.0.0.example": false, "192.168.example.com": false, "a.hub.example": false, "": false,
		"::ffff:127.0.0.1%a.eks.amazonaws.com": false, "fd00::1%a": false,
	} {
		assert.Equal(t, want, id.AllowsHost(host), host)
	}
}

func TestMistakesInAnIdentityAreNamed(t *testing.T) {
	const rule, gcp = "clusterDiscovery: [{format: ArgoCD, namespaces: [a], identity: ",
		"{provider: GCP, allowedHosts: [a]}"
	for text, want := range map[string]string{
		rule + "{provider: GCP}}]":                                 "allowedHosts: Required",
		rule + "{provider: aws, allowedHosts: [a]}}]":              `provider: Unsupported value: "aws"`,
		rule + "{provider: GCP, allowedHosts: ['https://a']}}]":    "without a scheme or port",
		rule + "{provider: GCP, allowedHosts: [a], audience: b}}]": "only for the provider ServiceAccountToken",
		rule + "{provider: AWS, allowedHosts: [a], role: b}}]":     "must be like arn:",

		"clusterDiscovery: [{format: ArgoCD, namespaces: ['*'], identity: " + gcp + "}]": `must not be "*"`,
		"clusterDiscovery: [{format: ClusterProfile, namespaces: [a]}]":                  "identity: Required",
		"clusters: [{name: a, kubeconfig: /a, identity: " + gcp + "}]":                   "only for clusterDiscovery",
		"clusters: [{name: a, agent: true, identity: {provider: GCP}}]":                  "only for kubeconfig and secretRef",
		"clusters: [{name: a, agent: true, host: true}]":                                 "only one of",
	} {
		text = "apiVersion: " + APIVersion + "\nkind: " + Kind + "\n" + text
		_, err := Parse([]File{{Name: "f", Content: []byte(text)}}, Options{})
		assert.ErrorContains(t, err, want)
	}
}
