package rbac

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/model/source"
)

func TestAWiderGrantReplacesTheOnesThatItCovers(t *testing.T) {
	needs := Needs{}
	add := func(resource, namespace, name string) {
		needs.Add(source.Query{Namespace: namespace, Name: name}, schema.GroupResource{Resource: resource})
	}
	add("secrets", source.AllNamespaces, "ca")
	add("secrets", "covered", "ca")
	add("secrets", "apps", "ca")
	add("secrets", "apps", "token")
	add("configmaps", "apps", "settings")
	add("configmaps", "apps", "")

	rule := func(resource string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"list", "watch"}, ResourceNames: names,
		}
	}
	objects := needs.Objects("reader", rbacv1.Subject{Name: "someone"})
	require.Len(t, objects, 4)
	assert.Equal(t, []rbacv1.PolicyRule{rule("secrets", "ca")}, objects[0].(*rbacv1.ClusterRole).Rules)
	assert.Equal(t, []rbacv1.PolicyRule{rule("configmaps"), rule("secrets", "token")},
		objects[2].(*rbacv1.Role).Rules)
	assert.Equal(t, "apps", objects[3].(*rbacv1.RoleBinding).Namespace)
}
