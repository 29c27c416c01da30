{{/* An upgrade with --reuse-values lacks the defaults of values that the earlier chart did not have. */}}
{{- define "mirror.port" }}{{ .Values.port | default 8443 | int }}{{ end }}

{{/*
The Namespaces to render, separated by spaces.

An upgrade deletes what the last manifest has and the new one lacks, unless the live object has the policy "keep".
It refuses an existing object that is neither in the last manifest nor annotated as the release's.
So a Namespace that the release holds must stay in the manifest whatever the values say, and no other existing one may
enter it. A template cannot read the last manifest, and has to tell from the cluster.
*/}}
{{- define "mirror.namespaces" }}
  {{- $name := .Values.namespace.name }}
  {{- $names := list }}
  {{- $live := dict }}
  {{- range (lookup "v1" "Namespace" "" "").items }}{{ $_ := set $live .metadata.name .metadata }}{{ end }}

  {{- /* Helm makes the release's own namespace, which is there before the manifest is applied. `helm template` sees no cluster. */}}
  {{- if and .Values.namespace.create (not (hasKey $live $name)) (or (not $live) (ne $name .Release.Namespace)) }}
    {{- $names = append $names $name }}
  {{- end }}

  {{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "mirror-apiserver" }}
  {{- $record := dig "metadata" "annotations" "mirror.example.io/helm-namespaces" nil $binding }}
  {{- $previous := .Release.Namespace }}
  {{- with $binding.subjects }}{{ $previous = (first .).namespace }}{{ end }}

  {{- range $each, $meta := $live }}
    {{- $annotations := $meta.annotations | default dict }}
    {{- $held := and (eq (get $annotations "meta.helm.sh/release-name") $.Release.Name)
                     (eq (get $annotations "meta.helm.sh/release-namespace") $.Release.Namespace) }}
    {{- if or $held $.Release.IsInstall }}
    {{- else if kindIs "string" $record }}
      {{- $held = has $each (splitList " " $record) }}
    {{- else if and (eq $each $previous) (ne (get $annotations "helm.sh/resource-policy") "keep") }}
      {{- $held = include "mirror.heldUnmarked" (dict "root" $ "meta" $meta "binding" $binding) }}
    {{- end }}
    {{- if and $held (not $meta.deletionTimestamp) }}{{ $names = append $names $each }}{{ end }}
  {{- end }}
  {{- $names | sortAlpha | join " " }}
{{- end }}

{{/*
Not empty if a release of chart 0.1.0, which left no record, holds a Namespace that is not annotated as its own.
Only --create-namespace, which sets the label "name", brings that about.
*/}}
{{- define "mirror.heldUnmarked" }}
  {{- $release := .root.Release }}
  {{- $name := .meta.name }}
  {{- $unknown := printf "this upgrade might delete the namespace %s. Protect it and try again: kubectl annotate namespace %s helm.sh/resource-policy=keep" $name $name }}
  {{- if eq (dig "labels" "name" "" .meta) $name }}
    {{- /* With server-side apply, the flag of a later release wipes what Helm had written on the Namespace. */}}
    {{- $installed := dig "metadata" "creationTimestamp" "" .binding }}
    {{- $applied := "" }}
    {{- range .meta.managedFields }}
      {{- if and $installed (eq .operation "Apply") (hasKey (dig "fieldsV1" "f:metadata" "f:labels" dict .) "f:name") }}
        {{- $applied = .time | default "" }}
      {{- end }}
    {{- end }}
    {{- if gt $applied $installed }}
      {{- if and .root.Values.namespace.create (eq $name .root.Values.namespace.name) }}true{{ else }}{{ fail $unknown }}{{ end }}
    {{- else if and (not $applied) (eq $name $release.Namespace) }}
      {{- /* With client-side apply, the flag made the Namespace first, and the install failed on it. */}}
      {{- $states := list }}
      {{- range $kind := list "Secret" "ConfigMap" }}
        {{- range (lookup "v1" $kind $name "").items }}
          {{- if hasPrefix (printf "sh.helm.release.v1.%s.v" $release.Name) .metadata.name }}
            {{- $states = append $states (dig "metadata" "labels" "status" "" .) }}
          {{- end }}
        {{- end }}
      {{- end }}
      {{- if not $states }}{{ fail $unknown }}{{ else if not (has "deployed" $states) }}true{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
