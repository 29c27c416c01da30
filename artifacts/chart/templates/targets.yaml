{{- if (.Values.targets).enabled }}
# This lets the server read and write every ConfigMap and Secret on the host.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-apiserver-targets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror-apiserver-targets}
subjects:
- kind: ServiceAccount
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
{{- end }}
