package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const (
	checkoutPod    = "checkout-5c4b9d7f6-x2k9p"
	checkoutDigest = "sha256:4c1e997385b8fb4ad4d1d3c7e5af7ff3f882e94d07cf5b78de9e889bc60830e6"
)

// runShop makes the objects of one cluster, and gives them the status that its controllers would.
func (r *remote) runShop() {
	const containers = `containers: [{name: app, image: "registry.example.com/shop/checkout@` + checkoutDigest + `",
  args: [--key=hidden], env: [{name: PASSWORD, value: hidden}]}]`
	r.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: ` + checkoutPod + `, annotations: {key: hidden}},
  spec: {initContainers: [{name: setup, image: b}], ` + containers + `}}
---
{apiVersion: v1, kind: Pod, metadata: {name: new}, spec: {containers: [{name: app, image: other}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: checkout}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {` + containers + `}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: report}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: other}]}}}}}}
---
{apiVersion: v1, kind: Node, metadata: {name: ip-10-0-1-23.eu-west-1.compute.internal}, status: {
  nodeInfo: {kubeletVersion: v1.37.2}, conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: fine}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Event, metadata: {name: ` + checkoutPod + `.17a0c8e1f2b3c4d5}, type: Warning, reason: BackOff,
  lastTimestamp: "2030-02-01T09:00:00Z",
  count: 12, message: hidden, involvedObject: {kind: Pod, namespace: shop, name: ` + checkoutPod + `}}
---
{apiVersion: v1, kind: Event, metadata: {name: normal}, type: Normal, reason: Pulled,
  involvedObject: {kind: Pod, namespace: shop, name: ` + checkoutPod + `}}
---
` + fmt.Sprintf(schemalessCRD, "cert-manager.io", "Certificate", "certificates"))
	r.kubectl("patch", "pod", checkoutPod, "--subresource=status", "--type=merge", "-p", `{"status": {"phase": "Running",
  "conditions": [{"type": "Ready", "status": "False"}],
  "initContainerStatuses": [{"name": "setup", "image": "b", "imageID": "sha256:b0b", "ready": true}],
  "containerStatuses": [{"name": "app", "image": "a", "ready": false,
  "imageID": "registry.example.com/shop/checkout@`+checkoutDigest+`", "restartCount": 41,
  "state": {"waiting": {"reason": "CrashLoopBackOff"}},
  "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}}`)
	r.kubectl("wait", "crd/certificates.cert-manager.io", "--for=condition=Established")
	for name, notAfter := range map[string]string{"soon": "2030-01-31T00:00:00Z", "later": "2030-06-01T00:00:00Z"} {
		r.apply(`{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: ` + name + `},
  status: {notAfter: "` + notAfter + `", conditions: [{type: Ready, status: "True"}]}}`)
	}
}

func TestTheInventory(t *testing.T) {
	e := newEnv(t)
	east := e.privateRemote("east")
	require.NoError(t, east.EnsureNamespace(t.Context(), "shop"))
	east.in("shop").runShop()
	// Each of west's sources would be some other test's, so the server may see only its discovery.
	west := e.remoteWithoutAccess("west")
	shipped, err := os.ReadFile("../../artifacts/deploy/components/inventory/inventory.yaml")
	require.NoError(t, err)
	_, entries, _ := strings.Cut(strings.ReplaceAll(string(shipped), "\n    ", "\n"), "kind: MirrorConfiguration\n")
	others, certificates, _ := strings.Cut(entries, "- name: cert.")
	entries = strings.ReplaceAll(others, "clusterSelector: {}", "clusters: [east]") + "- name: cert." + certificates
	e.serverArgs = []string{shortGrace}
	e.startEntries(strings.ReplaceAll(entries, "namespace: fleet", "namespace: NAMESPACE"))

	for heading, want := range map[string][]string{
		"What is crash-looping, and why": {
			"pod.east.shop." + checkoutPod + " east True False CrashLoopBackOff OOMKilled 41",
		},
		"Which nodes are not ready":               {"node.east.ip-10-0-1-23.eu-west-1.compute.internal east True False"},
		"Which certificates expire before a date": {"cert.east.shop.soon east True True Synced 2030-01-31T00:00:00Z"},
		"Where an image runs": {"deploy.east.shop.checkout east True False",
			"pod.east.shop." + checkoutPod},
		"The warnings of one object": {
			"event.east.shop." + checkoutPod + ".17a0c8e1f2b3c4d5 east True Synced 12 BackOff",
		},
	} {
		for i, command := range codeBlocks(t, "docs/guides/inventory.md", heading, "sh") {
			args := strings.Fields(strings.NewReplacer("'", "", "-n fleet", "-n "+e.namespace).Replace(command))[1:]
			eventually(t, func(c *assert.CollectT) {
				out, err := e.host.Kubectl(t.Context(), append(args, "--warnings-as-errors")...)
				require.NoError(c, err)
				lines := strings.Split(strings.TrimSpace(out), "\n")
				require.Len(c, lines, 2, out)
				assert.Contains(c, strings.Join(strings.Fields(lines[1]), " "), want[i])
				assert.LessOrEqual(c, max(len(lines[0]), len(lines[1])), 120, out)
			})
		}
	}
	for _, term := range []string{
		"status.data.status.initContainerStatuses.imageID*=sha256:b0b", "status.data.lastTimestamp>=2030-02-01T08:00:00Z",
	} {
		assert.Contains(t, e.kubectl("get", "im", "--field-selector", term), checkoutPod)
	}
	assert.NotRegexp(t, "hidden|ExpressionFailed", e.kubectl("get", "im", "-o", "json"))
	e.awaitCluster(west.name, func(c *assert.CollectT, found *v1alpha1.MirrorCluster) {
		assert.Empty(c, found.Status.Problems, "it lacks cert-manager")
	})

	const soon = `mirror="cert.east.shop.soon",mirror_namespace="%s",remote="east"}`
	samples := e.metricsOf(e.server)
	assert.InDelta(t, 1896048000, samples[`mirror_field{field="notAfter",`+fmt.Sprintf(soon, e.namespace)], 0)
	assert.InDelta(t, 1, samples[`mirror_healthy{`+fmt.Sprintf(soon, e.namespace)], 0)
	assert.InDelta(t, 1, samples[`mirror_health{reason="Failed"}`], 0)
}

func TestOneSecretInEveryNamespace(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.kubectl("create", "secret", "generic", "registry", "--from-literal=password=first")
	east.kubectl("create", "secret", "generic", "database", "--from-literal=password=other")
	require.NoError(t, e.host.Grant(t.Context(), testbed.ServerUser, "", testbed.ReadRule("", "namespaces")))
	e.allowTargets()
	own := strings.NewReplacer("namespace: apps", "namespace: NAMESPACE", "namespace: team-a", "namespace: NAMESPACE",
		`team: "true"`, "team: NAMESPACE")
	const guide = "docs/guides/secrets.md"
	e.startEntries("mirrors:\n" + own.Replace(codeBlocks(t, guide, "One Secret in every namespace", "yaml")[0]+
		codeBlocks(t, guide, "Restart a workload when its Secret changes", "yaml")[0]))
	e.awaitTargetReason("database-password", v1alpha1.ReasonWritten)
	assert.Contains(t, e.kubectl("get", "secret/database-password", "-o", "yaml"), `reloader.stakater.com/match: "true"`)

	awaitShared := func(want string) {
		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, want, e.kubectl("get", "secret/shared-registry", "--ignore-not-found", "-o",
				`jsonpath={.data.password}{.metadata.annotations.example\.com/owner}`))
		})
	}
	e.kubectl("label", "namespace", e.namespace, "team="+e.namespace)
	awaitShared("Zmlyc3Q=platform")
	e.awaitMetric(`mirror_targets{reason="Written"}`, 2)
	e.kubectl("label", "namespace", e.namespace, "team-")
	awaitShared("")
	e.awaitNames("database-password")
}
