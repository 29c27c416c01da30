{{- with .Values.rules }}
# Named after the namespace, since a cluster may run an agent for each of several hosts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mirror-agent-rules-{{ $.Release.Namespace }}
rules: {{ toJson . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror-agent-rules-{{ $.Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mirror-agent-rules-{{ $.Release.Namespace }} }
subjects:
- kind: ServiceAccount
  name: mirror-agent
  namespace: {{ $.Release.Namespace | quote }}
{{- end }}
