{{- /* It is a template so that an upgrade updates it. One that was applied with kubectl is left to kubectl. */}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "mirrordefinitions.config.mirror.example.io" }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live }}
{{- if or (not $live) (and (eq $release .Release.Name) (eq $namespace .Release.Namespace)) }}
{{ .Files.Get "files/mirrordefinitions.yaml" }}
{{- end }}
