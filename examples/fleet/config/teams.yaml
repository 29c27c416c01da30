apiVersion: v1
kind: ConfigMap
metadata:
  name: teams
  namespace: mirror-system
  labels: {mirror.example.io/config: "true"}
data:
  mirrors.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    kind: MirrorConfiguration
    grants:
    - name: teams
      namespaceSelector: {matchLabels: {team: "true"}}
      clusterSelector: {}
      resources:
      - {kinds: [ConfigMap, Service], namespaces: [$(mirrorNamespace)]}
