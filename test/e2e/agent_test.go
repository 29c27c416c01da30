package e2e

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const plantBehindAgent = `clusters: [{name: plant, agent: true}]
mirrors: [{name: settings, namespace: NAMESPACE, clusters: [plant], ` + settingsOf + `}]`

// agentUser returns a user of the host who may attach as the cluster "plant".
func (e *env) agentUser() (string, *rest.Config) {
	user, config := e.newUser()
	require.NoError(e.t, e.host.Grant(e.t.Context(), user, "", rbacv1.PolicyRule{
		Verbs: []string{"get", "create"}, APIGroups: []string{v1alpha1.GroupName},
		Resources: []string{"mirrorclusters/attach"}, ResourceNames: []string{"plant"},
	}))
	return user, config
}

func (e *env) startAgent(name string, host *rest.Config, cluster *remote) *testbed.Process {
	e.t.Helper()
	path := filepath.Join(e.dir, "host-"+rand.String(8))
	require.NoError(e.t, testbed.WriteKubeconfig(path, host))
	return e.runAgent("--name="+name, "--host-kubeconfig="+path, "--kubeconfig="+cluster.kubeconfig)
}

func (e *env) runAgent(args ...string) *testbed.Process {
	e.t.Helper()
	agent, err := testbed.StartProcess(filepath.Join(e.dir, "agent-"+rand.String(8)), serverBinary,
		append([]string{"agent"}, args...)...)
	require.NoError(e.t, err)
	e.t.Cleanup(func() {
		agent.Kill()
		assert.Empty(e.t, serverFault.FindString(agent.Log()))
		if e.t.Failed() {
			e.t.Logf("agent log:\n%s", agent.Log())
		}
	})
	return agent
}

// requireEditIsNext shows that no event has been sent, by making an edit and finding it next.
func (w *watcher) requireEditIsNext(source *remote, name string) {
	w.t.Helper()
	value := rand.String(8)
	source.setValue(name, value)
	m := w.expect(watch.Modified, name)
	require.Equal(w.t, v1alpha1.ReasonSynced, synced(m).Reason, synced(m).Message)
	require.Equal(w.t, value, valueOf(w.t, m))
}

func TestAnAgentServesAClusterThatTheHostCannotDial(t *testing.T) {
	e := newEnv(t)
	plant, impostor := e.remote("east"), e.remote("west")
	e.remotes = nil
	plant.setValue("settings", "initial")
	e.serverArgs = []string{"--authorization-webhook-cache-authorized-ttl=1s"}
	e.startEntries(plantBehindAgent)
	assert.Contains(t, synced(e.awaitReason("settings", v1alpha1.ReasonClusterUnreachable)).Message, "no agent")

	t.Log("Neither a reader of everything nor the agent of another name can attach.")
	reader, readerConfig := e.newUser()
	require.NoError(t, e.host.Grant(t.Context(), reader, "", testbed.ReadRule("*", "*")))
	user, config := e.agentUser()
	for _, config := range []*rest.Config{readerConfig, e.server.Direct(readerConfig)} {
		posing := e.startAgent("plant", config, impostor)
		awaitOutput(t, posing, `HTTP 403.*cannot create resource .*mirrorclusters/attach`)
		posing.Kill()
	}
	owner, ownerConfig := e.newUser()
	e.kubectl("create", "rolebinding", owner, "--clusterrole=cluster-admin", "--user="+owner)
	send(t, ownerConfig, request{path: apiPath + "/namespaces/" + e.namespace + "/mirrorclusters/plant/attach"}).
		require(t, http.StatusForbidden)
	awaitOutput(t, e.startAgent("other", config, impostor), `HTTP 403`)
	awaitOutput(t, e.startAgent("other", e.host.Admin, impostor), `HTTP 404.*agent: true`)

	toHost, err := testbed.StartRelay(e.host.Address())
	require.NoError(t, err)
	t.Cleanup(toHost.Stop)
	config.Host = "https://" + toHost.Address()
	first := e.startAgent("plant", config, plant)
	e.awaitValue("settings", "initial")
	assert.True(t, e.awaitConnected("plant", v1alpha1.ReasonConnected).Spec.Agent)
	events := e.watchFromNow()

	t.Log("A cut tunnel, the agent of another cluster and a second of the same send no event.")
	displaced := e.startAgent("plant", e.host.Admin, impostor)
	awaitOutput(t, displaced, `HTTP 409.*another cluster`)
	toHost.Refuse()
	require.NoError(t, toHost.Pass())
	events.requireEditIsNext(plant, "settings")
	displaced.Kill()
	broken := e.eastAs("broken")
	broken.presentAs(clientcmdapi.AuthInfo{Token: "stale"})
	awaitOutput(t, e.startAgent("plant", config, broken), "Cannot attach.*own cluster.*not accepted")
	awaitOutput(t, e.startAgent("plant", config, plant), "Attached")
	first.Kill()
	events.requireEditIsNext(plant, "settings")

	t.Log("An outage behind the agent, and the loss of its right, keep the data.")
	plant.relay.Refuse()
	e.await("settings", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Contains(c, synced(m).Message, "the agent cannot read its cluster: connection refused")
	})
	require.NoError(t, plant.relay.Pass())
	e.awaitReason("settings", v1alpha1.ReasonSynced)
	require.NoError(t, e.host.Revoke(t.Context(), user))
	assert.NotEmpty(t, valueOf(t, e.awaitReason("settings", v1alpha1.ReasonClusterUnreachable)))
}

func TestAnAgentMustHaveTheUIDOfTheDeclarationThatOwnsTheName(t *testing.T) {
	e := newEnv(t)
	declare := func(configMap, clusters string) {
		e.applyConfigMap(configMap, configHeader+"clusters: ["+clusters+"]")
	}
	const ownersUID, losersUID = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
	const owner = "{name: plant, agent: true, uid: " + ownersUID + "}"
	e.grantConfigMaps()
	declare("owner", owner)
	e.run("--config-namespace=" + e.namespace)
	declare("loser", "{name: plant, agent: true, uid: "+losersUID+"}")
	awaitOutput(t, e.server.Process, "plant is left out")
	// The edit puts the owner's unit after the loser's.
	declare("owner", owner+", {name: later, agent: true}")
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, http.StatusOK, send(t, e.host.Admin, request{path: apiPath + "/mirrorclusters/later"}).code)
	})

	attach := func(uid string) response {
		return send(t, e.host.Admin,
			request{path: apiPath + "/mirrorclusters/plant/attach", header: http.Header{"Mirror-Cluster-Uid": {uid}}})
	}
	attach(losersUID).require(t, http.StatusConflict)
	assert.Contains(t, string(attach(ownersUID).body), "which speaks", "it is refused only for being no WebSocket")
}

func TestAnAgentFollowsTheLeaderAndOutlastsTheHost(t *testing.T) {
	t.Parallel()
	clusters.borrowHost(t) // Unused, but the pool is what limits how many tests run at once.
	e := &env{t: t, dir: t.TempDir(), namespace: "test-" + rand.String(8), host: clusters.privateHost(t)}
	plant := e.remote("east")
	e.remotes = nil
	plant.setValue("settings", "initial")
	e.writeEntries(plantBehindAgent)
	s := e.startReplicas(false)
	_, config := e.agentUser()
	leader, followers := s.roles()

	relayed := e.startAgent("plant", followers[0].Direct(config), plant)
	e.awaitValue("settings", "initial")
	awaitOutput(t, e.startAgent("plant", config, plant), "Attached")
	relayed.Kill()
	for _, disturb := range []func(){func() { s.replace(leader) }, func() { leader.Kill() }} {
		leader, _ = s.roles()
		before := e.awaitReason("settings", v1alpha1.ReasonSynced)
		disturb()
		require.NoError(t, s.set.Start(t.Context()))
		e.watch(metav1.ListOptions{ResourceVersion: before.ResourceVersion}).requireEditIsNext(plant, "settings")
	}

	before := e.get("settings")
	e.host.KillAPIServer()
	require.NoError(t, e.host.StartAPIServer(t.Context()))
	s.settle()
	plant.setValue("settings", "after the restart")
	e.awaitValue("settings", "after the restart")
	events := e.watch(metav1.ListOptions{ResourceVersion: before.ResourceVersion})
	for value := ""; value != "after the restart"; {
		value = valueOf(t, events.expect(watch.Modified, "settings"))
		require.Contains(t, []string{valueOf(t, before), "after the restart"}, value)
	}
}

func TestAnAgentAttachesOverASlowLink(t *testing.T) {
	e := newEnv(t)
	plant := e.remote("east")
	e.remotes = nil
	plant.setValue("settings", "initial")
	e.startEntries(plantBehindAgent)
	slow, err := testbed.StartGateway(e.host)
	require.NoError(t, err)
	t.Cleanup(slow.Stop)
	slow.SetFilter(func(w http.ResponseWriter, in *http.Request, next http.Handler) {
		time.Sleep(6 * time.Second) // The three round trips of TCP, TLS and the upgrade, of 2 s each.
		next.ServeHTTP(w, in)
	})
	config, err := e.host.ServiceAccountConfig(t.Context(), e.namespace, "agent")
	require.NoError(t, err)
	e.kubectl("create", "clusterrolebinding", e.namespace, "--clusterrole=cluster-admin",
		"--serviceaccount="+e.namespace+":agent")
	config.Host, config.CAData = slow.URL(), slow.CAData()
	e.startAgent("plant", config, plant)
	e.awaitValue("settings", "initial")
}
