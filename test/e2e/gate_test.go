package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// withPlugin returns a script in which kubectl finds kubectl-mirror.
func (e *env) withPlugin(script string) string {
	if err := os.Symlink(serverBinary, filepath.Join(e.dir, "kubectl-mirror")); !os.IsExist(err) {
		require.NoError(e.t, err)
	}
	return "PATH=" + e.dir + ":$PATH\n" + script
}

// gate looks once, unless the arguments have a timeout.
func (e *env) gate(args string) (string, error) {
	return e.host.Shell(e.t.Context(), e.dir, e.withPlugin("kubectl mirror wait -n "+e.namespace+" --timeout=0 "+args))
}

func (e *env) awaitGate(args string, passes bool, says string) {
	e.t.Helper()
	eventually(e.t, func(c *assert.CollectT) {
		out, err := e.gate(args)
		assert.Equal(c, passes, err == nil, out)
		assert.Regexp(c, says, out)
	})
}

func (r *remote) reportDeadlineExceeded() {
	r.reportReady(r.namespace, 1)
	r.kubectl("patch", "deployment/web", "--subresource=status", "-p",
		`{"status": {"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}}`)
}

const webDeployment = "healthCheck: {}, sourceResource: {apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE, "

func TestAGateAndASearchCountWhatTheyCannotSee(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	const perSource = "name: $(cluster).$(name), clusterSelector: {}, labels: {app: web}, " +
		"fields: {images: 'object.spec.template.spec.containers.map(c, c.image)'}, " + webDeployment + "selector: {}}"
	entries := entriesOf(perSource, "name: all, clusterSelector: {}, merge: AllClusters, "+webDeployment+"name: web}")
	const release = "-l app=web --field-selector status.fields.images=app:2"
	east.deploy(e.namespace, "app:2")
	east.reportReady(e.namespace, 2)
	e.startEntries(entries)
	warnings := func(query string) string { return strings.Join(e.warningsOf(e.mirrorsPath()+"?"+query), "\n") }

	e.awaitGate(release, false, `1 of 2 done.*cluster west \(NoMirror`)
	e.awaitGate(release+" --min=50%", true, "1 of 2 done, 1 needed")
	e.awaitGate("-l app=web,mirror.example.io/cluster=east", true, "1 of 1 done")
	e.awaitGate("east.web im/typo", false, `1 of 2 done.*typo \(NoMirror`)
	e.awaitGate("-l app=typo", false, "no mirror in namespace .* matches app=typo")
	e.awaitGate("east.web --field-selector status.fields.image!=app:1", false, "no entry here has .status.fields.image")
	e.awaitGate("all --min=1", false, "merged")
	assert.Empty(t, warnings("fieldSelector=status.fields.images=app:1"))
	assert.Contains(t, warnings("fieldSelector=status.fields.image=app:1"), "no entry here has")

	t.Log("A failure of the old version is waited out, and one of the new version ends the wait.")
	west.deploy(e.namespace, "app:1")
	west.reportDeadlineExceeded()
	e.awaitGate(release, false, `not done: 1 of 2 done\n`)
	west.deploy(e.namespace, "app:2")
	west.reportDeadlineExceeded()
	e.awaitGate(release+" --timeout=1h", false, `(?s)west.web.*ProgressDeadlineExceeded.*too many have failed`)

	t.Log("It wins over an unreachable cluster.")
	east.relay.Refuse()
	e.awaitReason("all", v1alpha1.ReasonClusterUnreachable)
	merged := e.awaitHealth("all", v1alpha1.ReasonFailed)
	assert.Equal(t, &v1alpha1.ClusterCounts{Total: 2, Synced: 1, Healthy: new(int32)}, merged.Status.Clusters)
	assert.Regexp(t, "west.*ProgressDeadlineExceeded.*east", condition(merged.Status.Conditions, "Healthy").Message)
	for _, query := range []string{"fieldSelector=status.fields.images=app:1", "labelSelector=mirror.example.io/healthy"} {
		assert.Regexp(t, `cluster east"$`, warnings(query))
	}
	assert.Empty(t, warnings("labelSelector=app=web"))
	assert.Empty(t, warnings("labelSelector=mirror.example.io/healthy,app=web,mirror.example.io/cluster=west"))

	require.NoError(t, east.relay.Pass())
	west.reportReady(e.namespace, 2)
	e.awaitGate(release, true, "2 of 2 done")
	e.writeEntries(strings.Replace(entries, "merge: AllClusters", "merge: Typo", 1))
	e.awaitGate(release, false, "2 of 2 done; the latest version of .* was rejected")
}

func TestAGateNeedsOnlyTheRightsOfAReaderAndOutlastsAFailover(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "old")
	east.setValue("private", "hidden")
	e.writeEntries(entriesOf(copyOf("a", ""), copyOf("private", "")))
	s := e.startReplicas(false)
	user, config := e.newUser()
	kubeconfig := filepath.Join(e.dir, "user.kubeconfig")
	require.NoError(t, testbed.WriteKubeconfig(kubeconfig, config))
	e.awaitGate("a --kubeconfig="+kubeconfig, false, "rights to list and watch")
	require.NoError(t, e.host.Grant(t.Context(), user, e.namespace,
		testbed.ReadRule(v1alpha1.GroupName, v1alpha1.ResourceInputMirrors, "a")))
	e.awaitGate("a --kubeconfig="+kubeconfig, true, "1 of 1 done")
	answer := send(t, config, request{path: e.mirrorsPath() + "?gate=&gateName=private&fieldSelector=metadata.name=a"})
	assert.Contains(t, string(answer.body), `"done":0`, "a right to one name shows nothing of another")

	waiting, err := testbed.StartProcess(filepath.Join(e.dir, "wait.log"), serverBinary, "wait", "a", "-n", e.namespace,
		"--kubeconfig="+kubeconfig, "--field-selector=status.data.data.value=new")
	require.NoError(t, err)
	defer waiting.Kill()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, waiting.Log(), "0 of 1 done") })
	leader, _ := s.roles()
	s.replace(leader)
	east.setValue("a", "new")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, waiting.Log(), "1 of 1 done") })
}

func TestHelmAndKstatusWaitUntilAMirrorIsDone(t *testing.T) {
	helm := filepath.Join(t.TempDir(), "helm")
	build := exec.CommandContext(t.Context(), "go", "-C", "../chart", "build", "-o", helm, "helm.sh/helm/v4/cmd/helm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	e.allowTargets()
	east.deploy(e.namespace, "app:1")
	east.reportDeadlineExceeded()
	e.startEntries(grantOf("targets: [ConfigMap]") + entriesOf("name: web, "+fromEast+webDeployment+"name: web}",
		"name: absent, optional: true, "+fromEast+webDeployment+"name: absent}"))
	awaitStatus := func(object string, want status.Status) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			text, err := e.host.Kubectl(t.Context(), "get", object, "-n", e.namespace, "-o", "json")
			require.NoError(c, err)
			var found unstructured.Unstructured
			require.NoError(c, yaml.Unmarshal([]byte(text), &found))
			result, err := status.Compute(&found)
			require.NoError(c, err)
			assert.Equal(c, want, result.Status, text)
		})
	}
	e.awaitHealth("web", v1alpha1.ReasonFailed)
	awaitStatus("im/web", status.InProgressStatus)
	awaitStatus("im/absent", status.CurrentStatus)
	east.reportReady(e.namespace, 2)
	awaitStatus("im/web", status.CurrentStatus)

	require.NoError(t, os.MkdirAll(e.dir+"/app/templates", 0o700))
	writeFile(t, e.dir+"/app/Chart.yaml", "{apiVersion: v2, name: app, version: 0.1.0}")
	writeFile(t, e.dir+"/app/templates/a.yaml", "{apiVersion: config.mirror.example.io/v1alpha1, kind: MirrorDefinition, "+
		"metadata: {name: a}, spec: {"+fromEast+toConfigMap+
		strings.ReplaceAll(sourceNamed("a"), "NAMESPACE", e.namespace)+"} }")
	install := func(timeout string) error {
		_, err := e.host.Shell(t.Context(), e.dir,
			"HOME=$PWD "+helm+" upgrade --install app ./app --wait -n "+e.namespace+" --timeout="+timeout)
		return err
	}
	require.ErrorContains(t, install("3s"), "MirrorDefinition/"+e.namespace+"/a")
	s.awaitVerdict("a", "Accepted")
	awaitStatus("mirrordefinition/a", status.InProgressStatus)
	east.setValue("a", "initial")
	require.NoError(t, install("1m"))
	assert.Equal(t, "initial", e.configMap(t, "a").Data["value"])

	t.Log("A definition waits once for each generation.")
	east.deleteConfigMap("a")
	awaitStatus("im/a", status.InProgressStatus)
	e.restart()
	s.define("probe", fromEast+sourceNamed("probe"))
	s.awaitVerdict("probe", "Accepted")
	settled, err := s.definitions.Get(t.Context(), "a", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Len(t, settled.Status.Conditions, 1)
	e.kubectl("patch", "mirrordefinition/a", "--type=merge", "-p", `{"spec": {"labels": {"a": "b"}}}`)
	s.awaitCondition("a", v1alpha1.ConditionReconciling, v1alpha1.ReasonSourceNotFound)
}
