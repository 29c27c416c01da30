package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
)

func TestOneGrantMustCoverTheClusterTheSourceAndTheTarget(t *testing.T) {
	grantOf := func(cluster, kind, targets string) string {
		return fmt.Sprintf("{name: %s, namespaces: [team], clusters: [%[1]s], targets: [%s], "+
			"resources: [{kinds: [%s], namespaces: [apps]}]},", cluster, targets, kind)
	}
	parsed, err := config.ParseDefinition([]byte("{apiVersion: " + config.APIVersion + `, kind: MirrorDefinition,
		metadata: {name: d, namespace: team}, spec: {clusters: [east], target: {kind: ConfigMap},
		sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}}}`))
	require.NoError(t, err)
	d := definition.New(&parsed.Entry)
	held := &Copy{Kind: v1alpha1.TargetConfigMap, Tenant: "team", DeclaredBy: "d", Source: d.QueryOn(d.Clusters[0])}
	inherited := &v1alpha1.InputMirror{Spec: v1alpha1.InputMirrorSpec{
		SourceResource: v1alpha1.SourceResource{APIVersion: "v1", Kind: "ConfigMap", Namespace: "apps", Name: "a"},
		Clusters:       []v1alpha1.ClusterReference{{Name: "east"}}, Target: d.Target,
	}}
	inherited.Namespace = "team"
	inherited.Labels = map[string]string{v1alpha1.LabelDefinition: d.Digest, v1alpha1.LabelDeclaredBy: "d"}

	for grants, isGranted := range map[string]bool{
		grantOf("east", "ConfigMap", "ConfigMap"):                                    true,
		grantOf("east", "ConfigMap", ""):                                             false,
		grantOf("east", "ConfigMap", "Secret"):                                       false,
		grantOf("east", "Service", "ConfigMap"):                                      false,
		grantOf("east", "ConfigMap", "") + grantOf("west", "ConfigMap", "ConfigMap"): false,
	} {
		compiled, err := definition.Compile([]config.File{{Name: "u", Content: fmt.Appendf(nil,
			"{apiVersion: %s, kind: %s, grants: [%s]}", config.APIVersion, config.Kind, grants)}}, 0)
		require.NoError(t, err)
		in := Input{
			Units: []Unit{{Name: "u", Accepted: compiled}}, NamespaceLabels: map[string]map[string]string{"team": {}},
			Clusters: []Cluster{configured("east", "u"), configured("west", "u")},
			Tenants:  []*Tenant{{Namespace: "team", Declarations: []*Declaration{{Name: "d", Accepted: d}}}},
		}
		reason, standing := configv1alpha1.ReasonNotGranted, Withdrawn
		if isGranted {
			reason, standing = configv1alpha1.ReasonAccepted, Read
		}
		p := build(coldStart(), in)
		assert.Equal(t, reason, p.OutcomeOf("team", "d").Reason, grants)
		assert.Equal(t, isGranted, len(p.Steps["east"]) > 0, grants)
		assert.Equal(t, standing, p.StandingOf(d, held, "east"), grants)

		// A new leader that cannot read the definition holds its mirrors to the same rule.
		in.Tenants = []*Tenant{{Namespace: "team", Declarations: []*Declaration{{Name: "d", Invalid: "a mistake"}}}}
		from := Provenance{Declarer: config.Declarer{Tenant: "team", Name: "d"}}
		last := Inherit(Inheritance{Definitions: map[string]Provenance{d.Digest: from}})
		assert.Equal(t, isGranted, build(last, in).Keeps(inherited), grants)
	}
}
