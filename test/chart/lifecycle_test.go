package chart

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	firstChart, secondChart = "testdata/chart-0.1.0", "testdata/chart-0.2.0"
	// broken passes the schema, and the API server refuses it.
	broken = "priorityClassName: Not_A_Name"
)

// scenario is a release whose server runs in a namespace that no other scenario uses.
type scenario struct {
	*release
	host   *host
	server string
}

func (s *scenario) with(create bool, more string) map[string]any {
	return s.values("namespace: {name: %s, create: %t}\n%s", s.server, create, more)
}

func (s *scenario) renamed() map[string]any { return s.values("namespace: {name: %s-new}", s.server) }

func (s *scenario) live() *corev1.Namespace {
	namespace, err := s.host.client.CoreV1().Namespaces().Get(s.t.Context(), s.server, metav1.GetOptions{})
	require.NoError(s.t, err)
	return namespace
}

func (s *scenario) ok(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
	require.Equal(s.t, corev1.NamespaceActive, s.live().Status.Phase)
}

func (s *scenario) fails(err error, message string) {
	s.t.Helper()
	require.ErrorContains(s.t, err, message)
	s.ok(nil)
}

func (s *scenario) patch(metadata string) {
	_, err := s.host.client.CoreV1().Namespaces().
		Patch(s.t.Context(), s.server, types.MergePatchType, []byte(`{"metadata":`+metadata+`}`), metav1.PatchOptions{})
	s.ok(err)
}

// installNeighbour has Helm apply the namespace anew, which wipes the annotations that Helm wrote before.
func (s *scenario) installNeighbour() {
	neighbour := s.host.release(s.t, "neighbour", s.server, true)
	s.ok(neighbour.install(agentChart, nil))
	require.Empty(s.t, s.live().Annotations)
}

func TestHelmOnAHost(t *testing.T) {
	h := startHost(t)
	const own, apart, clientSide, serverSide = true, false, false, true
	count := 0
	// run ends each scenario with an uninstall, which must keep the namespace too.
	run := func(name string, own, serverSide bool, steps func(*scenario)) {
		t.Run(fmt.Sprintf("%s/own=%t/serverSide=%t", name, own, serverSide), func(t *testing.T) {
			count++
			server, namespace := fmt.Sprint("mirror-", count), "default"
			if own {
				namespace = server
			}
			s := &scenario{release: h.release(t, server, namespace, serverSide), host: h, server: server}
			defer func() { s.uninstall(); s.ok(nil) }()
			steps(s)
		})
	}

	for _, mode := range []bool{clientSide, serverSide} {
		run("a failed install is retried", own, mode, func(s *scenario) {
			s.fails(s.install(serverChart, s.with(true, broken)), "Not_A_Name")
			s.ok(s.upgrade(s.with(true, "")))
			s.ok(s.upgrade(s.with(false, "")))
		})
		run("a failed install is rolled back", apart, mode, func(s *scenario) {
			s.rollback = true
			s.fails(s.install(serverChart, s.with(true, broken)), "has been uninstalled")
			s.rollback = false
			s.ok(s.install(serverChart, s.with(true, "")))
		})
		run("an upgrade of 0.2.0 is rolled back", apart, mode, func(s *scenario) {
			s.ok(s.install(secondChart, s.with(true, "")))
			s.rollback = true
			s.fails(s.upgrade(s.with(false, broken)), "has been rolled back")
			s.rollback = false
			s.ok(s.upgrade(s.renamed()))
		})
		run("0.1.0 needs the upgrade step", apart, mode, func(s *scenario) {
			s.ok(s.install(firstChart, s.with(true, "")))
			s.fails(s.upgrade(s.with(true, "")), "kubectl annotate namespace "+s.server+" helm.sh/resource-policy=keep")
			s.patch(`{"annotations":{"helm.sh/resource-policy":"keep"}}`)
			s.reuse = true
			s.ok(s.upgrade(nil))
		})
	}
	for name, values := range map[string]func(*scenario) map[string]any{
		"the same values": func(s *scenario) map[string]any { return s.with(true, "") },
		"create=false":    func(s *scenario) map[string]any { return s.with(false, "") },
		"another name":    (*scenario).renamed,
	} {
		for _, place := range []bool{own, apart} {
			run("0.2.0 is upgraded with "+name, place, clientSide, func(s *scenario) {
				s.ok(s.install(secondChart, s.with(true, "")))
				s.ok(s.upgrade(values(s)))
			})
		}
		run("0.2.0 has lost its annotations, and is upgraded with "+name, apart, serverSide, func(s *scenario) {
			s.ok(s.install(secondChart, s.with(true, "")))
			s.installNeighbour()
			s.ok(s.upgrade(values(s)))
		})
	}
	run("a neighbour wipes the annotations", apart, serverSide, func(s *scenario) {
		s.ok(s.install(serverChart, s.with(true, "")))
		s.installNeighbour()
		s.ok(s.upgrade(s.with(false, "")))
	})
	run("hostNetwork needs a namespace that admits it", own, clientSide, func(s *scenario) {
		s.ok(s.install(serverChart, s.with(true, "")))
		s.patch(`{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}`)
		s.fails(s.upgrade(s.with(true, "hostNetwork: true")), "kubectl label")
		s.patch(`{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}`)
		s.ok(s.upgrade(s.with(true, "hostNetwork: true")))
	})
	// This comes last, as the CRDs stay.
	run("a CRD in the API group is named", apart, serverSide, func(s *scenario) {
		s.createCRD("config.mirror.example.io")
		s.ok(s.install(serverChart, s.with(true, "")))
		s.createCRD("mirror.example.io")
		const cure = "kubectl delete crd things.mirror.example.io"
		s.fails(s.upgrade(s.with(true, "")), cure)
		s.uninstall()
		s.fails(s.install(serverChart, s.with(true, "")), cure)
	})
}

func (s *scenario) createCRD(group string) {
	crd := fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%[1]s}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, group)
	require.NoError(s.t, s.host.client.RESTClient().Post().
		AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		SetHeader("Content-Type", "application/yaml").Body(crd).Do(s.t.Context()).Error())
}
