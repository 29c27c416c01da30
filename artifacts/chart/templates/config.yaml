{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: mirror-apiserver-config
  namespace: {{ $.Values.namespace.name | quote }}
  labels:
    mirror.example.io/config: "true"
data:
  {{- $header := dict "apiVersion" "config.mirror.example.io/v1alpha1" "kind" "MirrorConfiguration" }}
  mirrors.yaml: |
    {{- mergeOverwrite $header . | toYaml | nindent 4 }}
{{- end }}
