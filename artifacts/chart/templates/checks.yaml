{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
  {{- if eq .spec.group "mirror.example.io" }}
    {{- fail (printf "the CRD %s is in the API group mirror.example.io, which this server must have to itself. Save its objects, then remove it and them: kubectl delete crd %s" .metadata.name .metadata.name) }}
  {{- end }}
{{- end }}

{{- if .Values.hostNetwork }}
  {{- $port := include "mirror.port" . | int }}
  {{- if eq $port 10250 }}
    {{- fail "with hostNetwork, port 10250 is the kubelet's. Set another port" }}
  {{- else if lt $port 1024 }}
    {{- fail "with hostNetwork, only root may listen on a port below 1024. Set a higher port" }}
  {{- end }}
  {{- $name := .Values.namespace.name }}
  {{- $level := lookup "v1" "Namespace" "" $name | dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "privileged" }}
  {{- if and (ne $level "privileged") (not (include "mirror.namespaces" . | splitList " " | has $name)) }}
    {{- fail (printf "the namespace %s does not admit hostNetwork. Run: kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged" $name $name) }}
  {{- end }}
{{- end }}
