package testbed

import (
	"context"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReadRule allows get, list and watch on a resource: on all its objects, or on those named.
func ReadRule(group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         []string{"get", "list", "watch"},
		APIGroups:     []string{group},
		Resources:     []string{resource},
		ResourceNames: names,
	}
}

// Grant gives a user a rule in one namespace, or in all if namespace is empty, and waits until it is in force.
func (c *Cluster) Grant(ctx context.Context, user, namespace string, rule rbacv1.PolicyRule) error {
	role, err := c.createRole(ctx, rule)
	if err != nil {
		return fmt.Errorf("creating a role for %s: %w", user, err)
	}
	if err := c.bind(ctx, user, namespace, rbacv1.RoleRef{Kind: "ClusterRole", Name: role}); err != nil {
		return err
	}
	sample := authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
	}
	if len(rule.ResourceNames) > 0 {
		sample.Name = rule.ResourceNames[0]
	}
	return c.awaitAllowed(ctx, user, sample)
}

func (c *Cluster) createRole(ctx context.Context, rule rbacv1.PolicyRule) (name string, err error) {
	role, err := c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "testbed-"},
		Rules:      []rbacv1.PolicyRule{rule},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return role.Name, nil
}

// bind binds a role to a user in one namespace, or in all if namespace is empty. Repeating it does no harm.
func (c *Cluster) bind(ctx context.Context, user, namespace string, role rbacv1.RoleRef) (err error) {
	meta := metav1.ObjectMeta{Name: user + ":" + role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	if namespace == "" {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}
		_, err = c.Client.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	} else {
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}
		_, err = c.Client.RbacV1().RoleBindings(namespace).Create(ctx, binding, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("binding %s to %s: %w", role.Name, user, err)
	}
	return nil
}

// awaitAllowed waits for the authorizer, which learns of new bindings through a cache.
func (c *Cluster) awaitAllowed(ctx context.Context, user string, request authorizationv1.ResourceAttributes) error {
	question := &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &request},
	}
	return poll(ctx, func(ctx context.Context) error {
		answer, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			return errors.New(user + " may not " + request.Verb + " " + request.Resource)
		}
		return err
	})
}

// Revoke takes back every Grant to a user in all namespaces. The authorizer learns of it a moment later.
func (c *Cluster) Revoke(ctx context.Context, user string) error {
	client := c.Client.RbacV1().ClusterRoleBindings()
	bindings, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, binding := range bindings.Items {
		if binding.Name == user+":"+binding.RoleRef.Name {
			err = errors.Join(err, client.Delete(ctx, binding.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}

// allowTenants gives the server what it needs for MirrorDefinitions, and to tell whether it is being uninstalled.
func (c *Cluster) allowTenants(ctx context.Context) error {
	const group = "config.mirror.example.io"
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "testbed-tenants"}, Rules: []rbacv1.PolicyRule{
		ReadRule(group, "mirrordefinitions"), ReadRule("", "namespaces"),
		{Verbs: []string{"patch"}, APIGroups: []string{group}, Resources: []string{"mirrordefinitions/status"}},
		{Verbs: []string{"list"}, APIGroups: []string{"apiextensions.k8s.io"},
			Resources: []string{"customresourcedefinitions"}},
		{Verbs: []string{"get"}, APIGroups: []string{"apiregistration.k8s.io"}, Resources: []string{"apiservices"}},
	}}
	_, err := c.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return c.bind(ctx, ServerUser, "", rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name})
}

// InstallDefinitions applies the CRD of MirrorDefinition and the roles for its users, and waits until it is served.
func (c *Cluster) InstallDefinitions(ctx context.Context) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	_, err = c.Shell(ctx, root,
		`kubectl apply -f artifacts/crd/mirrordefinitions.yaml -f artifacts/deploy/reader-roles.yaml`)
	if err != nil {
		return err
	}
	return poll(ctx, getOK(c.Client, "/apis/config.mirror.example.io/v1alpha1/mirrordefinitions"))
}

// AllowTargets lets the server write targets in a namespace.
func (c *Cluster) AllowTargets(ctx context.Context, namespace string) error {
	return c.Grant(ctx, ServerUser, namespace, rbacv1.PolicyRule{
		Verbs:     []string{"get", "list", "watch", "create", "update", "delete"},
		APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"},
	})
}
