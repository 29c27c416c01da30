package join

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// ownerLabel marks the objects of one join on one site.
const ownerLabel = v1alpha1.GroupName + "/join"

// ownedKinds are in the order of deletion: what uses a right goes before the right.
var ownedKinds = []schema.GroupVersionKind{
	schema.FromAPIVersionAndKind("v1", "ConfigMap"),
	schema.FromAPIVersionAndKind("apps/v1", "Deployment"),
	schema.FromAPIVersionAndKind("v1", "Secret"),
	schema.FromAPIVersionAndKind("v1", "ServiceAccount"),
	schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", "RoleBinding"),
	schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", "Role"),
	schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
	schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", "ClusterRole"),
}

// owner is the value of the ownerLabel. It has the namespace too, so a wrong --namespace finds nothing to delete.
func (s *site) owner() string { return shortened(s.name, s.namespace) }

// own returns the object with the label that prune looks for.
func (s *site) own(object runtime.Object) *unstructured.Unstructured {
	// The types that this package makes are all registered, and convert.
	kinds, _, _ := scheme.Scheme.ObjectKinds(object)
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(fields, "status")
	owned := &unstructured.Unstructured{Object: fields}
	owned.SetGroupVersionKind(kinds[0])
	_ = unstructured.SetNestedField(fields, s.owner(), "metadata", "labels", ownerLabel)
	return owned
}

func (s *site) resourceOf(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind) // It is right for these kinds.
	return s.dynamic.Resource(resource).Namespace(namespace)
}

func describe(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

func (s *site) apply(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) error {
	_, err := s.resourceOf(object.GroupVersionKind(), object.GetNamespace()).Apply(ctx, object.GetName(), object,
		metav1.ApplyOptions{FieldManager: "mirror-apiserver-join", Force: true, DryRun: dryRun})
	return s.failed(err, "writing "+describe(object))
}

// try has the site check one object of each kind, so that a lack of rights shows before anything is written.
func (s *site) try(ctx context.Context, objects []*unstructured.Unstructured) error {
	tried := sets.New[string]()
	for _, object := range objects {
		if tried.Has(object.GetKind()) {
			continue
		}
		tried.Insert(object.GetKind())
		// Its namespace or its role may be yet to come.
		if err := s.apply(ctx, object, metav1.DryRunAll); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// owned returns the objects of the join that exist.
func (s *site) owned(ctx context.Context) (objects []*unstructured.Unstructured, err error) {
	for _, kind := range ownedKinds {
		namespace := s.namespace
		if strings.Contains(kind.Kind, "Role") {
			namespace = metav1.NamespaceAll
		}
		list, err := s.resourceOf(kind, namespace).List(ctx, metav1.ListOptions{LabelSelector: ownerLabel + "=" + s.owner()})
		if err != nil {
			return nil, s.failed(err, "listing "+kind.Kind+"s")
		}
		for i := range list.Items {
			if strings.HasPrefix(list.Items[i].GetName(), s.name) {
				objects = append(objects, &list.Items[i])
			}
		}
	}
	return objects, nil
}

// prune deletes those of the existing objects that are not wanted.
func (s *site) prune(ctx context.Context, existing, wanted []*unstructured.Unstructured) error {
	kept := sets.New[string]()
	for _, object := range wanted {
		kept.Insert(describe(object))
	}
	for _, object := range existing {
		if kept.Has(describe(object)) {
			continue
		}
		err := s.resourceOf(object.GroupVersionKind(), object.GetNamespace()).
			Delete(ctx, object.GetName(), metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return s.failed(err, "deleting "+describe(object))
		}
	}
	return nil
}
