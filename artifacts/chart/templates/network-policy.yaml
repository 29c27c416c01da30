{{- if .Values.networkPolicy.enabled }}
# No selector matches the host's API servers, so the port is open to all by default. Egress is open, since remotes can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: mirror-apiserver
  policyTypes: [Ingress, Egress]
  egress:
  - {}
  ingress:
  - ports:
    - {protocol: TCP, port: {{ include "mirror.port" . }} }
    {{- with .Values.networkPolicy.from }}
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: mirror-apiserver
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
