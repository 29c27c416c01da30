//go:build opentofu

package e2e

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

var tofuPrefix = flag.String("opentofu", "", "an absolute directory with bin/tofu, and its provider in plugins")

func TestTheRecipeForOpenTofu(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.kubectl("create", "service", "loadbalancer", "gateway", "--tcp=443")
	east.kubectl("patch", "service/gateway", "--subresource=status", "-p",
		`{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}, {"hostname": "1.example.com"}]}}}`)
	own := strings.NewReplacer(": fleet", ": NAMESPACE", ": ingress", ": NAMESPACE", `"fleet"`, `"`+e.namespace+`"`)
	e.startEntries("mirrors:\n" + own.Replace(recipe(t, addressRecipe, "yaml")[0]))
	e.awaitReason("addresses", v1alpha1.ReasonSynced)
	writeFile(t, filepath.Join(e.dir, "main.tf"), own.Replace(recipe(t, "Read it in OpenTofu", "hcl")[0])+`terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}`)
	tofu := func(args string) (string, error) {
		return e.host.Shell(t.Context(), e.dir, "KUBE_CONFIG_PATH=$KUBECONFIG '"+*tofuPrefix+"/bin/tofu' "+args)
	}
	_, err := tofu("init -plugin-dir='" + *tofuPrefix + "/plugins'")
	require.NoError(t, err)
	_, err = tofu("apply -auto-approve")
	require.NoError(t, err)
	out, err := tofu("output -json addresses 2>/dev/null")
	require.NoError(t, err)
	assert.JSONEq(t, `["1.example.com", "192.0.2.9"]`, out)

	east.relay.Refuse()
	e.awaitReason("addresses", v1alpha1.ReasonClusterUnreachable)
	_, err = tofu("plan")
	assert.ErrorContains(t, err, "The addresses are not live.")
}
