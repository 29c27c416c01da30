package join

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	// ownerLabel marks the objects of one join on one site.
	ownerLabel     = v1alpha1.GroupName + "/join"
	requestTimeout = 15 * time.Second
)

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

// site is the host or the remote, as the person who runs the command reaches it.
type site struct {
	// title names it in messages.
	title   string
	client  kubernetes.Interface
	dynamic dynamic.Interface
	cluster api.Cluster
	user    api.AuthInfo
	// uid is that of its namespace kube-system, which tells clusters apart.
	uid string
	// The objects that the join owns here have names that begin with name, and all but the RBAC are in namespace.
	name, namespace string
}

func connect(ctx context.Context, role, kubeconfig, contextName string) (*site, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	all, err := rules.Load()
	if err != nil {
		// The error of a file that does not parse can quote a credential.
		return nil, fmt.Errorf("the kubeconfig %s cannot be read", strings.Join(rules.GetLoadingPrecedence(), " or "))
	}
	if contextName != "" {
		all.CurrentContext = contextName
	}
	if all.Contexts[all.CurrentContext] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q for the %s", all.CurrentContext, role)
	}
	s := &site{title: fmt.Sprintf("the %s (context %s)", role, all.CurrentContext)}
	if err := s.configure(all); err != nil {
		return nil, fmt.Errorf("%s: %w", s.title, err)
	}
	system, err := s.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, s.failed(err, "identifying the cluster")
	}
	s.uid = string(system.UID)
	return s, nil
}

func (s *site) configure(all *api.Config) error {
	if err := api.MinifyConfig(all); err != nil {
		return err
	}
	if err := api.FlattenConfig(all); err != nil {
		return err
	}
	chosen := all.Contexts[all.CurrentContext]
	config, err := clientcmd.NewDefaultClientConfig(*all, nil).ClientConfig()
	if err != nil {
		return err
	}
	s.cluster = *all.Clusters[chosen.Cluster]
	if user := all.AuthInfos[chosen.AuthInfo]; user != nil {
		s.user = *user
	}
	config.QPS, config.Timeout, config.WarningHandler = -1, requestTimeout, rest.NoWarnings{}
	if s.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	s.dynamic, err = dynamic.NewForConfig(config)
	return err
}

// failed says which of the usual causes an error has.
func (s *site) failed(err error, action string) error {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%s refused %s: %w", s.title, action, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept your credential", s.title)
	case strings.Contains(err.Error(), "getting credentials"): // client-go has no type for this.
		return fmt.Errorf("the exec plugin of %s failed: %w", s.title, err)
	case !answered:
		return fmt.Errorf("%s cannot be reached: %w", s.title, err)
	default:
		return fmt.Errorf("%s failed %s: %w", s.title, action, err)
	}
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

func (s *site) apply(ctx context.Context, object *unstructured.Unstructured) error {
	_, err := s.resourceOf(object.GroupVersionKind(), object.GetNamespace()).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "mirror-apiserver-join", Force: true})
	return s.failed(err, "writing "+describe(object))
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

// prune deletes the objects of the join that are not wanted, and returns how many.
func (s *site) prune(ctx context.Context, wanted []*unstructured.Unstructured) (deleted int, err error) {
	existing, err := s.owned(ctx)
	for _, object := range existing {
		if slices.ContainsFunc(wanted, func(w *unstructured.Unstructured) bool { return describe(w) == describe(object) }) {
			continue
		}
		err := s.resourceOf(object.GroupVersionKind(), object.GetNamespace()).
			Delete(ctx, object.GetName(), metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return deleted, s.failed(err, "deleting "+describe(object))
		}
		deleted++
	}
	return deleted, err
}
