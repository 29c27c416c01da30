# Not aggregated to view, which may not read Secrets: a mirror can hold one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-aggregate-to-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- {apiGroups: [mirror.example.io], resources: [inputmirrors], verbs: [get, list, watch]}
# The server refuses every write. With these it gets to say what to do instead, where the host would only say Forbidden.
- {apiGroups: [mirror.example.io], resources: [inputmirrors], verbs: [create, update, patch, delete]}
- apiGroups: [config.mirror.example.io]
  resources: [mirrordefinitions]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# A RoleBinding gives one namespace's mirrors. Only a ClusterRoleBinding also gives MirrorClusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-reader
rules:
- {apiGroups: [mirror.example.io], resources: [inputmirrors, mirrorclusters], verbs: [get, list, watch]}
