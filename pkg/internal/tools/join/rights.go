package join

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/internal/read/listwatch"
	"example.io/inputmirror/pkg/internal/tools/rbac"
)

// planSources makes the remote's ServiceAccount, and lets it read what the configuration asks of this cluster.
func (r *run) planSources(ctx context.Context) error {
	needs, err := r.findNeeds(ctx)
	if err != nil {
		return err
	}
	role := ptr.Deref(r.ClusterRole, "")
	if role != "" {
		needs = needs.Secrets()
		r.plan(r.remote, r.remote.bindClusterRole(role))
		_, err := r.remote.client.RbacV1().ClusterRoles().Get(ctx, role, metav1.GetOptions{})
		switch before := r.host.joined; {
		case !apierrors.IsNotFound(err):
		case before != nil && !ptr.Equal(before.ClusterRole, r.ClusterRole):
			return fmt.Errorf("%s has no ClusterRole %s, so the cluster would lose its rights; "+
				"check --cluster-role, or first apply the role that `rbac` prints", r.remote.title, role)
		default:
			r.Warn("the remote has no ClusterRole %s yet; `rbac` prints one", role)
		}
	}
	if len(r.host.invalidUnits) > 0 {
		r.Warn("ConfigMap %s is invalid, so no right is taken away: its last good version may need it",
			strings.Join(r.host.invalidUnits, ", "))
		needs.Merge(r.allowedBy(r.existing[r.remote]))
	}
	if err := r.dropMissingNamespaces(ctx, needs); err != nil {
		return err
	}
	if len(needs) == 0 && role == "" {
		r.Warn("nothing reads from cluster %s yet; run join again when an entry or a grant does, or give --cluster-role",
			r.Name)
	}
	needs.AddIdentity(new(r.declaration()))
	r.plan(r.remote, needs.Objects(r.remote.name, r.remote.account())...)
	r.plan(r.remote, &corev1.ServiceAccount{ObjectMeta: r.remote.metadata()})
	return nil
}

func (r *run) findNeeds(ctx context.Context) (_ rbac.Needs, err error) {
	tenants := &corev1.NamespaceList{}
	if len(r.host.others.Grants) > 0 {
		if tenants, err = r.host.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}); err != nil {
			return nil, r.host.failed(err, "listing namespaces")
		}
	}
	lookup := rbac.Lookup{
		Tenants: func(selector labels.Selector) (names []string) {
			for _, namespace := range tenants.Items {
				if selector.Matches(labels.Set(namespace.Labels)) {
					names = append(names, namespace.Name)
				}
			}
			return names
		},
		Inspector: listwatch.NewInspector(ctx, r.remote.access), Warn: r.Warn,
	}
	needs, misspelled := lookup.Needs(ctx, &r.host.others, new(r.declaration()))
	if misspelled != nil {
		r.Warn("left out: %v", misspelled) // One team's typo holds up no cluster.
	}
	return needs, nil
}

// allowedBy returns the sources that the remote's objects allow.
func (r *run) allowedBy(objects []*unstructured.Unstructured) rbac.Needs {
	needs := rbac.Needs{}
	for _, object := range objects {
		var role rbacv1.Role
		isRole := strings.HasSuffix(object.GetKind(), "Role") && object.GetName() == r.remote.name
		if isRole && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role) == nil {
			needs.AddRules(role.Namespace, role.Rules)
		}
	}
	return needs
}

func (r *run) dropMissingNamespaces(ctx context.Context, needs rbac.Needs) error {
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if name == metav1.NamespaceAll || name == remoteNamespace {
			continue
		}
		found, err := r.remote.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err == nil && found.DeletionTimestamp != nil:
			r.Warn("the remote has no namespace %s; run join again when it does", name)
			delete(needs, name)
		case err != nil:
			return r.remote.failed(err, "checking the namespace "+name)
		}
	}
	return nil
}

// printRights says what the host may now read on the remote that it could not, and the reverse.
func (r *run) printRights(context.Context) error {
	before, after := r.describeRights(r.existing[r.remote]), r.describeRights(r.plannedOn(r.remote))
	var text strings.Builder
	for _, right := range sets.List(after.Difference(before)) {
		text.WriteString("Added the right to read " + right + ".\n")
	}
	for _, right := range sets.List(before.Difference(after)) {
		text.WriteString("Removed the right to read " + right + ".\n")
	}
	_, err := fmt.Fprint(r.Out, text.String())
	return err
}

func (r *run) describeRights(objects []*unstructured.Unstructured) sets.Set[string] {
	rights := r.allowedBy(objects).Describe()
	for _, object := range objects {
		role, _, _ := unstructured.NestedString(object.Object, "roleRef", "name")
		if object.GetKind() == "ClusterRoleBinding" && role != object.GetName() {
			rights.Insert("what the ClusterRole " + role + " allows")
		}
	}
	return rights
}
