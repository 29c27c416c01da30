// Package rbac writes the narrowest Roles with which a cluster's objects can be mirrored.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// clusterWide is the namespace of what a ClusterRole grants, and anyName the name of all objects.
const clusterWide, anyName = "", ""

// Needs is what has to be readable: the names, by namespace and resource.
type Needs map[string]map[schema.GroupResource]sets.Set[string]

// Add records that a query reads this resource.
func (n Needs) Add(query source.Query, resource schema.GroupResource) {
	namespace := strings.TrimPrefix(query.Namespace, source.AllNamespaces)
	if n[namespace] == nil {
		n[namespace] = map[schema.GroupResource]sets.Set[string]{}
	}
	if n[namespace][resource] == nil {
		n[namespace][resource] = sets.New[string]()
	}
	n[namespace][resource].Insert(query.Name)
}

// AddIdentity records what an agent reads to show which cluster it is in, if the cluster is declared with a uid.
func (n Needs) AddIdentity(declared *config.Cluster) {
	if declared.UID != "" {
		n.Add(source.Query{Name: metav1.NamespaceSystem}, schema.GroupResource{Resource: "namespaces"})
	}
}

// need is one name of a Needs, and where it is.
type need struct {
	query    source.Query
	resource schema.GroupResource
}

func (n Needs) all(yield func(need) bool) {
	for namespace, resources := range n {
		for resource, names := range resources {
			for name := range names {
				if !yield(need{source.Query{Namespace: namespace, Name: name}, resource}) {
					return
				}
			}
		}
	}
}

// Merge adds the other's.
func (n Needs) Merge(other Needs) {
	for each := range other.all {
		n.Add(each.query, each.resource)
	}
}

var secrets = schema.GroupResource{Resource: "secrets"}

// Secrets returns the part that a FleetRole leaves out.
func (n Needs) Secrets() Needs {
	part := Needs{}
	for each := range n.all {
		if each.resource == secrets {
			part.Add(each.query, each.resource)
		}
	}
	return part
}

// FleetRole returns the one ClusterRole for all clusters. It has no Secrets, as it applies in every namespace.
func (n Needs) FleetRole() runtime.Object {
	anywhere := Needs{}
	for each := range n.all {
		if each.resource != secrets {
			anywhere.Add(source.Query{Name: each.query.Name}, each.resource)
		}
	}
	return Bind(clusterWide, "mirror-remote-reader", anywhere.rules(clusterWide), rbacv1.Subject{})[0]
}

// Describe returns each need in words, such as "configmaps named settings in apps".
func (n Needs) Describe() sets.Set[string] {
	described := sets.New[string]()
	for each := range n.all {
		text := each.resource.String()
		if each.query.Name != anyName {
			text += " named " + strconv.Quote(each.query.Name)
		}
		described.Insert(text + " in " + cmp.Or(each.query.Namespace, "the whole cluster"))
	}
	return described
}

// AddRules records what the rules of an earlier Objects allow.
func (n Needs) AddRules(namespace string, rules []rbacv1.PolicyRule) {
	for _, rule := range rules {
		if len(rule.APIGroups) != 1 || len(rule.Resources) != 1 {
			continue
		}
		resource := schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}
		if len(rule.ResourceNames) == 0 {
			n.Add(source.Query{Namespace: namespace}, resource)
		}
		for _, name := range rule.ResourceNames {
			n.Add(source.Query{Namespace: namespace, Name: name}, resource)
		}
	}
}

// Objects returns the roles and bindings, all with this name, that grant the needs to subject.
func (n Needs) Objects(name string, subject rbacv1.Subject) (objects []runtime.Object) {
	for _, namespace := range slices.Sorted(maps.Keys(n)) {
		if rules := n.rules(namespace); len(rules) > 0 {
			objects = append(objects, Bind(namespace, name, rules, subject)...)
		}
	}
	return objects
}

// Bind returns a role and its binding, which are cluster-wide if namespace is empty.
func Bind(namespace, name string, rules []rbacv1.PolicyRule, subject rbacv1.Subject) []runtime.Object {
	typed := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	metadata, subjects := metav1.ObjectMeta{Namespace: namespace, Name: name}, []rbacv1.Subject{subject}
	if namespace == clusterWide {
		return []runtime.Object{
			&rbacv1.ClusterRole{TypeMeta: typed("ClusterRole"), ObjectMeta: metadata, Rules: rules},
			&rbacv1.ClusterRoleBinding{TypeMeta: typed("ClusterRoleBinding"), ObjectMeta: metadata, Subjects: subjects,
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}},
		}
	}
	return []runtime.Object{
		&rbacv1.Role{TypeMeta: typed("Role"), ObjectMeta: metadata, Rules: rules},
		&rbacv1.RoleBinding{TypeMeta: typed("RoleBinding"), ObjectMeta: metadata, Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}},
	}
}

func (n Needs) rules(namespace string) (rules []rbacv1.PolicyRule) {
	resources := slices.SortedFunc(maps.Keys(n[namespace]), func(a, b schema.GroupResource) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Resource, b.Resource))
	})
	for _, resource := range resources {
		names := n[namespace][resource]
		if namespace != clusterWide {
			everywhere := n[clusterWide][resource]
			names = names.Difference(everywhere)
			if len(names) == 0 || everywhere.Has(anyName) {
				continue
			}
		}
		rule := rbacv1.PolicyRule{
			APIGroups: []string{resource.Group},
			Resources: []string{resource.Resource},
			Verbs:     listwatch.Verbs,
		}
		if !names.Has(anyName) {
			rule.ResourceNames = sets.List(names)
		}
		rules = append(rules, rule)
	}
	return rules
}
