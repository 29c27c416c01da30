package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestATargetFollowsItsSource(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("settings", "initial")
	east.setValue("kept", "initial")
	east.share("a", "selected")
	east.apply(`{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {ca.crt: Y2E=, blob: /wA=, tls.key: a2V5}}`)
	e.kubectl("create", "configmap", "taken", "--from-literal=value=theirs")
	const public = "projection: {include: [/data/ca.crt, /data/blob]}, "
	entries := []string{
		copyOf("settings", "target: {kind: ConfigMap, labels: {app: web}}, "),
		copyOf("kept", "target: {kind: ConfigMap, deletionPolicy: Retain}, "),
		"name: s.$(name), target: {kind: ConfigMap, name: copy-$(name)}, " + fromEast + sharedSources,
		"name: public, " + fromEast + toConfigMap + public + secretNamed("tls"),
		"name: private, " + fromEast + toSecret + public + secretNamed("tls"),
		"name: fields, target: {kind: ConfigMap, from: Fields}, fields: {a: object.data.value, b: '[1, 2]'}, " + fromEast +
			settingsOf,
		"name: taken, " + fromEast + toConfigMap + settingsOf,
	}
	e.serverArgs = []string{shortGrace}
	e.startEntries(entriesOf(entries...))
	assert.Contains(t, e.awaitTargetReason("settings", v1alpha1.ReasonForbidden), "mirror-apiserver-targets")
	e.allowTargets()
	e.kubectl("wait", "im/settings", "im/private", "--for=condition=TargetWritten", "--timeout=1m")
	assert.Equal(t, "web", e.awaitCopy("settings", "initial").Labels["app"])
	e.awaitCopy("copy-a", "selected")
	e.awaitKeys("fields", `{"a": "initial", "b": "[1,2]"}`)
	assert.Equal(t, map[string][]byte{"blob": {0xff, 0}}, e.awaitKeys("public", `{"ca.crt": "ca"}`).BinaryData)
	assert.JSONEq(t, `{"blob": "/wA=", "ca.crt": "Y2E="}`, e.kubectl("get", "secret/private", "-o", "jsonpath={.data}"))

	t.Log("Whatever is done by hand is undone, but what others add to the metadata stays.")
	e.kubectl("annotate", "configmap/settings", "theirs=stays")
	e.kubectl("patch", "configmap/settings", "--patch", `{"data": {"value": "edited", "more": "edited"}}`)
	assert.Equal(t, "stays", e.awaitCopy("settings", "initial").Annotations["theirs"])
	replacement := e.dir + "/replacement.json"
	writeFile(t, replacement, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}`)
	e.kubectl("replace", "-f", replacement)
	e.awaitCopy("settings", "initial")
	e.kubectl("delete", "configmap/settings")
	e.awaitCopy("settings", "initial")

	t.Log("Another's object is left alone until it is handed over, and a target has one mirror.")
	assert.Contains(t, e.awaitTargetReason("taken", v1alpha1.ReasonConflict), v1alpha1.AnnotationTargetOf+"=taken")
	e.kubectl("label", "configmap/taken", "app.kubernetes.io/instance=theirs")
	theirs := e.awaitCopy("taken", "theirs")
	e.kubectl("annotate", "configmap/taken", v1alpha1.AnnotationTargetOf+"=taken")
	taken := e.awaitCopy("taken", "initial")
	assert.Equal(t, theirs.UID, taken.UID)
	assert.Equal(t, map[string]string{v1alpha1.LabelTarget: "true"}, taken.Labels)
	rival := "name: rival, target: {kind: ConfigMap, name: fields}, " + fromEast + sourceNamed("kept")
	e.writeEntries(entriesOf(append(entries, rival)...))
	assert.Contains(t, e.awaitTargetReason("rival", v1alpha1.ReasonConflict), `"fields"`)
	before := e.awaitKeys("fields", `{"a": "initial", "b": "[1,2]"}`)
	e.writeEntries(entriesOf(append(entries[:5:5], rival)...))
	assert.Equal(t, before.UID, e.awaitCopy("fields", "initial").UID, "it passes on without a gap")
	e.awaitNoCopy("taken")

	t.Log("It goes with its source, unless it is retained.")
	retained := e.awaitCopy("kept", "initial")
	for _, name := range []string{"kept", "settings", "a"} {
		east.deleteConfigMap(name)
	}
	e.awaitNoCopy("settings")
	e.awaitNoCopy("copy-a")
	e.awaitTargetReason("settings", v1alpha1.ReasonSourceNotFound)
	e.writeEntries(entriesOf(copyOf("probe", toConfigMap)))
	e.outlastDeletions(east)
	e.requireUntouched(retained)
}

func TestATargetKeepsItsDataInEveryFault(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	e.allowTargets()
	east.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings},
  data: {a: "1", b: "2"}, binaryData: {c: AA==}}`)
	east.share("a", "east")
	west.share("b", "west")
	entries := func(projection string) string {
		return entriesOf(copyOf("settings", toConfigMap+projection), "name: $(name), "+fromEast+toConfigMap+sharedSources,
			"name: all, clusters: [east, west], merge: AvailableClusters, target: {kind: ConfigMap, from: Fields}, "+
				`fields: {value: "items.map(i, i.object.data.value).join(' ')"}, `+sharedSources,
			"name: probe, clusters: [west], "+toConfigMap+sourceNamed("probe"))
	}
	e.startEntries(entries(""))
	settings, selected := e.awaitKeys("settings", `{"a": "1", "b": "2"}`), e.awaitCopy("a", "east")
	e.awaitCopy("all", "east west")

	t.Log("A merge goes on through an outage, and then a cold start writes nothing.")
	east.relay.Refuse()
	e.awaitReason("all", v1alpha1.ReasonClusterUnreachable)
	west.share("b", "edited")
	all := e.awaitCopy("all", "east edited")
	e.kubectl("delete", "configmap/a")
	selected = e.awaitCopy(selected.Name, "east")
	e.restart()
	e.awaitTargetReason("all", v1alpha1.ReasonPending)
	e.outlastDeletions(west)
	e.requireUntouched(settings, selected, all)

	t.Log("So does one without a roster.")
	e.server.Kill()
	e.kubectl("delete", "configmaps", "--all", "--namespace="+e.server.Namespace)
	e.restart()
	e.outlastDeletions(west)
	e.requireUntouched(settings, selected, all)

	t.Log("A key that is newly hidden goes at once.")
	e.writeEntries(entries("projection: {exclude: [/data/b, /binaryData]}, "))
	settings = e.awaitKeys("settings", `{"a": "1"}`)
	assert.Empty(t, settings.BinaryData)
	require.NoError(t, east.relay.Pass())
	e.awaitReason("settings", v1alpha1.ReasonSynced)
	e.awaitTargetReason("all", v1alpha1.ReasonWritten)
	e.outlastDeletions(west)
	settings = e.awaitKeys("settings", `{"a": "1"}`)

	t.Log("A refusal empties the mirrors, and not their targets.")
	stranger, err := east.UserConfig("stranger")
	require.NoError(t, err)
	require.NoError(t, testbed.WriteKubeconfig(east.kubeconfig, stranger))
	e.await("settings", func(c *assert.CollectT, m *v1alpha1.InputMirror) { assert.Nil(c, m.Status.Data) })
	e.awaitTargetReason("all", v1alpha1.ReasonPending)
	e.outlastDeletions(west)
	e.requireUntouched(settings, selected, all)
}

func TestARefusedTargetSaysWhyAndRecovers(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.allowTargets()
	for _, name := range []string{"frozen", "typed", "large", "denied"} {
		east.setValue(name, "initial")
	}
	entries := func(secretType string) string {
		return entriesOf(copyOf("frozen", toConfigMap), copyOf("denied", toConfigMap),
			copyOf("typed", "target: {kind: Secret, type: "+secretType+"}, "),
			copyOf("large", "target: {kind: ConfigMap, from: Fields}, "+
				"fields: {value: object.data.value, again: object.data.value}, "),
			"name: login, "+fromEast+toSecret+sourceNamed("typed"), "name: found, "+fromEast+sourceNamed("typed")+
				", target: {kind: Secret, labels: {fleet: member}}") +
			"- {name: own, namespace: " + e.server.Namespace + ", " + fromEast + toConfigMap + settingsOf + "}\n" +
			"clusterDiscovery: [{format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: member}}}]\n"
	}
	e.startEntries(entriesOf(copyOf("frozen", toConfigMap)))
	e.writeEntries(entries("kubernetes.io/tls"))
	assert.Contains(t, e.awaitTargetReason("typed", v1alpha1.ReasonInvalid), "tls.crt")
	assert.Contains(t, e.awaitTargetReason("found", v1alpha1.ReasonInvalid), "discovery rule")
	e.awaitTargetReason("login", v1alpha1.ReasonWritten)
	inServer := e.in(t)
	inServer.namespace = e.server.Namespace
	assert.Contains(t, inServer.awaitTargetReason("own", v1alpha1.ReasonInvalid), "own namespace")

	e.writeEntries(entries("Opaque"))
	e.awaitTargetReason("typed", v1alpha1.ReasonWritten)

	e.awaitCopy("frozen", "initial")
	e.kubectl("patch", "configmap/frozen", "--patch", `{"immutable": true}`)
	east.setValue("frozen", "edited")
	assert.Contains(t, e.awaitTargetReason("frozen", v1alpha1.ReasonInvalid), "immutable")
	e.kubectl("delete", "configmap/frozen")
	e.awaitCopy("frozen", "edited")

	small := e.awaitKeys("large", `{"value": "initial", "again": "initial"}`)
	east.setValue("large", strings.Repeat("x", 600<<10))
	assert.Contains(t, e.awaitTargetReason("large", v1alpha1.ReasonInvalid), "larger than")
	e.requireUntouched(small)

	t.Log("A quota that is used up refuses a creation, which is tried again.")
	e.awaitCopy("denied", "initial")
	e.kubectl("create", "quota", "none", "--hard=configmaps=0")
	e.kubectl("patch", "quota/none", "--subresource=status", "--type=merge", "--patch",
		`{"status": {"hard": {"configmaps": "0"}, "used": {"configmaps": "0"}}}`)
	eventually(t, func(c *assert.CollectT) {
		_, err := e.host.Kubectl(t.Context(), "create", "configmap", "sample", "--dry-run=server", "-n", e.namespace)
		assert.Error(c, err)
	})
	e.kubectl("delete", "configmap/denied")
	assert.Contains(t, e.awaitTargetReason("denied", v1alpha1.ReasonForbidden), "quota")
	e.kubectl("delete", "quota", "none")
	e.awaitCopy("denied", "initial")
}

func TestAnEditOfAnEntryLosesOnlyWhatItHides(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	e.allowTargets()
	east.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: initial, more: shown}}`)
	e.kubectl("create", "configmap", "taken")
	entry := func(name, more string) string { return "name: " + name + ", " + fromEast + more + ", " + settingsOf }
	const probe = "name: probe, clusters: [west], " + toConfigMap + "sourceResource: " +
		"{apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: probe}"
	const member, all = "target: {kind: Secret, labels: {fleet: member}}", `{"value": "initial", "more": "shown"}`
	e.startEntries(entriesOf(probe, entry("old", "target: {kind: ConfigMap, name: app}"), entry("secret", member),
		entry("moved", "target: {kind: ConfigMap}"),
		entry("field", "target: {kind: ConfigMap, from: Fields}, fields: {a: '1', b: '2'}")))
	app, moved := e.awaitKeys("app", all), e.awaitKeys("moved", all)
	e.awaitKeys("field", `{"a": "1", "b": "2"}`)
	e.awaitTargetReason("secret", v1alpha1.ReasonWritten)

	east.relay.Refuse()
	e.awaitReason("old", v1alpha1.ReasonClusterUnreachable)
	e.writeEntries(entriesOf(probe, entry("new", "target: {kind: ConfigMap, name: app}"),
		entry("secret", member+", projection: {exclude: [/data/more]}"),
		entry("moved", "target: {kind: ConfigMap, name: taken}"),
		entry("field", "target: {kind: ConfigMap, from: Fields}, fields: {a: '1', b: '3'}")) +
		"clusterDiscovery: [{format: Kubeconfig, namespaces: [NAMESPACE], selector: {matchLabels: {fleet: member}}}]")
	e.awaitKeys("field", `{"a": "1"}`)
	assert.Contains(t, e.awaitTargetReason("field", v1alpha1.ReasonPending), "lacks the keys")
	e.awaitTargetReason("secret", v1alpha1.ReasonInvalid)
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "new", e.configMap(c, "app").Annotations[v1alpha1.AnnotationTargetOf])
		assert.NotContains(c, e.kubectl("get", "secret/secret", "-o", "jsonpath={.data}"), "more")
	})
	require.NoError(t, east.relay.Pass())
	e.awaitTargetReason("moved", v1alpha1.ReasonConflict)
	e.outlastDeletions(west)
	assert.Equal(t, app.UID, e.awaitKeys("app", all).UID)
	e.requireUntouched(moved)

	e.kubectl("delete", "configmap/taken")
	e.awaitKeys("taken", all)
	e.awaitNoCopy("moved")
	east.deleteConfigMap("settings")
	e.kubectl("wait", "--for=delete", "secret/secret")
}

func TestATenantWritesOnlyGrantedTargetsOfItsOwn(t *testing.T) {
	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	e.allowTargets()
	east.setValue("settings", "the tenant's")
	east.setValue("shared", "the platform's")
	platform := entriesOf(copyOf("probe", toConfigMap))
	e.startEntries(grantOf("targets: [ConfigMap]") +
		entriesOf(copyOf("shared", "target: {kind: ConfigMap, deletionPolicy: Retain}, ")))
	retained := e.awaitCopy("shared", "the platform's")
	e.writeEntries(grantOf("targets: [ConfigMap]") + platform)
	e.awaitNames("probe")

	s.define("secret", fromEast+toSecret+settingsOf)
	assert.Contains(t, s.awaitVerdict("secret", notGranted), "a Secret as target is not granted")
	s.define("shared", fromEast+toConfigMap+settingsOf)
	assert.Contains(t, e.awaitTargetReason("shared", v1alpha1.ReasonConflict), "platform")
	s.define("own", fromEast+toConfigMap+settingsOf)
	own := e.awaitCopy("own", "the tenant's")

	t.Log("A rejected definition's target is untouched by a new leader, and goes with its grant.")
	s.define("own", "projection: {include: [data]}, "+fromEast+toConfigMap+settingsOf)
	s.awaitVerdict("own", invalid)
	e.awaitRoster("own", "probe", "shared")
	e.restart()
	e.awaitReason("own", v1alpha1.ReasonDefinitionInvalid)
	e.outlastDeletions(east)
	e.requireUntouched(own, retained)
	e.writeEntries(grantOf("") + platform)
	e.awaitNoCopy("own")
	e.requireUntouched(retained)
}

func TestAnUninstallOrANewInstallationDeletesNoTarget(t *testing.T) {
	t.Parallel()
	clusters.borrowHost(t) // Unused, but the pool is what limits how many tests run at once.
	e := &env{t: t, dir: t.TempDir(), namespace: "uninstall", host: clusters.privateHost(t)}
	require.NoError(t, e.host.EnsureNamespace(t.Context(), e.namespace))
	east, s := e.remote("east"), e.newTenant()
	require.NoError(t, e.host.AllowTargets(t.Context(), ""))
	e.serverArgs = []string{shortGrace}
	for _, name := range []string{"settings", "dropped", "removed"} {
		east.setValue(name, "initial")
	}
	grant, probe := grantOf("targets: [ConfigMap]"), copyOf("probe", toConfigMap)
	e.startEntries(grant + entriesOf(probe, copyOf("settings", toConfigMap), copyOf("dropped", toConfigMap)))
	s.define("tenants", fromEast+toConfigMap+settingsOf)
	tenants, dropped := e.awaitCopy("tenants", "initial"), e.awaitCopy("dropped", "initial")

	t.Log("A namespace that is missing or terminating is named, and one that comes gets its target.")
	later := e.in(t)
	later.namespace = "later"
	e.writeEntries(grant + entriesOf(probe, copyOf("settings", toConfigMap), copyOf("dropped", toConfigMap)) +
		"- {namespace: later, " + copyOf("settings", toConfigMap) + "}")
	assert.Contains(t, later.awaitTargetReason("settings", v1alpha1.ReasonInvalid), `"later" not found`)
	e.kubectl("create", "namespace", later.namespace)
	later.awaitCopy("settings", "initial")
	e.kubectl("delete", "namespace", later.namespace, "--wait=false")
	eventually(t, func(c *assert.CollectT) {
		_, err := e.host.Kubectl(t.Context(), "create", "configmap", "sample", "--dry-run=server", "-n", later.namespace)
		assert.Error(c, err)
	})
	later.kubectl("delete", "configmap/settings")
	assert.Contains(t, later.awaitTargetReason("settings", v1alpha1.ReasonInvalid), "being terminated")

	t.Log("The CRD is deleted with its definitions, and installed again.")
	e.kubectl("delete", "crd", "mirrordefinitions.config.mirror.example.io")
	e.awaitNames("dropped", "probe", "settings")
	e.outlastDeletions(east)
	require.NoError(t, e.host.InstallDefinitions(t.Context()))
	e.outlastDeletions(east)
	e.requireUntouched(tenants)

	t.Log("Without a controller manager the server's namespace stays terminating. A second server has another.")
	e.kubectl("delete", "namespace", e.server.Namespace, "--wait=false")
	e.writeEntries(entriesOf(probe, copyOf("settings", toConfigMap)))
	east.deleteConfigMap("settings")
	e.await("settings", func(c *assert.CollectT, m *v1alpha1.InputMirror) {
		assert.Contains(c, condition(m.Status.Conditions, v1alpha1.ConditionTargetWritten).Message, "uninstalled")
	})
	first := e.awaitCopy("settings", "initial")
	e.server.Stop()
	east.setValue("settings", "adopted")
	e.startEntries(entriesOf(probe, copyOf("settings", toConfigMap), copyOf("removed", toConfigMap)))
	assert.Equal(t, first.UID, e.awaitCopy("settings", "adopted").UID)
	e.awaitCopy("removed", "initial")

	t.Log("It does delete its own, even one whose entry went while no server ran and no roster had it.")
	e.server.Kill()
	e.kubectl("delete", "configmaps", "--all", "--namespace="+e.server.Namespace)
	e.writeEntries(entriesOf(probe))
	e.restart()
	e.awaitNoCopy("removed")
	e.outlastDeletions(east)
	e.requireUntouched(tenants, dropped)
}

func TestAHotSourceIsCoalescedAndAFailoverWritesNothing(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.allowTargets()
	east.setValue("hot", "0")
	east.setValue("still", "initial")
	e.writeEntries(entriesOf(copyOf("hot", toConfigMap), copyOf("still", toConfigMap), copyOf("probe", toConfigMap)))
	s := e.startReplicas(false, shortLease...)
	still := e.awaitCopy("still", "initial")
	e.awaitTargetReason("still", v1alpha1.ReasonWritten)
	mirror := e.get("still")
	const edits = 200
	for i := range edits {
		east.setValue("hot", fmt.Sprint(i+1))
	}
	e.awaitCopy("hot", fmt.Sprint(edits))
	leader, _ := s.roles()
	assert.Less(t, e.metricsOf(leader.MirrorServer)[`mirror_target_writes_total{succeeded="true"}`], float64(edits))

	s.replace(leader)
	s.settle()
	e.outlastDeletions(east)
	e.requireUntouched(still)
	assert.Equal(t, mirror, e.get("still"))
}

func TestTheRecipesOfTargets(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	e.allowTargets()
	east.kubectl("create", "secret", "generic", "tls", "--from-literal=ca.crt=ca", "--from-literal=tls.key="+confidential)
	east.kubectl("create", "secret", "docker-registry", "registry", "--docker-username=a", "--docker-password=b",
		"--docker-server=registry.example.com")
	east.apply(`{apiVersion: v1, kind: Service, metadata: {name: db},
  spec: {type: ExternalName, externalName: db.example.com}}`)
	entries := "mirrors:\n"
	for _, heading := range []string{"A Pod's volume", "An image pull secret", "Flux substitution"} {
		entries += codeBlocks(t, "docs/guides/secrets.md", heading, "yaml")[0] + "\n"
	}
	e.startEntries(strings.NewReplacer("namespace: team-a", "namespace: NAMESPACE", "namespace: apps",
		"namespace: NAMESPACE").
		Replace(entries))
	e.awaitKeys("east-ca", `{"ca.crt": "ca"}`)
	e.awaitKeys("database", `{"DB_HOST": "db.example.com"}`)
	e.awaitTargetReason("registry", v1alpha1.ReasonWritten)
	const typeAndData = "jsonpath={.type} {.data}"
	assert.Equal(t, east.kubectl("get", "secret/registry", "-o", typeAndData),
		e.kubectl("get", "secret/registry", "-o", typeAndData))
}
