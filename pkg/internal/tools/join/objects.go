package join

import (
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/artifacts"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/token"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/tools/rbac"
)

// This file has the objects that a join consists of. Their encoding cannot fail.

func (s *site) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: s.name}
}

func (s *site) account() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: s.name}
}

// ruleOn is for the one object that has the site's name.
func (s *site) ruleOn(resource string, verbs ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: []string{s.name}, Verbs: verbs},
	}
}

// mayRenewToken is for the site that issues the token, and mayStoreToken for the one that uses it.
func (s *site) mayRenewToken() []runtime.Object {
	rules := append(s.ruleOn("serviceaccounts/token", "create"), rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{token.AuthoritiesConfigMap},
		Verbs: []string{"get"},
	})
	return rbac.Bind(s.namespace, s.name+".renew", rules, s.account())
}

func (s *site) mayStoreToken(user rbacv1.Subject) []runtime.Object {
	return rbac.Bind(s.namespace, s.name+".renew", s.ruleOn("secrets", "get", "update"), user)
}

// bindClusterRole has the role in the binding's name, since a binding's role cannot be changed.
func (s *site) bindClusterRole(role string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.name + "." + shortened(role, "")}, Subjects: []rbacv1.Subject{s.account()},
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
}

func (h *host) mayAttach(name string) []runtime.Object {
	return rbac.Bind(metav1.NamespaceAll, h.name, []rbacv1.PolicyRule{{
		APIGroups: []string{v1alpha1.GroupName}, ResourceNames: []string{name}, Verbs: []string{"get", "create"},
		Resources: []string{v1alpha1.ResourceMirrorClusters + "/" + v1alpha1.SubresourceAttach},
	}}, h.account())
}

// kubeconfigSecret lets this site's Pod reach the other site.
func (s *site) kubeconfigSecret(name string, other api.Cluster, bearer string) *corev1.Secret {
	kubeconfig, _ := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: &other},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: bearer}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	secret := &corev1.Secret{
		ObjectMeta: s.metadata(), Data: map[string][]byte{"name": []byte(name), token.KubeconfigKey: kubeconfig},
	}
	secret.Labels = map[string]string{v1alpha1.LabelRenew: "true"}
	return secret
}

func (s *site) agentDeployment(image, pullSecret string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{}
	_ = yaml.Unmarshal([]byte(strings.ReplaceAll(artifacts.AgentDeployment, artifacts.AgentName, s.name)), deployment)
	deployment.Spec.Template.Spec.Containers[0].Image = image
	if pullSecret != "" {
		deployment.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: pullSecret}}
	}
	return deployment
}

// unit returns the ConfigMap that declares these clusters.
func (h *host) unit(joined *record, clusters ...config.Cluster) *corev1.ConfigMap {
	text, _ := yaml.Marshal(config.Configuration{APIVersion: config.APIVersion, Kind: config.Kind, Clusters: clusters})
	annotation, _ := json.Marshal(joined)
	unit := &corev1.ConfigMap{ObjectMeta: h.metadata(), Data: map[string]string{"cluster.yaml": string(text)}}
	unit.Labels = map[string]string{v1alpha1.LabelConfig: "true"}
	unit.Annotations = map[string]string{recordAnnotation: string(annotation)}
	return unit
}
