package join

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
)

func (r *run) plannedOn(s *site) (objects []*unstructured.Unstructured) {
	for _, object := range r.planned {
		if object.site == s {
			objects = append(objects, object.Unstructured)
		}
	}
	return objects
}

func (r *run) printPlan(context.Context) error {
	delete(r.secret.Object, "data")
	for _, object := range r.planned {
		text, _ := yaml.Marshal(object.Object) // It came from JSON.
		if _, err := fmt.Fprintf(r.Out, "---\n# On %s\n%s", object.site.title, text); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) tryPlan(ctx context.Context) error {
	for _, s := range []*site{r.remote, r.host.site} {
		err := s.try(ctx, r.plannedOn(s))
		if err == nil && s == r.issuer {
			err = s.tryToken(ctx)
		}
		if err != nil {
			return fmt.Errorf("%w; check %s", err, s.flag)
		}
	}
	return nil
}

func (s *site) tryToken(ctx context.Context) error {
	_, err := s.client.CoreV1().ServiceAccounts(s.namespace).
		CreateToken(ctx, s.name, token.StoredRequest(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsNotFound(err) { // The right is checked before the ServiceAccount is looked for.
		return nil
	}
	return s.failed(err, "issuing a token")
}

func (r *run) writePlan(ctx context.Context) error {
	namespaces := r.remote.client.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, remoteNamespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: remoteNamespace}}
		_, err = namespaces.Create(ctx, namespace, metav1.CreateOptions{})
	}
	if err != nil {
		return r.remote.failed(err, "making the namespace "+remoteNamespace)
	}
	for _, object := range r.planned {
		if object.Unstructured == r.secret { // Its ServiceAccount exists by now.
			if object.Unstructured, err = r.secretWithToken(ctx); err != nil {
				return err
			}
		}
		if err := object.site.apply(ctx, object.Unstructured); err != nil {
			return err
		}
	}
	for _, s := range []*site{r.host.site, r.remote} {
		if err := s.prune(ctx, r.existing[s], r.plannedOn(s)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) secretWithToken(ctx context.Context) (*unstructured.Unstructured, error) {
	issued, err := r.issuer.client.CoreV1().ServiceAccounts(r.issuer.namespace).
		CreateToken(ctx, r.issuer.name, token.StoredRequest(), metav1.CreateOptions{})
	if err != nil {
		return nil, r.issuer.failed(err, "issuing a token")
	}
	lifetime := cluster.TokenValidity(issued.Status.Token).Lifetime()
	_, err = fmt.Fprintln(r.Out, token.Describe(lifetime))
	return r.holder.own(r.holder.kubeconfigSecret(r.Name, r.address, issued.Status.Token)), err
}
