package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestMessagesNameTheCause(t *testing.T) {
	e := newEnv(t)
	east, denied := e.remote("east"), e.eastAs("denied")
	group := east.defineGadgets("v1", "v2")
	east.apply(`{"apiVersion":"` + group + `/v1","kind":"Gadget","metadata":{"name":"gadget"}}`)
	// The certificate at this address is not trusted, so every conversion fails.
	east.kubectl("patch", "crd", "gadgetry."+group, "--type=merge", "--patch",
		`{"spec":{"conversion":{"strategy":"Webhook",
		"webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://`+denied.relay.Address()+`/none"}}}}}`)
	defer east.kubectl("patch", "crd", "gadgetry."+group, "--type=merge", "--patch",
		`{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	east.setValue("bystander", "initial")
	e.start(
		east.mirrorOf("apps/v1", "deployments", "plural"), east.mirrorOf("v1", "Configmap", "case"),
		east.mirrorOf(group+"/v2", "Gadget", "gadget"), denied.configMapMirror("denied"), east.configMapMirror("bystander"),
	)

	for name, want := range map[string]struct{ reason, message string }{
		"plural": {v1alpha1.ReasonKindNotServed, `did you mean "Deployment"?`},
		"case":   {v1alpha1.ReasonKindNotServed, `did you mean "ConfigMap"?`},
		"denied": {v1alpha1.ReasonForbidden, `may not list or watch configmaps named "denied" in namespace ` + e.namespace},
		"gadget": {v1alpha1.ReasonClusterUnreachable, "conversion webhook"},
	} {
		e.await(name, func(c *assert.CollectT, m *v1alpha1.InputMirror) {
			assert.Equal(c, want.reason, synced(m).Reason)
			assert.Contains(c, synced(m).Message, want.message)
		})
	}
	e.awaitValue("bystander", "initial")
}
