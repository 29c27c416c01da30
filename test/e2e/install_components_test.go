package e2e

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

// schemalessCRD stands in for that of an operator which does not run here.
const schemalessCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[2]s, plural: %[3]s}
  versions:
  - {name: v1, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func (s *installation) applyComponents() {
	var crds string
	for kind, group := range map[string]string{
		"Issuer": "cert-manager.io", "Certificate": "cert-manager.io",
		"ServiceMonitor": "monitoring.coreos.com", "PrometheusRule": "monitoring.coreos.com",
	} {
		crds += fmt.Sprintf(schemalessCRD, group, kind, strings.ToLower(kind)+"s")
	}
	s.hostAsRemote("host").apply(crds)
	s.kubectl("wait", "crd", "--all", "--for=condition=Established")

	s.writeOverlay("cert-manager")
	assert.NotContains(s.t, s.shell("kubectl apply -k install --dry-run=server"), "Warning")

	mayWatch := func(resource string) bool {
		_, err := s.host.Kubectl(s.t.Context(), "auth", "can-i", "watch", resource, "--all-namespaces",
			"--as="+testbed.ServerUser)
		return err == nil
	}
	assert.False(s.t, mayWatch("secrets"))
	s.writeOverlay("discovery", "monitoring", "network-policy")
	assert.NotContains(s.t, s.shell("kubectl apply -k install"), "Warning")
	eventually(s.t, func(c *assert.CollectT) { assert.True(c, mayWatch("secrets")) })
}

// scrape does what Prometheus would make of the ServiceMonitor.
func (s *installation) scrape() {
	get := func(kind, path string) string {
		return s.kubectl("--namespace="+testbed.ServiceNamespace, "get", kind, testbed.ServiceName, "--output=jsonpath="+path)
	}
	endpoint := decode[struct {
		Path          string
		Authorization struct{ Credentials corev1.SecretKeySelector }
		TLSConfig     struct {
			ServerName string
			CA         struct{ Secret corev1.SecretKeySelector }
		}
	}](s.t, []byte(get("servicemonitor", "{.spec.endpoints[0]}")))
	named := regexp.MustCompile(`(\w+)\{`).FindAllStringSubmatch(get("prometheusrule", "{..expr}"), -1)
	require.GreaterOrEqual(s.t, len(named), len(strings.Fields(get("prometheusrule", "{..alert}"))))
	require.NotEmpty(s.t, named)
	wanted := sets.New(dashboardMetrics(s.t)...)
	for _, match := range named {
		wanted.Insert(match[1])
	}

	wanted.Delete("mirror_healthy") // It needs an entry with metrics, as in TestTheInventory.

	eventually(s.t, func(c *assert.CollectT) {
		read := func(ref corev1.SecretKeySelector) []byte {
			secret, err := s.host.Client.CoreV1().
				Secrets(testbed.ServiceNamespace).
				Get(s.t.Context(), ref.Name, metav1.GetOptions{})
			require.NoError(c, err)
			require.NotEmpty(c, secret.Data[ref.Key], "%s has no %s", ref.Name, ref.Key)
			return secret.Data[ref.Key]
		}
		var samples string
		for _, pod := range s.pods {
			body, err := testbed.GetAfresh(s.t.Context(), &rest.Config{
				Host:        "https://" + pod.Address(),
				BearerToken: string(read(endpoint.Authorization.Credentials)),
				TLSClientConfig: rest.TLSClientConfig{
					CAData:     read(endpoint.TLSConfig.CA.Secret),
					ServerName: endpoint.TLSConfig.ServerName,
				},
			}, endpoint.Path)
			require.NoError(c, err)
			samples += body
		}
		exported := sets.New(regexp.MustCompile(`(?m)^\w+`).FindAllString(samples, -1)...)
		assert.Empty(c, sets.List(wanted.Difference(exported)), "metrics that no replica exports")
	})
}
