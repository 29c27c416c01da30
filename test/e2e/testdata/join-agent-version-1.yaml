# What the first release's join makes, as its --dry-run prints it. The words in capitals stand for what differs by cluster.
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
rules:
- apiGroups:
  - ""
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - list
  - watch
---
# On the remote
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ACCOUNT
subjects:
- kind: ServiceAccount
  name: ACCOUNT
  namespace: mirror-system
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
  - serviceaccounts/token
  verbs:
  - create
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
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
---
# On the host
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER
rules:
- apiGroups:
  - mirror.example.io
  resourceNames:
  - CLUSTER
  resources:
  - mirrorclusters/attach
  verbs:
  - get
  - create
---
# On the host
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mirror-cluster-CLUSTER
subjects:
- kind: ServiceAccount
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
---
# On the host
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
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
  - secrets
  verbs:
  - get
  - update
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
# On the remote
apiVersion: v1
kind: Secret
metadata:
  labels:
    mirror.example.io/join: REMOTE_OWNER
    mirror.example.io/renew: "true"
  name: ACCOUNT
  namespace: mirror-system
---
# On the remote
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: ACCOUNT
    mirror.example.io/join: REMOTE_OWNER
  name: ACCOUNT
  namespace: mirror-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ACCOUNT
  strategy: {}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ACCOUNT
    spec:
      containers:
      - args:
        - agent
        - --name=$(CLUSTER_NAME)
        - --host-kubeconfig=/host/kubeconfig
        - --host-kubeconfig-secret=$(POD_NAMESPACE)/ACCOUNT
        - --health-address=:8080
        env:
        - name: CLUSTER_NAME
          valueFrom:
            secretKeyRef:
              key: name
              name: ACCOUNT
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: agent:1
        name: agent
        readinessProbe:
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 2
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /host
          name: host
          readOnly: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: ACCOUNT
      volumes:
      - name: host
        secret:
          secretName: ACCOUNT
---
# On the host
apiVersion: v1
data:
  cluster.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    clusters:
    - agent: true
      labels:
        env: prod
      name: CLUSTER
      uid: REMOTE_UID
    kind: MirrorConfiguration
kind: ConfigMap
metadata:
  annotations:
    mirror.example.io/joined: '{"clusterUID":"REMOTE_UID","address":"HOST_URL","labels":{"env":"prod"},"agent":true,"image":"agent:1"}'
  labels:
    mirror.example.io/config: "true"
    mirror.example.io/join: HOST_OWNER
  name: mirror-cluster-CLUSTER
  namespace: NAMESPACE
