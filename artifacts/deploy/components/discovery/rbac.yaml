# This reads every Secret on the host.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-apiserver-discovery
rules:
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list, watch]}
- {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-apiserver-discovery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror-apiserver-discovery}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: mirror-system
