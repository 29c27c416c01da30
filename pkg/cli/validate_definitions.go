package cli

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// checkDefinitions has the server's own planner judge the MirrorDefinitions.
func checkDefinitions(configuration *config.Configuration, warn func(string, ...any)) error {
	if len(configuration.Definitions) == 0 {
		return nil
	}
	if len(configuration.Grants) == 0 {
		warn("no grant is given, so the definitions are not checked against any")
		configuration.Grants, warn = grantsFor(configuration.Definitions), func(string, ...any) {}
	}
	assumeUnknownLabels(configuration, warn)
	in := inputOf(configuration)
	planned := plan.Build(in, plan.Inherit(plan.Inheritance{}), plan.Limits{MaxBytes: math.MaxInt64})
	var errs []error
	for _, tenant := range in.Tenants {
		for _, outcome := range planned.Tenants[tenant.Namespace].Outcomes {
			if outcome.Reason != configv1alpha1.ReasonAccepted {
				errs = append(errs, fmt.Errorf("%s: %s: %s", outcome.Unit, outcome.Reason, outcome.Message))
			}
		}
	}
	return errors.Join(errs...)
}

// grantsFor returns grants that refuse none of the definitions, so that only their clashes are left to find.
func grantsFor(definitions []config.Definition) (grants []config.Grant) {
	for i := range definitions {
		entry := &definitions[i].Entry
		grant := config.Grant{
			Namespaces: []string{entry.Namespace}, ClusterSelector: &metav1.LabelSelector{},
			MaxMirrors: new(int64(math.MaxInt64)), Targets: v1alpha1.TargetKinds,
		}
		for _, ref := range append(slices.Clip(entry.Clusters), config.ClusterRef{}) {
			query := definition.New(entry).QueryOn(ref)
			resource := config.GrantedResource{Group: query.Kind.Group, Kinds: []string{query.Kind.Kind}}
			if query.Namespace != "" {
				resource.Namespaces = []string{query.Namespace}
			}
			grant.Resources = append(grant.Resources, resource)
		}
		grants = append(grants, grant)
	}
	return grants
}

// assumeUnknownLabels takes namespaces, and clusters that are not declared here, to match each grant's selector.
func assumeUnknownLabels(configuration *config.Configuration, warn func(string, ...any)) {
	var undeclared []string
	for _, d := range configuration.Definitions {
		for _, ref := range d.Entry.Clusters {
			if !slices.ContainsFunc(configuration.Clusters, func(c config.Cluster) bool { return c.Name == ref.Name }) {
				undeclared = append(undeclared, ref.Name)
			}
		}
	}
	for i := range configuration.Grants {
		grant := &configuration.Grants[i]
		if grant.NamespaceSelector != nil {
			warn("the namespaces are taken to match the namespaceSelector of grant %s", grant.Name)
			grant.NamespaceSelector = &metav1.LabelSelector{}
		}
		if grant.ClusterSelector != nil && undeclared != nil {
			warn("the clusters %v are taken to match the clusterSelector of grant %s", undeclared, grant.Name)
			grant.Clusters = undeclared
		}
	}
}

// inputOf returns what the server would make of a configuration, but for the credentials.
func inputOf(configuration *config.Configuration) *plan.Input {
	in := &plan.Input{
		Units: []plan.Unit{{Accepted: definition.NewUnit(configuration)}}, NamespaceLabels: map[string]map[string]string{},
	}
	for i := range configuration.Clusters {
		c := &configuration.Clusters[i]
		in.Clusters = append(in.Clusters, plan.Cluster{
			Name: c.Name, Values: c.Values(), Labels: c.Labels, DeclaredBy: v1alpha1.DeclaredByConfiguration,
		})
	}
	declared := map[string][]*plan.Declaration{}
	for i := range configuration.Definitions {
		d := &configuration.Definitions[i]
		namespace := d.Entry.Namespace
		declared[namespace] = append(declared[namespace], &plan.Declaration{
			Unit: config.Declarer{Tenant: namespace, Name: d.Name}.Unit(), Name: d.Name, UID: types.UID(d.Name),
			Accepted: definition.New(&d.Entry),
		})
	}
	for _, namespace := range slices.Sorted(maps.Keys(declared)) {
		in.Tenants = append(in.Tenants, &plan.Tenant{Namespace: namespace, Declarations: declared[namespace]})
		in.NamespaceLabels[namespace] = map[string]string{}
	}
	return in
}
