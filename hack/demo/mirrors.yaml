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
  healthCheck: {expression: object.data.color == 'green'}
  fields:
    colors: items.map(i, i.object.data.color).distinct().sort()
