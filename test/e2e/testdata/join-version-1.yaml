# What the first release's join makes, as its --dry-run prints it. The words in capitals stand for what differs by cluster.
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
  namespace: NAMESPACE
rules:
- apiGroups:
  - ""
  resourceNames:
  - settings
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
  namespace: NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ACCOUNT
subjects:
- kind: ServiceAccount
  name: ACCOUNT
  namespace: mirror-system
---
# On the remote
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
  namespace: mirror-system
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT.renew
  namespace: mirror-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - ACCOUNT
  resources:
  - serviceaccounts/token
  verbs:
  - create
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT.renew
  namespace: mirror-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ACCOUNT.renew
subjects:
- kind: ServiceAccount
  name: ACCOUNT
  namespace: mirror-system
---
# On the host
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER.renew
  namespace: NAMESPACE
rules:
- apiGroups:
  - ""
  resourceNames:
  - mirror-cluster-CLUSTER
  resources:
  - secrets
  verbs:
  - get
  - update
---
# On the host
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER.renew
  namespace: NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mirror-cluster-CLUSTER.renew
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: mirror-system
---
# On the host
apiVersion: v1
kind: Secret
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
    mirror.example.io/renew: "true"
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
---
# On the host
apiVersion: v1
data:
  cluster.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    clusters:
    - labels:
        env: prod
      name: CLUSTER
      secretRef:
        name: mirror-cluster-CLUSTER
        namespace: NAMESPACE
    kind: MirrorConfiguration
kind: ConfigMap
metadata:
  annotations:
    mirror.example.io/joined: '{"clusterUID":"REMOTE_UID","address":"REMOTE_URL","labels":{"env":"prod"}}'
  labels:
    mirror.example.io/config: "true"
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
