package e2e

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// applyPrintedRBAC gives a remote what the rbac command prints for it, and returns that.
func (e *env) applyPrintedRBAC(r *remote) string {
	e.t.Helper()
	command := exec.CommandContext(e.t.Context(), serverBinary, "rbac", "--config", e.configPath(), "--cluster", r.name)
	manifest, err := command.Output()
	require.NoError(e.t, err)
	r.apply(string(manifest))
	return string(manifest)
}

func TestThePrintedRBACIsEnoughAndNoMore(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--remote-watch-timeout=5s"} // which is how often a wider scope is tried
	east := e.remoteWithoutAccess("east")
	group := east.defineGadgets("v1")
	east.apply(`{"apiVersion":"` + group + `/v1","kind":"Gadget","metadata":{"name":"gadget"},"data":{"value":"x"}}`)
	namespace := east.mirrorOf("v1", "Namespace", e.namespace).named("namespace")
	namespace.Source.Namespace = ""
	mirrors := []mirror{namespace, east.mirrorOf(group+"/v1", "Gadget", "gadget")}
	const manyNames = 20 // enough for the server to want one watch of the whole namespace
	for i := range manyNames {
		east.setValue("m"+strconv.Itoa(i), "x")
		mirrors = append(mirrors, east.configMapMirror("m"+strconv.Itoa(i)))
	}
	slip := east.mirrorOf("v1", "Service", "slip")
	slip.Source.Namespace = ""
	e.start(append(mirrors, slip)...)
	assert.Contains(t, synced(e.awaitReason("m0", v1alpha1.ReasonForbidden)).Message, "may not list or watch configmaps")

	printed := e.applyPrintedRBAC(east)
	assert.Contains(t, printed, "gadgetry")
	assert.NotContains(t, printed, "services")
	e.awaitMetric(`mirror_mirrors{reason="Synced"}`, len(mirrors))
	e.awaitMetric(eastWatches, len(mirrors))
	for _, denied := range [][]string{
		{"list", "configmaps"}, {"list", "configmaps/other"}, {"get", "configmaps/m0"},
		{"list", "namespaces"}, {"list", "secrets/m0"},
	} {
		_, err := east.Kubectl(t.Context(), "auth", "can-i", "--as="+east.user, "--namespace="+e.namespace, denied[0],
			denied[1])
		assert.Error(t, err, "%v", denied)
	}

	w := e.watchFromNow()
	require.NoError(t, east.Grant(t.Context(), east.user, e.namespace, testbed.ReadRule("", "configmaps")))
	e.awaitMetric(eastWatches, 3)
	east.setValue("m7", "edited")
	assert.Equal(t, "edited", valueOf(t, w.expect(watch.Modified, "m7")), "the change of scope sent no event")
}
