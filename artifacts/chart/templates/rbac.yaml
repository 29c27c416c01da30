apiVersion: v1
kind: ServiceAccount
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
rules:
# The configuration, and the kubeconfigs that it names.
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# RBAC cannot limit a create by name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mirror-apiserver], verbs: [get, update]}
{{- if not .Values.certManager.enabled }}
# The serving certificate.
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [mirror-apiserver-tls], verbs: [get, update]}
{{- end }}
# The roster, whose ConfigMaps grow in number with the mirrors.
- {apiGroups: [""], resources: [configmaps], verbs: [create, update]}
# Its own tokens, for the identity provider ServiceAccountToken.
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [mirror-apiserver], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-apiserver
rules:
# A follower verifies the leader by the APIService, and reads from it.
- {apiGroups: [mirror.example.io], resources: [inputmirrors, mirrorclusters], verbs: [get, list, watch]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1alpha1.mirror.example.io], verbs: [get]}
{{- if not .Values.certManager.enabled }}
# The caBundle.
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1alpha1.mirror.example.io], verbs: [patch]}
{{- end }}
# A follower relays agents to the leader.
- {apiGroups: [mirror.example.io], resources: [mirrorclusters/attach], verbs: [create]}
# To name a CRD that clashes with the API group.
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
# Tenants: their definitions, and the labels of their namespaces.
- {apiGroups: [config.mirror.example.io], resources: [mirrordefinitions], verbs: [list, watch]}
- {apiGroups: [config.mirror.example.io], resources: [mirrordefinitions/status], verbs: [patch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mirror-apiserver}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-apiserver
  annotations:
    # Tells the next upgrade which Namespaces are in this manifest.
    mirror.example.io/helm-namespaces: {{ include "mirror.namespaces" . | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror-apiserver}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-apiserver-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mirror-apiserver-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
---
# For targets. It is not bound: set targets.enabled, or bind it in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-apiserver-targets
rules:
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, create, update, delete]}
