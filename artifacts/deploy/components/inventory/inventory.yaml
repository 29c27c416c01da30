# What runs in every cluster, and how it is doing. No entry shows environment variables, arguments, annotations or the
# text of a message, since those may be secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mirror-inventory
  namespace: mirror-system
  labels:
    mirror.example.io/config: "true"
data:
  inventory.yaml: |
    apiVersion: config.mirror.example.io/v1alpha1
    kind: MirrorConfiguration
    mirrors:
    - name: pod.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: pod}
      clusterSelector: {}
      sourceResource: {apiVersion: v1, kind: Pod, namespace: "*", selector: {}}
      projection:
        include: [/spec/nodeName, /spec/containers/*/image, /spec/initContainers/*/image,
          /status/containerStatuses/*/imageID, /status/initContainerStatuses/*/imageID]
      healthCheck: {}
      fields:
        restarts: >-
          (object.?status.?containerStatuses.orValue([]) + object.?status.?initContainerStatuses.orValue([]))
          .map(c, int(c.?restartCount.orValue(0))).sum()
        # How the container that has restarted most has last ended.
        exit: >-
          (object.?status.?containerStatuses.orValue([]) + object.?status.?initContainerStatuses.orValue([]))
          .filter(c, c.?lastState.?terminated.hasValue()).sortBy(c, -int(c.?restartCount.orValue(0)))
          .map(c, c.lastState.terminated).map(t, t.?reason.orValue('') == 'OOMKilled' ? 'OOMKilled' : string(t.exitCode))[?0]
    - name: node.$(cluster).$(name)
      namespace: fleet
      labels: {kind: node}
      clusterSelector: {}
      sourceResource: {apiVersion: v1, kind: Node, selector: {}}
      projection: {include: [/metadata/name]}
      healthCheck: {}
      fields:
        kubelet: object.?status.?nodeInfo.?kubeletVersion
    - name: deploy.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: workload}
      clusterSelector: {}
      sourceResource: {apiVersion: apps/v1, kind: Deployment, namespace: "*", selector: {}}
      projection: {include: [/metadata/name]}
      healthCheck: {}
      fields:
        images: >-
          [object.spec.template.spec].map(s, s.containers + s.?initContainers.orValue([])).flatten().map(c, c.image).distinct()
    - name: sts.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: workload}
      clusterSelector: {}
      sourceResource: {apiVersion: apps/v1, kind: StatefulSet, namespace: "*", selector: {}}
      projection: {include: [/metadata/name]}
      healthCheck: {}
      fields:
        images: >-
          [object.spec.template.spec].map(s, s.containers + s.?initContainers.orValue([])).flatten().map(c, c.image).distinct()
    - name: ds.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: workload}
      clusterSelector: {}
      sourceResource: {apiVersion: apps/v1, kind: DaemonSet, namespace: "*", selector: {}}
      projection: {include: [/metadata/name]}
      healthCheck: {}
      fields:
        images: >-
          [object.spec.template.spec].map(s, s.containers + s.?initContainers.orValue([])).flatten().map(c, c.image).distinct()
    - name: cronjob.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: workload}
      clusterSelector: {}
      sourceResource: {apiVersion: batch/v1, kind: CronJob, namespace: "*", selector: {}}
      projection: {include: [/metadata/name]}
      healthCheck: {}
      fields:
        images: >-
          [object.spec.jobTemplate.spec.template.spec].map(s, s.containers + s.?initContainers.orValue([])).flatten().map(c, c.image).distinct()
    - name: event.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: warning}
      clusterSelector: {}
      sourceResource: {apiVersion: v1, kind: Event, namespace: "*", selector: {}, filter: "object.?type.orValue('') == 'Warning'"}
      projection: {include: [/involvedObject/kind, /involvedObject/name, /lastTimestamp]}
      fields:
        warning: object.?reason
        count: object.?series.?count.or(object.?count).orValue(1)
    - name: cert.$(cluster).$(namespace).$(name)
      namespace: fleet
      labels: {kind: certificate}
      clusterSelector: {}
      optional: true
      sourceResource: {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: "*", selector: {}}
      projection: {include: [/spec/dnsNames]}
      healthCheck: {}
      fields:
        notAfter: object.?status.?notAfter
      metrics: {fields: [notAfter]}
