apiVersion: v1
kind: ConfigMap
metadata:
  name: platform
  namespace: mirror-system
  labels: {mirror.example.io/config: "true"}
data:
  mirrors.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    kind: MirrorConfiguration
    mirrors:
    - name: $(cluster).$(namespace).$(name)
      namespace: apps
      clusterSelector: {}
      sourceResource: {apiVersion: apps/v1, kind: Deployment, namespace: "*", selector: {}}
      projection: {include: [/spec/template/spec/containers/*/image]}
      healthCheck: {}
