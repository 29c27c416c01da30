package join

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/read/listwatch"
	"example.io/inputmirror/pkg/internal/tools/rbac"
)

// allowSources makes the remote's ServiceAccount, and lets it read what the configuration asks of this cluster.
func (r *run) allowSources(ctx context.Context) error {
	tenants := &corev1.NamespaceList{}
	if len(r.host.others.Grants) > 0 {
		var err error
		if tenants, err = r.host.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}); err != nil {
			return r.host.failed(err, "listing namespaces")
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
		Inspector: listwatch.NewInspector(ctx, cluster.FromParts(r.remote.cluster, r.remote.user).Resolve()), Warn: r.Warn,
	}
	needs, misspelled := lookup.Needs(ctx, &r.host.others, new(r.declaration()))
	if misspelled != nil {
		r.Warn("left out: %v", misspelled) // One team's typo holds up no cluster.
	}
	if len(r.host.invalidUnits) > 0 {
		r.Warn("ConfigMap %s is invalid, so no right is taken away: its last good version may need it",
			strings.Join(r.host.invalidUnits, ", "))
		if err := r.keepRights(ctx, needs); err != nil {
			return err
		}
	}
	if err := r.checkNamespaces(ctx, needs); err != nil {
		return err
	}
	if len(needs) == 0 {
		r.Warn("nothing reads from cluster %s yet; run join again when an entry or a grant does", r.Name)
	}
	return r.write(ctx, r.remote,
		append(needs.Objects(r.remote.name, r.remote.account()), &corev1.ServiceAccount{ObjectMeta: r.remote.metadata()})...)
}

// keepRights adds what the last run allowed.
func (r *run) keepRights(ctx context.Context, needs rbac.Needs) error {
	existing, err := r.remote.owned(ctx)
	for _, object := range existing {
		var role rbacv1.Role
		isRole := strings.HasSuffix(object.GetKind(), "Role") && object.GetName() == r.remote.name
		if isRole && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role) == nil {
			needs.AddRules(role.Namespace, role.Rules)
		}
	}
	return err
}

// checkNamespaces creates the ServiceAccount's namespace, and drops the needs of those that do not exist.
func (r *run) checkNamespaces(ctx context.Context, needs rbac.Needs) error {
	namespaces := r.remote.client.CoreV1().Namespaces()
	for _, name := range append([]string{remoteNamespace}, slices.Sorted(maps.Keys(needs))...) {
		if name == metav1.NamespaceAll {
			continue
		}
		found, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		switch isMissing := apierrors.IsNotFound(err); {
		case isMissing && name == remoteNamespace && !r.dryRun:
			_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		case name != remoteNamespace && (isMissing || err == nil && found.DeletionTimestamp != nil):
			r.Warn("the remote has no namespace %s; run join again when it does", name)
			delete(needs, name)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return r.remote.failed(err, "checking the namespace "+name)
		}
	}
	return nil
}
