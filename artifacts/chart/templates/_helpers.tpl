{{/* An upgrade with --reuse-values lacks the defaults of values that the earlier chart did not have. */}}
{{- define "mirror.port" }}{{ .Values.port | default 8443 | int }}{{ end }}

{{/*
The Namespaces to render, separated by spaces: the server's if it does not exist, and those of the last manifest.
Helm would delete one that left the manifest after its annotation "keep" was lost.
*/}}
{{- define "mirror.namespaces" }}
  {{- $names := list }}
  {{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "mirror-apiserver" }}
  {{- range dig "metadata" "annotations" "mirror.example.io/helm-namespaces" "" $binding | splitList " " | compact }}
    {{- $live := lookup "v1" "Namespace" "" . }}
    {{- if and $live (not $live.metadata.deletionTimestamp) }}{{ $names = append $names . }}{{ end }}
  {{- end }}

  {{- $name := .Values.namespace.name }}
  {{- $isSystem := has $name (list "default" "kube-system" "kube-public" "kube-node-lease") }}
  {{- /* Helm makes the release's own namespace. A tool that only renders the chart sees no cluster, and does not. */}}
  {{- $isHelms := and (eq $name .Release.Namespace) (lookup "v1" "Namespace" "" "kube-system") }}
  {{- if and .Values.namespace.create (not (or $isSystem $isHelms (lookup "v1" "Namespace" "" $name))) }}
    {{- $names = append $names $name }}
  {{- end }}
  {{- $names | sortAlpha | join " " }}
{{- end }}
