# Give it the sources with `mirror-apiserver rbac --service-account mirror-system:mirror-agent`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mirror-agent
  namespace: mirror-system
---
# The agent renews its token for the host.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mirror-agent
  namespace: mirror-system
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [mirror-agent], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mirror-agent
  namespace: mirror-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mirror-agent}
subjects:
- kind: ServiceAccount
  name: mirror-agent
  namespace: mirror-system
