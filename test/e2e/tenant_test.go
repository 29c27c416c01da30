package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const (
	accepted      = configv1alpha1.ReasonAccepted
	invalid       = configv1alpha1.ReasonInvalid
	notGranted    = configv1alpha1.ReasonNotGranted
	nameClash     = configv1alpha1.ReasonNameClash
	quotaExceeded = configv1alpha1.ReasonQuotaExceeded
	fromEast      = "clusters: [east], "
)

func TestATenantFindsNoWayOutOfItsGrant(t *testing.T) {
	e := newEnv(t)
	east, west, s := e.remote("east"), e.remote("west"), e.newTenant()
	e.remotes = nil
	east.share("settings", "granted")
	west.share("settings", confidential)
	east.setValue("private", confidential)
	east.kubectl("create", "secret", "generic", "key", "--from-literal=value="+confidential)
	e.kubectl("label", "namespace", e.namespace, "team="+e.namespace)
	e.startEntries(`clusters:
- {name: east, kubeconfig: east.kubeconfig, labels: {env: prod}}
- {name: west, kubeconfig: west.kubeconfig, labels: {env: vault}}
- {name: south, kubeconfig: west.kubeconfig}
grants:
- name: own
  namespaceSelector: {matchLabels: {team: NAMESPACE}}
  clusterSelector: {matchLabels: {env: prod}}
  resources: [{group: "", kinds: ["*"], namespaces: [$(mirrorNamespace)]},
    {group: "*", kinds: ["*"], namespaces: [open]}]
- {name: other, namespaces: [NAMESPACE], clusters: [west], resources: [{kinds: [Service], namespaces: [NAMESPACE]}]}
- {name: theirs, namespaces: [theirs], clusterSelector: {}, resources: [{kinds: [Secret], namespaces: ["*"]}]}
mirrors: [{name: taken, namespace: NAMESPACE, clusters: [east], ` + settingsOf + `}]`)

	source := func(fields string) string { return fromEast + "allowSecret: true, sourceResource: {" + fields + "}" }
	for name, c := range map[string]struct{ spec, reason string }{
		"cluster":     {"clusters: [west], " + settingsOf, notGranted},
		"hidden":      {"clusters: [south], " + settingsOf, notGranted},
		"no-cluster":  {"clusters: [north], " + settingsOf, notGranted},
		"fallback":    {"clusters: [east, west], " + settingsOf, notGranted},
		"kind":        {source("apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE, name: a"), notGranted},
		"secret":      {source("apiVersion: v1, kind: Secret, namespace: NAMESPACE, name: key"), notGranted},
		"wild-secret": {source("apiVersion: v1, kind: Secret, namespace: open, name: key"), notGranted},
		"mirrors": {
			source("apiVersion: mirror.example.io/v1alpha1, kind: InputMirror, namespace: open, name: a"), notGranted,
		},
		"namespace": {source("apiVersion: v1, kind: ConfigMap, namespace: kube-system, name: a"), notGranted},
		"no-scope":  {source("apiVersion: v1, kind: Node, name: a"), notGranted},
		"selector": {
			`name: s.$(namespace).$(name), ` + source(`apiVersion: v1, kind: ConfigMap, namespace: "*", selector: {}`),
			notGranted,
		},
		"other-group": {"clusters: [{name: east, apiVersion: apps/v1}], " + settingsOf, notGranted},
		"secret-by-version": {
			"clusters: [{name: east, apiVersion: v1}], allowSecret: true, " +
				"sourceResource: {apiVersion: example.io/v1, kind: Secret, namespace: open, name: key}", notGranted,
		},
		"alternate": {
			source("apiVersion: v1, kind: Secre, namespace: NAMESPACE, name: a, alternateVersions: [apps/v1]"), invalid,
		},
		"elsewhere":   {"namespace: kube-system, " + fromEast + settingsOf, invalid},
		"template":    {"namespace: $(cluster), " + fromEast + settingsOf, invalid},
		"path":        {"name: ../kube-system/a, " + fromEast + settingsOf, invalid},
		"source-path": {source("apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: ../secrets/key"), invalid},
		"label":       {"labels: {mirror.example.io/declared-by: ''}, " + fromEast + settingsOf, invalid},
		"junk":        {"clusters: [7, [a]], " + settingsOf, invalid},
		"large":       {"annotations: {a: " + strings.Repeat("x", 20000) + "}, " + fromEast + settingsOf, invalid},
		"taken":       {fromEast + sourceNamed("private"), nameClash},
	} {
		s.define(name, c.spec)
		t.Run(name, func(t *testing.T) { assert.NotEmpty(t, s.in(t).awaitVerdict(name, c.reason)) })
	}
	for name, want := range map[string]string{
		"cluster": "kind ConfigMap is not granted on cluster west; this namespace may use: Service",
		// It does not tell which exist.
		"hidden":     "cluster south is not granted; this namespace may use: east, west",
		"no-cluster": "cluster north is not granted; this namespace may use: east, west",
		"namespace": "source namespace kube-system is not granted for ConfigMap on cluster east; " +
			"this namespace may use: open, " + e.namespace,
	} {
		assert.Equal(t, want, s.awaitVerdict(name, notGranted))
	}
	s.define("all", "name: all.$(cluster), clusterSelector: {}, "+settingsOf)
	e.awaitValue("all.east", "granted")
	e.awaitNames("all.east", "taken")
	assert.NotContains(t, e.kubectl("get", "im", "-A", "-o", "json")+e.listWarnings(), "west")
	assert.Equal(t, "granted", valueOf(t, e.get("taken")))

	t.Log("The schema refuses what it can, and a write to a mirror says what to do.")
	for spec, want := range map[string]string{
		fromEast + "optinal: true, " + settingsOf:                "optinal",
		fromEast + "fallbackPolicy: Never, " + settingsOf:        "IfUnavailable",
		fromEast + "sourceResource: {apiVersion: v1, kind: Pod}": "exactly one of name and selector",

		fromEast + "sourceResource: {apiVersion: v1, kind: Secret, namespace: a, name: a}": "allowSecret",
	} {
		assert.ErrorContains(t, s.tryDefine("typo", spec), want)
	}
	assert.ErrorContains(t, mirrorClient(s.config).Namespace(e.namespace).Delete(t.Context(), "taken",
		metav1.DeleteOptions{}),
		"MirrorDefinition")

	t.Log("The grant goes with the namespace's label.")
	e.kubectl("label", "namespace", e.namespace, "team-")
	s.awaitVerdict("all", notGranted)
	e.awaitNames("taken")
}

func TestVersion1DefinitionsAreServedOnceTheCRDAppears(t *testing.T) {
	t.Parallel()
	clusters.borrowHost(t) // Unused, but the pool is what limits how many tests run at once.
	e := &env{t: t, dir: t.TempDir(), namespace: "version-1", host: clusters.privateHost(t)}
	require.NoError(t, e.host.EnsureNamespace(t.Context(), e.namespace))
	controllers, err := e.host.StartControllerManager()
	require.NoError(t, err)
	t.Cleanup(controllers.Kill)
	east := e.remote("east")
	e.remotes = nil
	east.share("settings", "initial")
	e.startEntries("clusters: [{name: east, kubeconfig: east.kubeconfig, labels: {env: prod}}]\n" +
		grantOf("targets: [Secret]"))
	assert.Empty(t, e.listWarnings())

	s := e.newTenant()
	fixture, err := os.ReadFile("testdata/mirrordefinitions-version-1.yaml")
	require.NoError(t, err)
	path := filepath.Join(e.dir, "definitions.yaml")
	writeFile(t, path, strings.ReplaceAll(string(fixture), "NAMESPACE", e.namespace))
	e.kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--user=admin-of-it")
	eventually(t, func(c *assert.CollectT) {
		_, err := e.host.Kubectl(t.Context(), "apply", "-n", e.namespace, "-f", path, "--as=admin-of-it")
		assert.NoError(c, err)
	})
	e.kubectl("wait", "mirrordefinitions", "--all", "--for=condition=Ready")
	assert.Regexp(t, `least +ConfigMap +settings +True +Accepted`, e.kubectl("get", "mirrordefinitions"))
	assert.Contains(t, e.kubectl("explain", "mirrordefinition.spec.projection"), "Paths to keep")
	e.awaitNames("all.east.settings", "computed", "least", "renamed")
	m := e.awaitValue("renamed", "initial")
	assert.Subset(t, m.Labels, map[string]string{"team": "b", "share": "true", v1alpha1.LabelDeclaredBy: "named"})

	t.Log("An edit of data writes nothing, and a stale dataOnly mirror shows on its definition.")
	before := s.awaitCondition("selected", v1alpha1.ConditionSynced, v1alpha1.ReasonSynced)
	untouched := s.awaitCondition("least", v1alpha1.ConditionReady, accepted)
	east.share("settings", "edited")
	e.awaitValue("least", "edited")
	assert.Equal(t, before, s.awaitCondition("selected", v1alpha1.ConditionReady, accepted))
	east.relay.Refuse()
	s.awaitCondition("selected", v1alpha1.ConditionSynced, v1alpha1.ReasonClusterUnreachable)
	assert.Equal(t, untouched, s.awaitCondition("least", v1alpha1.ConditionReady, accepted))

	e.kubectl("delete", "namespace", e.namespace, "--timeout=1m")
	e.awaitNames()
}

func TestARejectedDefinitionKeepsItsLastGoodVersionWithinItsGrant(t *testing.T) {
	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	east.setValue("settings", "initial")
	e.grantConfigMaps()
	e.grantServer(testbed.ReadRule("", "secrets"))
	e.applyConfigMap("clusters", configuration{Clusters: []clusterEntry{
		{Name: "east", SecretRef: e.applyKubeconfigSecret("east", east.kubeconfig)},
	}}.text(t))
	grants := configuration{}.text(t) + strings.ReplaceAll(grantOf(""), "NAMESPACE", e.namespace)
	e.applyConfigMap("grants", grants)
	r := e.startReplicas(false, append(shortLease, "--config-namespace="+e.namespace)...)
	names := []string{"good", "invalid", "ungranted"}
	for _, name := range names {
		s.define(name, fromEast+settingsOf)
		e.awaitValue(name, "initial")
	}
	s.define("invalid", "projection: {include: [data]}, "+fromEast+settingsOf)
	s.define("ungranted", "clusters: [west], "+settingsOf)
	assert.Contains(t, s.awaitVerdict("invalid", invalid), "spec.projection.include[0]")
	s.awaitVerdict("ungranted", notGranted)
	east.setValue("settings", "edited")
	e.awaitValue("invalid", "edited")
	e.awaitValue("ungranted", "edited")
	for _, replica := range r.set.Replicas {
		warning := func(name string) string {
			return send(t, replica.Direct(e.host.Admin), request{path: e.mirrorsPath() + "/" + name}).
				require(t, http.StatusOK).header.Get("Warning")
		}
		assert.Contains(t, warning("invalid"), "MirrorDefinition "+e.namespace+"/invalid")
		assert.Empty(t, warning("good"))
	}

	t.Log("New replicas keep the mirrors of a rejected definition, and those of a rejected grant.")
	replaceAll := func() {
		for _, replica := range r.set.Replicas {
			r.replace(replica)
		}
		r.settle()
	}
	replaceAll()
	for _, name := range names[1:] {
		assert.Equal(t, "edited", valueOf(t, e.awaitReason(name, v1alpha1.ReasonDefinitionInvalid)))
	}
	e.awaitValue("good", "edited")
	e.applyConfigMap("grants", grants+"typo: true")
	e.awaitEvent("grants", "typo")
	replaceAll()
	for _, name := range names {
		assert.Equal(t, "edited", valueOf(t, e.awaitReason(name, v1alpha1.ReasonDefinitionInvalid)))
	}
	e.applyConfigMap("grants", grants)
	e.awaitValue("good", "edited")
	e.awaitNames(names...)

	e.applyConfigMap("grants", strings.Replace(grants, "ConfigMap", "Service", 1))
	e.awaitNames()
}

func TestThePlatformWinsANameAndNothingOfTheLoserStays(t *testing.T) {
	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	east.setValue("mine", "the tenant's")
	e.startEntries(grantOf("") + "mirrors: [{name: $(name), namespace: NAMESPACE, " + fromEast + sharedSources + "}]")
	s.define("settings", fromEast+sourceNamed("mine"))
	e.awaitValue("settings", "the tenant's")
	s.define("twin", "name: settings, "+fromEast+settingsOf)
	assert.Contains(t, s.awaitVerdict("twin", nameClash), "settings")

	events := e.watchFromNow()
	east.share("settings", "the platform's")
	events.expect(watch.Deleted, "settings")
	won := events.expect(watch.Added, "settings")
	assert.Equal(t, "the platform's", valueOf(t, won))
	assert.NotContains(t, won.Labels, v1alpha1.LabelDeclaredBy)
	s.awaitVerdict("settings", nameClash)

	east.deleteConfigMap("settings")
	e.awaitValue("settings", "the tenant's")
	s.awaitVerdict("settings", accepted)
}

func TestATenantOverItsQuotaHarmsOnlyItself(t *testing.T) {
	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	other := s.neighbour()
	for i := range 3 {
		east.share(fmt.Sprint("s", i), "small")
	}
	east.setValue("large", strings.Repeat("x", 50000))
	const neighbours = "namespaces: [NAMESPACE, NAMESPACE-b], clusters: [east], " +
		"resources: [{kinds: [ConfigMap], namespaces: [NAMESPACE]}]"
	grant := func(limits string) string { return "grants: [{name: both, " + neighbours + ", " + limits + "}]" }
	e.startEntries(grant("maxMirrors: 5, maxBytes: 40Ki"))
	selector := "name: s.$(name), " + fromEast + strings.Replace(sharedSources, "NAMESPACE", e.namespace, 1)
	s.define("selector", selector)
	other.define("selector", selector)
	e.awaitNames("s.s0", "s.s1", "s.s2")

	s.define("large", fromEast+sourceNamed("large"))
	assert.Contains(t, s.awaitVerdict("large", quotaExceeded), "maxBytes")
	assert.Nil(t, e.awaitReason("large", v1alpha1.ReasonLimitExceeded).Status.Data)
	for i := range 50 {
		s.define(fmt.Sprint("flood-", i), fmt.Sprintf(`name: f%d.$(name), clusters: [east], sourceResource: `+
			`{apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {matchLabels: {a: a%[1]d}}}`, i))
	}
	assert.Contains(t, s.awaitVerdict("flood-49", quotaExceeded), "maxMirrors")
	assert.LessOrEqual(t, e.metricsOf(e.server)[`mirror_cluster_watches{remote="east"}`], 5.0+1)

	east.share("s3", "small")
	other.awaitValue("s.s3", "small")
	assert.Contains(t, s.awaitVerdict("selector", quotaExceeded), "maxMirrors")
	assert.Equal(t, "small", valueOf(t, e.awaitReason("s.s0", v1alpha1.ReasonLimitExceeded)))
	e.awaitNames("large", "s.s0", "s.s1", "s.s2")
	assert.Zero(t, e.awaitConnected("east", v1alpha1.ReasonConnected).Status.ProblemCount)
	assert.Empty(t, send(t, e.host.Admin, request{path: apiPath + "/inputmirrors"}).header.Get("Warning"))

	t.Log("A higher quota lets all in, and a lower one applies to what is held.")
	e.writeEntries(grant("maxMirrors: 100"))
	e.awaitValue("s.s3", "small")
	e.awaitReason("large", v1alpha1.ReasonSynced)
	s.awaitVerdict("flood-49", accepted)
	e.writeEntries(grant("maxMirrors: 3"))
	other.awaitVerdict("selector", quotaExceeded)
}

func TestANewLeaderGivesTheQuotaToThoseThatHadIt(t *testing.T) {
	e := newEnv(t)
	east, s := e.remote("east"), e.newTenant()
	e.remotes = nil
	east.share("a", "initial")
	east.share("b", "initial")
	fleetOf := func(clusters ...string) (text string) {
		for _, name := range clusters {
			text += "- {name: " + name + ", kubeconfig: east.kubeconfig}\n"
		}
		return "clusters:\n" + text + "grants: [{name: g, namespaces: [NAMESPACE], clusterSelector: {}, maxMirrors: 4, " +
			"resources: [{kinds: [ConfigMap], namespaces: [NAMESPACE]}]}]"
	}
	e.startEntries(fleetOf("east", "west"))
	s.define("all", "name: all.$(cluster), clusterSelector: {}, "+sourceNamed("a"))
	s.define("selector", "name: s.$(name), "+fromEast+sharedSources)
	names := []string{"all.east", "all.west", "s.a", "s.b"}
	e.awaitNames(names...)
	s.define("late", fromEast+sourceNamed("a"))
	s.awaitVerdict("late", quotaExceeded)
	e.writeEntries(fleetOf("central", "east", "north", "west"))
	s.awaitVerdict("all", quotaExceeded)
	e.awaitRoster(names...)

	e.restart()
	east.share("a", "edited")
	for _, name := range names[:3] {
		e.awaitValue(name, "edited")
	}
	e.awaitNames(names...)
}

func TestASelectorWithoutMirrorsShowsItsMistakeOnItsDefinition(t *testing.T) {
	e := newEnv(t)
	_, s := e.remote("east"), e.newTenant()
	e.startEntries("grants: [{name: g, namespaces: [NAMESPACE], clusters: [east], resources: [{kinds: ['*']}]}]")
	s.define("all", "name: all.$(name), "+fromEast+"sourceResource: {apiVersion: v1, kind: ConfigMap, selector: {}}")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.awaitVerdict("all", accepted), "namespace") })
}
