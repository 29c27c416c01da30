apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorConfiguration
clusters:
- {name: east, kubeconfig: east.kubeconfig}
- {name: west, kubeconfig: west.kubeconfig}
mirrors:
- name: settings.$(cluster)
  namespace: default
  clusterSelector: {}
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: default, name: settings}
- name: flags
  namespace: default
  clusters: [east, west]
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: default, name: flags}
- name: colors
  namespace: default
  clusterSelector: {}
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: default, name: settings}
  merge: AllClusters
  fields:
    colors: items.map(i, i.object.data.color).distinct().sort()
- name: web.$(cluster)
  namespace: default
  clusterSelector: {}
  labels: {app: web}
  sourceResource: {apiVersion: apps/v1, kind: Deployment, namespace: default, name: web}
  healthCheck: {}
  fields:
    images: object.spec.template.spec.containers.map(c, c.image)
