# Of chart 0.2.0, this fixture has only what an upgrade looks at.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-apiserver
  annotations:
    mirror.example.io/helm-namespaces: {{ include "mirror.namespaces" . | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror-apiserver}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
