{{- if dig "inventory" "enabled" false .Values.AsMap }}
{{ .Files.Get "files/inventory.yaml" | replace "namespace: mirror-system" (printf "namespace: %q" .Values.namespace.name) }}
{{- end }}
