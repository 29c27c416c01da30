# MirrorDefinitions as the first release with them stored them. Every later release must accept these. Never change them.
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorDefinition
metadata: {name: least}
spec:
  clusters: [east]
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: settings}
---
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorDefinition
metadata: {name: named}
spec:
  name: renamed
  namespace: NAMESPACE
  labels: {team: b}
  annotations: {example.com/owner: b}
  clusters: [{name: east, apiVersion: v1}]
  fallbackPolicy: IfUnavailable
  optional: true
  allowSecret: true
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: settings, alternateVersions: [v2]}
  projection: {include: [/data], exclude: [/data/other], require: [/data/value]}
  copyLabels: [share]
  copyAnnotations: [example.com/note]
---
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorDefinition
metadata: {name: selected}
spec:
  name: all.$(cluster).$(name)
  dataOnly: true
  clusterSelector: {matchExpressions: [{key: env, operator: In, values: [prod]}]}
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {matchLabels: {share: "true"}}}
---
apiVersion: config.mirror.example.io/v1alpha1
kind: MirrorDefinition
metadata: {name: computed}
spec:
  clusterSelector: {}
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: settings, filter: has(object.data)}
  projection: {include: [/data/*]}
  merge: AllClusters
  copyClusterLabels: [env]
  healthCheck: {expression: object.data.value != ''}
  fields: {count: size(items)}
  target: {kind: Secret, name: counted, from: Fields, deletionPolicy: Retain, type: Opaque, labels: {team: b}}
