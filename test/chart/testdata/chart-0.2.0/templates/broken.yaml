{{- with .Values.priorityClassName }}
# Stands in for the Deployment, which an invalid name makes fail. A rollback would wait for a real one to be ready.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote . }}
  namespace: {{ $.Values.namespace.name | quote }}
{{- end }}
