{{- range include "mirror.namespaces" . | splitList " " | compact }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  {{- /* The release's own may have other Pods. */}}
  {{- if ne . $.Release.Namespace }}
  {{- $level := and $.Values.hostNetwork (eq . $.Values.namespace.name) | default false | ternary "privileged" "restricted" }}
  labels:
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
  {{- end }}
  annotations:
    # It holds the user's configuration and kubeconfigs.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
