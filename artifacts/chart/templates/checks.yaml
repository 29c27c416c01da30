{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
  {{- if eq .spec.group "mirror.example.io" }}
    {{- fail (printf "the CRD %s is in the API group mirror.example.io, which this server must have to itself. Save its objects, then remove it and them: kubectl delete crd %s" .metadata.name .metadata.name) }}
  {{- end }}
{{- end }}

{{- /* Without the record of mirror.namespaces, only the annotation keeps Helm from deleting the namespace. */}}
{{- with lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "mirror-apiserver" }}
  {{- $name := (first .subjects).namespace }}
  {{- $policy := lookup "v1" "Namespace" "" $name | dig "metadata" "annotations" "helm.sh/resource-policy" "" }}
  {{- if and $.Release.IsUpgrade (ne $policy "keep") (not (hasKey (.metadata.annotations | default dict) "mirror.example.io/helm-namespaces")) }}
    {{- fail (printf "this upgrade might delete the namespace %s. Protect it and try again: kubectl annotate namespace %s helm.sh/resource-policy=keep" $name $name) }}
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
  {{- if and (ne $level "privileged") (or (eq $name .Release.Namespace) (not (include "mirror.namespaces" . | splitList " " | has $name))) }}
    {{- fail (printf "the namespace %s does not admit hostNetwork. Run: kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged" $name $name) }}
  {{- end }}
{{- end }}
