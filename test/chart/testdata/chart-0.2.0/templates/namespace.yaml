{{- range include "mirror.namespaces" . | splitList " " | compact }}
{{- $level := and $.Values.hostNetwork (eq . $.Values.namespace.name) | default false | ternary "privileged" "restricted" }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels:
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
  annotations:
    # It holds the user's configuration and kubeconfigs.
    helm.sh/resource-policy: keep
{{- end }}
